"""Convert the option-order study's three checkpoints to OUT/base, OUT/arm-a and OUT/arm-b."""

from pathlib import Path

import click
from sources import APT4, BASE

from mlxscore.checkpoints import convert
from mlxscore.errors import MlxscoreError


@click.command(help=__doc__)
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--arm-a", help="The arm that kept Qwen's tokenizer.")
@click.option("--arm-b", help="The arm with APT4.")
@click.option("--base", default=BASE, show_default=True)
@click.option("--apt4", default=APT4, show_default=True, help="Arm B's reference tokenizer.")
def main(out: Path, arm_a: str | None, arm_b: str | None, base: str, apt4: str) -> None:
    models = [("base", base, None), ("arm-a", arm_a, None), ("arm-b", arm_b, apt4)]
    for name, source, reference in models:
        if source is None:
            click.echo(f"{name}: skipped, as --{name} was not given")
            continue
        try:
            conversion = convert(source, out / name, tokenizer=reference)
        except MlxscoreError as error:
            raise click.ClickException(str(error)) from None
        click.echo(f"{name}: {'already in' if conversion.reused else 'wrote'} {conversion.folder}")
        for note in conversion.notes:
            click.echo(f"  {note}")


if __name__ == "__main__":
    main()
