"""The command that scores whole texts."""

from pathlib import Path
from typing import Any

import click

import mlxscore
from mlxscore.cli import common


@click.command()
@common.models_option
@click.argument("texts")
@common.out_option
@click.option(
    "--window",
    type=click.IntRange(min=2),
    metavar="N",
    help="The tokens that a model reads at once. By default its context, up to 8,192.",
)
@click.option(
    "--stride",
    type=click.IntRange(min=1),
    metavar="N",
    help="The new tokens that each further window scores. By default a whole window.",
)
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="The first N documents.")
@common.bos_option
@common.columns_option
@common.dtype_option
def perplexity(models: list[Any], texts: str, out: Path | None, **options: Any) -> None:
    """Measure perplexity, and divergence from the first model.

    TEXTS is a text file, a folder of them, a table with a `text` column, or `wikitext`.

    \b
    Example:
      mlxscore perplexity -m models/smol -m models/smol-4bit wikitext --out run
    """
    common.show_results(mlxscore.perplexity(models, texts, common.require_out(out), **options))


COMMANDS = [perplexity]
