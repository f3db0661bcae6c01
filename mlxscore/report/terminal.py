"""Terminal output that fits 80 columns and shows users' text as it was written."""

import re
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.constrain import Constrain
from rich.table import Table
from rich.text import Text

WIDTH = 80
CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # a terminal would obey these


def text(content: str, style: str = "") -> Text:
    return Text(CONTROL.sub(" ", content), style)


def table(
    title: str, headers: Sequence[str], rows: Iterable[Sequence[str | Text]], labels: int = 1
) -> RenderableType:
    """The first `labels` columns are left-aligned and fold when space is short; figures do not."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, header in enumerate(headers):
        is_label = column < labels
        grid.add_column(
            text(header),
            justify="left" if is_label else "right",
            overflow="fold",
            no_wrap=not is_label,
        )
    for row in rows:
        grid.add_row(*(text(cell) if isinstance(cell, str) else cell for cell in row))
    return Group(text(title, "bold"), grid)


def stack(*blocks: RenderableType) -> RenderableType:
    """Tables and paragraphs, one under another, with a blank line between them."""
    spaced: list[RenderableType] = []
    for block in blocks:
        spaced += [Text(), text(block) if isinstance(block, str) else block]
    return Constrain(Group(*spaced[1:]), WIDTH)
