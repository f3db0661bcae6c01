"""The options and output that several commands share."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.console import RenderableType

    from mlxscore.pipeline.analysis import Results
    from mlxscore.pipeline.designs import Planned

DTYPES = click.Choice(["float32", "bfloat16", "float16"])
FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def named(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[object]:
    """`NAME=VALUE` as a mapping. A path that exists stays whole, though it holds a `=`."""
    matches = (
        None if os.path.lexists(v) else re.fullmatch(r"(?s)([^=/]+)=(.+)", v) for v in values
    )
    return [{m[1]: m[2]} if m else value for m, value in zip(matches, values, strict=True)]


def assigned(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[object]:
    """`NAME=TEXT` as a mapping. The name is never left out, so the text may hold anything."""
    if not all("=" in value for value in values):
        raise click.BadParameter("Write NAME=TEXT, with the name of a model.")
    return [dict([value.split("=", 1)]) for value in values]


def comma_separated(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def _columns(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    columns = dict(value.split("=", 1) for value in values if "=" in value)
    if len(columns) < len(values):
        raise click.BadParameter("Write FIELD=NAME once for each field, such as question=Pytanie.")
    return columns


out_option = click.option(
    "--out", type=FOLDER, metavar="DIR", help="The run folder. The same command resumes it."
)
chat_option = click.option("--chat", is_flag=True, help="Use the model's chat template.")
bos_option = click.option(
    "--bos",
    type=click.Choice(["tokenizer", "always", "never"]),
    default="tokenizer",
    help="Whether prompts start with the BOS token.",
)
exclude_option = click.option(
    "--exclude", multiple=True, callback=comma_separated, metavar="ID,ID", help="Leave these out."
)
models_option = click.option(
    "-m",
    "--model",
    "models",
    multiple=True,
    required=True,
    callback=named,
    metavar="[NAME=]MODEL",
    help="A Hub id, a Hugging Face folder or an MLX folder. Repeat it to compare with the first.",
)
columns_option = click.option(
    "--column",
    "columns",
    multiple=True,
    callback=_columns,
    metavar="FIELD=NAME",
    help="The file's name for a field. Repeatable.",
)
dtype_option = click.option(
    "--dtype",
    type=click.Choice([*DTYPES.choices, "mixed"]),
    default="float32",
    help="16 bits can change predictions. `mixed` rescores the close calls in float32.",
)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Check everything, show prompts and cost, and score nothing."
)


def refuse_repeats(options: Iterable[str]) -> None:
    """Otherwise the last would win, without a word."""
    for option, count in Counter(options).items():
        if count > 1:
            raise click.UsageError(f"{option} is given {count} times. Give it once.")


def require_out(out: Path | None) -> Path:
    """Optional to click, since a dry run needs none."""
    if out is None:
        raise click.UsageError("Missing option '--out'.")
    return out


def show(*renderables: "RenderableType") -> None:
    from rich.console import Console

    Console().print(*renderables, crop=False)


def show_results(results: "Results") -> None:
    show(results)
    click.echo(f"\nReport: {Path(results.folder or '', 'report.html')}")


def show_dry_run(planned: "Planned") -> None:
    from mlxscore.pipeline.dry_run import dry_run

    show(*dry_run(planned))
