"""The options and output that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from mlxscore.pipeline.analysis import Results
    from mlxscore.pipeline.designs import Planned

DTYPES = click.Choice(["float32", "bfloat16", "float16"])
FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def by_name(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    named: dict[str, str] = {}
    for name, value in pairs:
        if name in named:
            raise click.BadParameter(f"{name!r} is given twice.")
        named[name] = value
    return named


def _columns(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in value for value in values):
        raise click.BadParameter("Write FIELD=NAME, such as question=Pytanie.")
    return by_name((field, name) for field, _, name in (value.partition("=") for value in values))


out_option = click.option(
    "--out", type=FOLDER, metavar="DIR", help="The run folder. The same command resumes it."
)
chat_option = click.option("--chat", is_flag=True, help="Use the model's chat template.")
columns_option = click.option(
    "--column",
    "columns",
    multiple=True,
    callback=_columns,
    metavar="FIELD=NAME",
    help="The file's name for a field. Repeatable.",
)
dtype_option = click.option(
    "--dtype", type=DTYPES, default="float32", help="16 bits can change predictions."
)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Check everything, show prompts and cost, and score nothing."
)


def require_out(out: Path | None) -> Path:
    """Optional to click, since a dry run needs none."""
    if out is None:
        raise click.UsageError("Missing option '--out'.")
    return out


def show_results(results: "Results") -> None:
    from rich.console import Console

    Console().print(results)
    click.echo(f"\nReport: {results.folder / 'report.html'}")


def show_dry_run(planned: "Planned") -> None:
    from rich.console import Console

    from mlxscore.pipeline.commands import costs
    from mlxscore.report import dry_run

    Console().print(dry_run.summary(costs(planned), planned.plan.examples))
