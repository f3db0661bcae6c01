"""A summary's tables and paragraphs. In a terminal they fit 80 columns, and text stays text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.constrain import Constrain
from rich.segment import Segment
from rich.table import Table as Grid
from rich.text import Text

WIDTH = 80
CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # a terminal would obey these
OBEYED = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # the same, but for the tab


def text(content: str, style: str = "") -> Text:
    return Text(CONTROL.sub(" ", content), style)


@dataclass(frozen=True)
class Verbatim:
    """Text that is not wrapped and keeps its tabs. Other control characters show as escapes."""

    content: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Segment(OBEYED.sub(lambda found: repr(found[0])[1:-1], self.content))


@dataclass(frozen=True)
class Table:
    title: str
    headers: list[str]
    rows: list[list[str]]  # one with a single cell is a heading for those below it
    labels: int = 1  # so many columns are left-aligned, and the first to fold when space is short

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """Rich has no cell that spans columns, so each section is a grid of the same widths."""
        full = [row for row in (self.headers, *self.rows) if len(row) == len(self.headers)]
        widths = [max(text(cell).cell_len for cell in column) for column in zip(*full, strict=True)]
        # Rich crops what may not wrap, and a cropped figure is a wrong one. So all columns fold.
        room = min(WIDTH, options.max_width) - 2 * (len(widths) - 1)
        for foldable, least in ((widths[: self.labels], 10), (widths, 1)):
            while sum(widths) > room and max(foldable) > least:
                widest = foldable.index(max(foldable))
                foldable[widest] = widths[widest] = widths[widest] - 1

        def line(row: list[str], style: str = "") -> Grid:
            grid = Grid.grid(padding=(0, 2))
            for column, width in enumerate(widths):
                is_label = column < self.labels
                grid.add_column(
                    width=width, overflow="fold", justify="left" if is_label else "right"
                )
            grid.add_row(*(text(cell, style) for cell in row))
            return grid

        yield text(self.title, "bold")
        yield line(self.headers, "bold")
        yield "─" * (sum(widths) + 2 * (len(widths) - 1))
        for row in self.rows:
            yield line(row) if len(row) == len(self.headers) else text(row[0], "italic")


Block = Table | Text | str


@dataclass(frozen=True)
class Stack:
    """Tables and paragraphs, one under another, with a blank line between them."""

    blocks: Sequence[Block]

    def __rich__(self) -> RenderableType:
        spaced: list[RenderableType] = []
        for block in self.blocks:
            spaced += [Text(), text(block) if isinstance(block, str) else block]
        return Constrain(Group(*spaced[1:]), WIDTH)


def stack(*blocks: Block) -> Stack:
    return Stack([block for block in blocks if block])
