"""The page's figures, each with its caption."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl
from markupsafe import Markup

from mlxscore.evals.choice.report import words
from mlxscore.evals.choice.report.rows import Row, headings
from mlxscore.evals.choice.report.words import Record
from mlxscore.plans import Analysis
from mlxscore.report.figures import Point, grouped_bars, interval_plot

MAX_BARS = 6  # in a group: there are no more colours. Beyond it, orders are drawn as a range.
MAX_FIGURES = 4


class Chart(NamedTuple):
    svg: Markup
    caption: str


def models(analysis: Analysis) -> Iterator[Chart]:
    """Every model on one scale, and beside it each difference from the first."""
    results = analysis.results
    figures = [
        ("cells", "accuracy", "Accuracy (%)"),
        ("differences", "difference", "Difference (points)"),
    ]
    for benchmark in results["scope"]["benchmarks"] if "differences" in analysis.tables else ():
        shown, chances = words.endpoints(results, benchmark), results["chance"][benchmark]
        for table, column, axis in figures:
            found = analysis.tables[table].filter(
                pl.col("endpoint").is_in(list(shown)), benchmark=benchmark
            )
            label = pl.concat_str("model", *["condition"] * (len(chances) > 1), separator=", ")
            scaled = found.select(
                label, pl.col(column, "low", "high") * 100, pl.col("endpoint").replace(shown)
            )
            lines = {100 * chance: "chance" for chance in chances.values()}
            if table == "differences":
                lines = {0: results["scope"]["models"][0]}
            if scaled.height:
                plot = interval_plot([Point(*row) for row in scaled.rows()], axis, lines)
                yield Chart(plot, f"{column.capitalize()} on {benchmark}, with 95% intervals.")


def gaps(results: Record, rows: Sequence[Row], edges: Sequence[float]) -> Iterator[Chart]:
    """With a dashed line at 0, and at each of `edges`."""
    for benchmark in dict.fromkeys(row.benchmark for row in rows):
        own = [row for row in rows if (row.benchmark, row.quantity) == (benchmark, "gap")]
        if labelled := {f"{row.model}, {row.condition}": row for row in own}:
            lines = {edge: f"{edge:g}" for edge in (0, *edges)}
            plot = intervals(results, labelled, "Gap (points)", lines)
            yield Chart(plot, f"Gaps on {benchmark}, with 95% intervals.")


def accuracy_by_order(analysis: Analysis) -> Iterator[Chart]:
    if "marginalised" not in words.endpoints(analysis.results):
        return
    marginalised = analysis.tables["cells"].filter(endpoint="marginalised")
    for (benchmark, model), cells in _by_model(marginalised):
        orders = analysis.tables["orders"].filter(benchmark=benchmark, model=model)
        named = {"identity": pl.col("accuracy").first()}
        numbers = orders["order"].unique().sort()[1:]
        if len(numbers) + 2 <= MAX_BARS:
            named |= {f"order {k}": pl.col("accuracy").get(k, null_on_oob=True) for k in numbers}
        else:
            named |= {"worst order": pl.min("accuracy"), "best order": pl.max("accuracy")}
        bars = orders.group_by("condition", maintain_order=True).agg(**named)
        series = bars.with_columns(marginalised=cells["accuracy"]).select(
            pl.exclude("condition") * 100
        )
        chances = set(analysis.results["chance"][benchmark].values())
        plot = grouped_bars(
            bars["condition"].to_list(),
            series.to_dict(as_series=False),
            "Accuracy (%)",
            {100 * chances.pop(): "chance"} if len(chances) == 1 else None,
        )
        yield Chart(plot, f"{model} on {benchmark}.")


def letters(analysis: Analysis) -> Iterator[Chart]:
    """For the first conditions only, where the bars of all would not fit."""
    tables = analysis.tables
    lettered = [name for name, each in analysis.results["continuations"].items() if each != "text"]
    if "slots" not in tables:
        return
    for (benchmark, model), slots in _by_model(
        tables["slots"].filter(pl.col("benchmark").is_in(lettered))
    ):
        series: dict[str, list[float | None]] = {}
        groups = slots["letter"].unique().sort()
        conditions = slots["condition"].unique(maintain_order=True)
        for condition in conditions[: 2 if "priors" in tables else MAX_BARS]:
            predicted = (
                slots.filter(condition=condition)
                .group_by("slot")
                .agg(pl.mean("share"))
                .sort("slot")
            )
            shares = {"predicted": predicted["share"]}
            if "priors" in tables:
                prior = tables["priors"].filter(
                    benchmark=benchmark, model=model, condition=condition
                )
                shares["content-free prior"] = prior.filter(options=predicted.height)["prior"]
            series |= {
                f"{condition}: {name}": (100 * share)
                .extend_constant(None, len(groups) - len(share))
                .to_list()
                for name, share in shares.items()
            }
        yield Chart(grouped_bars(groups.to_list(), series, "Share (%)"), f"{model} on {benchmark}.")


def turnover(analysis: Analysis) -> Iterator[Chart]:
    if "discordant" not in analysis.tables:
        return
    forward = analysis.tables["discordant"].filter(direction="forward")
    for (benchmark, condition), sets in forward.group_by(
        "benchmark", "condition", maintain_order=True
    ):
        series = sets.select("kept", "entering", "leaving").to_dict(as_series=False)
        plot = grouped_bars(sets["model"].to_list(), series, "Pairs")
        yield Chart(plot, f"Forward-discordant pairs on {benchmark}, {condition}.")


def _by_model(frame: pl.DataFrame) -> list[tuple[tuple[str, ...], pl.DataFrame]]:
    """A page with more such figures is slow to draw and to read. The tables hold the rest."""
    return list(frame.partition_by("benchmark", "model", as_dict=True).items())[:MAX_FIGURES]


def intervals(
    results: Record, rows: Mapping[str, Row], axis: str, lines: Mapping[float, str]
) -> Markup:
    def scaled(share: float | None) -> float | None:
        return None if share is None else 100 * share

    points = [
        Point(label, 100 * found["estimate"], scaled(found["low"]), scaled(found["high"]), series)
        for endpoint, series in headings(results, list(rows.values())).items()
        for label, row in rows.items()
        if (found := row.estimates.get(endpoint))
    ]
    return interval_plot(points, axis, lines)
