"""The commands that read run folders. None loads a model."""

from pathlib import Path

import click

import mlxscore
from mlxscore.cli import common


@click.command()
@click.argument("folders", nargs=-1, required=True, callback=common.named, metavar="[NAME=]RUN...")
@click.option("--out", type=common.FOLDER, required=True, metavar="DIR")
def compare(folders: list[str], out: Path) -> None:
    """Compare the models of several runs on their shared items.

    \b
    Example:
      mlxscore compare runs/before runs/after --out runs/change
    """
    common.show_results(mlxscore.compare(folders, out))


@click.command()
@click.argument("folder", type=common.FOLDER, metavar="RUN")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--wrong", is_flag=True, help="Items that a model gets wrong.")
@click.option("--unstable", is_flag=True, help="Items whose answer changes with the order.")
@click.option("--changed", is_flag=True, help="Items that one model gets right and another wrong.")
def show(folder: Path, ids: tuple[str, ...], **only: bool) -> None:
    """List a run's items, or show their prompts and probabilities.

    \b
    Example:
      mlxscore show runs/quiz --wrong
    """
    common.show(mlxscore.show(folder, ids, **only))


@click.command()
@click.argument("folder", type=common.FOLDER, metavar="DIR")
@click.option("--items", is_flag=True, help="Put the text of wrong items in the report.")
def analyze(folder: Path, items: bool) -> None:
    """Write a run's results and report anew. Loads no model.

    \b
    Example:
      mlxscore analyze study/run
    """
    common.show_results(mlxscore.analyze(folder, items=items))


COMMANDS = [compare, show, analyze]
