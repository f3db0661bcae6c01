"""The `likelihood` command: each arm's mean, and its paired difference from the base."""

from collections.abc import Mapping
from typing import Any

from mlxscore.evals.likelihood.metrics import NAMES, cells
from mlxscore.plans import Analysis
from mlxscore.report import formats, page, terminal
from mlxscore.report.figures import Point, interval_plot
from mlxscore.stats.bootstrap import MIN_CLUSTERS


def summary(analysis: Analysis) -> terminal.Stack:
    return terminal.stack(*_tables(analysis.results), _note(analysis.results))


def html(analysis: Analysis, manifest: Mapping[str, Any]) -> str:
    figures = {}
    for metric, name in NAMES.items():
        rows = [row for row in analysis.results["differences"] if row["metric"] == metric]
        if points := [Point(r["arm"], r["estimate"], r["low"], r["high"]) for r in rows]:
            plot = interval_plot(points, f"adapter minus base, {name}", {0: "base"})
            figures[f"{name.capitalize()}, paired by example."] = plot
    title, answer = "Likelihood of the references", _answer(analysis.results)
    return page.render_summary(title, answer, summary(analysis), figures, manifest)


def _tables(results: Mapping[str, Any]) -> list[terminal.Table]:
    differences = {(row["arm"], row["metric"]): cells(row) for row in results["differences"]}
    headers = ["arm", "mean", "95% interval"] + ["minus base", "95% interval"] * bool(differences)
    rows: dict[str, list[list[str]]] = {}
    for row in results["means"]:
        difference = differences.get((row["arm"], row["metric"]), ["", ""] if differences else [])
        line = [row["arm"], *cells(row, difference=False), *difference]
        rows.setdefault(row["metric"], []).append(line)
    return [terminal.Table(NAMES[name].capitalize(), headers, own) for name, own in rows.items()]


def _note(results: Mapping[str, Any]) -> str:
    size = f"Examples: {results['n']:,}. Changes: {results['changes']:,}."
    intervals = "Each example weighs the same, and the intervals are clustered by change."
    if results["changes"] < MIN_CLUSTERS:
        intervals = f"An interval needs {MIN_CLUSTERS} changes."
    return " ".join(["Higher is better.", size, intervals, *results["warnings"]])


def _answer(results: Mapping[str, Any]) -> str:
    base = results["means"][0]
    sentences = [
        f"The base model gives the references a mean {NAMES[base['metric']]} of "
        f"{formats.number(base['estimate'])}."
    ]
    if rivals := [row for row in results["differences"] if row["metric"] == base["metric"]]:
        best = max(rivals, key=lambda row: row["estimate"])
        estimate, interval = cells(best)
        subject = "The adapter" if len(rivals) == 1 else "The adapter with the highest mean"
        bounds = "" if best["low"] is None else f" {interval}"
        sentences.append(f"{subject}, {best['arm']}, differs from it by {estimate}{bounds}.")
    return " ".join(sentences)
