"""Figures as inline SVG. The same values give the same bytes, and labels stay plain text."""

from __future__ import annotations

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

WIDTH = 5.4  # inches: still legible when a phone shrinks it
LABEL_WIDTH = 30  # characters; a longer row label wraps
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's
MARKERS = "osD^vP"
GREY = "#5b6570"
STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#c4cad1",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9.5,
    "grid.color": "#eceff2",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "mlxscore",
    "text.parse_math": False,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


@dataclass(frozen=True)
class Point:
    """An estimate and its interval. Points with one label share a row, a colour per series."""

    label: str
    value: float
    low: float | None = None
    high: float | None = None
    series: str = ""


def interval_plot(
    points: Sequence[Point], axis: str, lines: Mapping[float, str] | None = None
) -> Markup:
    """Rows from top to bottom, with a dashed line and its caption at each of `lines`."""
    labels = list(dict.fromkeys(point.label for point in points))
    names = list(dict.fromkeys(point.series for point in points))
    wrapped = [textwrap.fill(label, LABEL_WIDTH) for label in labels]
    tallest = max(0.1 + 0.1 * len(names), *(0.17 * (1 + each.count("\n")) for each in wrapped))
    with _axes(height=1.2 + len(labels) * tallest) as axes:
        legend: dict[str, Artist] = {}
        for name, offset, colour, marker in zip(
            names, _offsets(len(names), 0.6), cycle(COLOURS), cycle(MARKERS)
        ):
            rows = [(labels.index(p.label) + offset, p) for p in points if p.series == name]
            # A missing bound becomes NaN, which draws nothing.
            y, value, low, high = np.array(
                [(row, p.value, p.low, p.high) for row, p in rows], dtype=float
            ).T
            axes.hlines(y, low, high, color=colour, linewidth=1.6)
            (legend[name],) = axes.plot(value, y, marker, color=colour, markersize=4.5)
        for position, caption in (lines or {}).items():
            axes.axvline(position, color=GREY, linestyle="--", linewidth=0.8, zorder=1)
            top = axes.get_xaxis_transform()
            axes.text(position, 1, caption, transform=top, ha="center", va="bottom", color=GREY)
        axes.set_yticks(range(len(labels)), wrapped)
        axes.set_ylim(len(labels) - 0.4, -0.6)
        axes.set_xlabel(axis, loc="right")  # centred under a narrow plot, it would be cut off
        axes.locator_params(axis="x", nbins=6)
        axes.grid(axis="x")
        return _svg(axes, legend)


def grouped_bars(
    groups: Sequence[str],
    series: Mapping[str, Sequence[float | None]],
    axis: str,
    lines: Mapping[float, str] | None = None,
) -> Markup:
    """One bar per series in each group, with a dashed line and its caption at each of `lines`."""
    with _axes(height=2.9) as axes:
        legend: dict[str, Artist] = {}
        for (name, values), offset, colour in zip(
            series.items(), _offsets(len(series), 0.8), cycle(COLOURS)
        ):
            x, heights = np.arange(len(groups)) + offset, np.array(values, dtype=float)
            legend[name] = axes.bar(x, heights, 0.74 / len(series), color=colour)[0]
        for position, caption in (lines or {}).items():
            axes.axhline(position, color=GREY, linestyle="--", linewidth=0.8)
            right = axes.get_yaxis_transform()
            axes.text(1.01, position, caption, transform=right, va="center", color=GREY)
        is_crowded = len(groups) * max(map(len, groups)) > 50
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_crowded else {}
        axes.set_xticks(range(len(groups)), groups, **slant)
        axes.set_ylabel(axis)
        axes.grid(axis="y")
        return _svg(axes, legend)


def _offsets(count: int, span: float) -> list[float]:
    return [span * ((index + 0.5) / count - 0.5) for index in range(count)]


@contextmanager
def _axes(height: float) -> Iterator[Axes]:
    from matplotlib import style
    from matplotlib.figure import Figure

    # "default" first, so that a user's matplotlibrc changes nothing.
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        yield Figure(figsize=(WIDTH, height), layout="constrained").subplots()


def _svg(axes: Axes, legend: Mapping[str, Artist]) -> Markup:
    figure = axes.get_figure(root=True)
    assert figure is not None
    if any(legend):
        columns = min(len(legend), max(1, 60 // (max(map(len, legend)) + 8)))
        figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=columns)
    file = io.StringIO()
    figure.savefig(
        file, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    document = file.getvalue()
    return Markup(document[document.index("<svg") :])
