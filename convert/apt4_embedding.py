"""Rebuild arm B's starting point in DEST: the base model with an APT4 embedding.

Other options, such as --rule and --compare, are those of `mlxscore transfer`.
"""

import click
from sources import APT4, BASE

from mlxscore import cli


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.option("--base", default=BASE, show_default=True)
@click.option("--apt4", default=APT4, show_default=True)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="DEST [OPTIONS]")
def main(base: str, apt4: str, arguments: tuple[str, ...]) -> None:
    cli.main(["transfer", base, *arguments, "--tokenizer", apt4], prog_name="mlxscore")


if __name__ == "__main__":
    main()
