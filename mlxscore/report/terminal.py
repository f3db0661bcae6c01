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
    """The first `labels` columns are left-aligned, and the first to fold when space is short."""
    lines = [[text(c) if isinstance(c, str) else c for c in line] for line in (headers, *rows)]
    widths = [max(cell.cell_len for cell in column) + 2 for column in zip(*lines, strict=True)]
    # Rich crops what may not wrap, and a cropped figure is a wrong one.
    figures_fit = sum(widths[labels:]) + sum(min(w, 12) for w in widths[:labels]) <= WIDTH
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, header in enumerate(lines[0]):
        if column < labels:
            grid.add_column(header, overflow="fold")
        else:
            grid.add_column(header, overflow="fold", justify="right", no_wrap=figures_fit)
    for line in lines[1:]:
        grid.add_row(*line)
    return Group(text(title, "bold"), grid)


def stack(*blocks: RenderableType) -> RenderableType:
    """Tables and paragraphs, one under another, with a blank line between them."""
    spaced: list[RenderableType] = []
    for block in filter(None, blocks):
        spaced += [Text(), text(block) if isinstance(block, str) else block]
    return Constrain(Group(*spaced[1:]), WIDTH)
