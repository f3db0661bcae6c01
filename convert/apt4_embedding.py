"""Rebuild arm B's starting point in DEST: the base model with an APT4 embedding."""

import click
from sources import APT4, BASE

from mlxscore.checkpoints.transfer import RULES, transfer
from mlxscore.errors import MlxscoreError
from mlxscore.tokens.mapping import Rule


@click.command(help=__doc__)
@click.argument("dest")
@click.option("--rule", type=click.Choice(RULES), default="bytes", show_default=True)
@click.option("--compare", help="A checkpoint of arm B to hold both rules against.")
@click.option("--base", default=BASE, show_default=True)
@click.option("--apt4", default=APT4, show_default=True)
def main(dest: str, rule: Rule, compare: str | None, base: str, apt4: str) -> None:
    try:
        result = transfer(base, dest, apt4, rule, compare)
    except MlxscoreError as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"{'Already in' if result.reused else 'Wrote'} {result.folder}")
    for route, count in result.routes.items():
        click.echo(f"  {route}: {count:,} tokens")
    for name, agreement in result.comparison.items():
        click.echo(
            f"Rule {name}: {agreement.equal_text_rows:,} of {agreement.text_rows:,} text rows "
            f"equal, mean cosine {agreement.mean_cosine:.4f}"
        )


if __name__ == "__main__":
    main()
