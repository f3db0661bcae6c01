"""The commands that a newcomer runs first."""

from pathlib import Path

import click

import mlxscore
from mlxscore.cli import common

model_option = click.option("-m", "--model", default="HuggingFaceTB/SmolLM2-135M", metavar="MODEL")


@click.command()
@click.option(
    "--out", type=common.FOLDER, metavar="DIR", help="By default, a folder in mlxscore-demo."
)
@model_option
@click.option("--study", is_flag=True, help="Run a small registered English/Polish study instead.")
def demo(out: Path | None, model: str, study: bool) -> None:
    """See how much a model's accuracy depends on how it is asked.

    \b
    Example:
      mlxscore demo --out runs/demo
    """
    from mlxscore.pipeline import demo

    out = out or Path("mlxscore-demo", "study" if study else "quiz")
    common.show_results((demo.study if study else demo.quiz)(out, model))
    if not study:
        click.echo(f"\n{demo.next_steps(out)}")


@click.command()
@model_option
def doctor(model: str) -> None:
    """Check and time this device, for pasting into a bug report.

    \b
    Example:
      mlxscore doctor
    """
    from mlxscore.scorer.doctor import examine

    checked = mlxscore.verify(model)
    click.echo("```text")
    for label, fact in examine(model, checked):
        click.echo(f"{label:<12} {fact}")
    click.echo("```")
    if not checked.passed:
        raise click.ClickException("Scores on this device are off. Please report the block above.")
