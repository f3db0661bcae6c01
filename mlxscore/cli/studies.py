"""The commands that take a design from its file to its outcome."""

from pathlib import Path

import click

import mlxscore
from mlxscore.cli import common


@click.command()
@click.argument("study", type=click.Choice(["option-order", "reference-likelihood"]))
@click.argument("folder", type=common.FOLDER, metavar="DIR")
def init(study: str, folder: Path) -> None:
    """Write a study's commented design, to be filled in.

    \b
    Example:
      mlxscore init option-order study
    """
    design = mlxscore.init(study, folder)
    click.echo(f"Wrote {design}. Fill it in, then freeze it with `mlxscore register`.")


@click.command()
@click.argument("design", type=common.FILE)
def register(design: Path) -> None:
    """Freeze a design with its items, prompts and weights.

    \b
    Example:
      mlxscore register study/design.toml
    """
    lock = mlxscore.register(design)
    click.echo(f"Registered in {lock}. Commit it with the design, then use `mlxscore run`.")


@click.command()
@click.argument("design", type=common.FILE)
@common.out_option
@click.option("--exploratory", is_flag=True, help="Run without registration, and get no verdict.")
@click.option("--trial", is_flag=True, help="Explore with the first model and a few items.")
@common.dry_run_option
def run(design: Path, out: Path | None, exploratory: bool, trial: bool, dry_run: bool) -> None:
    """Score a registered design, and analyse it.

    \b
    Example:
      mlxscore run study/design.toml --out study/run
    """
    if dry_run:
        from mlxscore.pipeline.commands import plan_run

        common.show_dry_run(plan_run(design, trial))
    else:
        out = common.require_out(out)
        common.show_results(mlxscore.run(design, out, exploratory=exploratory, trial=trial))


@click.command()
@click.argument("folder", type=common.FOLDER, metavar="DIR")
def sesoi(folder: Path) -> None:
    """Compute the smallest effect of interest on likelihood.

    \b
    Example:
      mlxscore sesoi study/run
    """
    click.echo(f"SESOI on logprob_per_token: {mlxscore.sesoi(folder)['sesoi']:.6g}")
    click.echo(f"Commit {folder / 'sesoi.json'}, then `mlxscore analyze` reads H1 against it.")


COMMANDS = [init, register, run, sesoi]
