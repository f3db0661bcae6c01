"""The commands that write and check models."""

import shlex
from pathlib import Path
from typing import Any

import click

import mlxscore
from mlxscore.cli import common


@click.command()
@click.argument("source")
@click.argument("dest", type=common.FOLDER)
@click.option("--tokenizer", metavar="REFERENCE", help="Check the tokenizer against this one.")
@click.option("--dtype", type=common.DTYPES, help="Store the weights in this type.")
@click.option("--bits", type=click.Choice([4, 8]), help="Quantise the weights.")
def convert(source: str, dest: Path, **options: Any) -> None:
    """Write a checkpoint as an MLX folder, losslessly by default.

    \b
    Example:
      mlxscore convert HuggingFaceTB/SmolLM2-135M models/smol
    """
    done = mlxscore.convert(source, dest, **options)
    for note in done.notes:
        click.echo(note)
    click.echo(f"{dest} {_state(done.reused)}: {done.size / 1e6:,.0f} MB of weights.")
    if options["bits"]:
        models = shlex.join(["-m", f"original={source}", "-m", f"{options['bits']}-bit={dest}"])
        out = shlex.quote(f"{dest.absolute().name}-cost")
        click.echo("To measure what that cost:")
        click.echo(f"  mlxscore perplexity {models} wikitext --limit 10 --out {out}")


@click.command()
@click.argument("source")
@click.argument("dest", type=common.FOLDER)
@click.option("--tokenizer", required=True, metavar="TOKENIZER", help="The new vocabulary.")
@click.option(
    "--rule",
    type=click.Choice(["bytes", "strings"]),
    default="bytes",
    help="Match tokens by their bytes, or by strings as the method's authors do.",
)
@click.option("--compare", metavar="CHECKPOINT", help="Say which rule gives this embedding.")
def transfer(source: str, dest: Path, **options: Any) -> None:
    """Give a model another vocabulary by Fast Vocabulary Transfer.

    \b
    Example:
      mlxscore transfer Qwen/Qwen2.5-1.5B models/apt4 --tokenizer apt4
    """
    done = mlxscore.transfer(source, dest, **options)
    for note in done.notes:
        click.echo(note)
    click.echo(f"{dest} {_state(done.reused)}. Tokens by route, under the {done.rule} rule:")
    for route, count in done.routes.items():
        click.echo(f"{count:>10,}  {route}")
    for rule, found in done.comparison.items():
        click.echo(
            f"The {rule} rule gives {found.equal_text_rows:,} of {found.text_rows:,} text rows "
            f"of the checkpoint; mean cosine {found.mean_cosine:.4f}."
        )
        if found.differing_control_tokens:
            click.echo(f"  Control tokens that differ: {' '.join(found.differing_control_tokens)}")
    if done.comparison:
        click.echo(f"Reproduced by: {' and '.join(done.reproduced_by) or 'neither rule'}.")


def _state(reused: bool) -> str:
    return "already holds this model" if reused else "is written"


@click.command()
@click.argument("model")
def verify(model: str) -> None:
    """Check scores on this device against plain passes and torch.

    \b
    Example:
      mlxscore verify HuggingFaceTB/SmolLM2-135M
    """
    from mlxscore.scorer.verification import TOLERANCE

    found = mlxscore.verify(model)
    click.echo(f"{model} on {found.device}, float32: {found.route}")
    if found.unchecked:
        click.echo("This family is unchecked: it is scored as mlx-lm computes it.")
    for other, difference in found.differences.items():
        click.echo(f"Largest difference from {other}: {difference:.1e} a token")
    for note in found.notes:
        click.echo(note)
    if not found.passed:
        raise click.ClickException(
            f"That is beyond the tolerance of {TOLERANCE:.0e}. Do not rely on this model's scores "
            "on this device, and please report it."
        )
    click.echo(f"Passed: within {TOLERANCE:.0e}.")


COMMANDS = [convert, transfer, verify]
