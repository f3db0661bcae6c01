"""The summary and the page of a perplexity run."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from mlxscore.evals.perplexity.analysis import ENDPOINTS, Row
from mlxscore.items.text import counted, first_few
from mlxscore.plans import Analysis
from mlxscore.report import formats, page, terminal
from mlxscore.report.figures import Point, interval_plot
from mlxscore.stats.bootstrap import MIN_CLUSTERS

Results = Mapping[str, Any]
LARGE = 1e6  # a perplexity beyond this is written with an exponent


def summary(analysis: Analysis) -> terminal.Stack:
    return terminal.stack(*_tables(analysis.results), _note(analysis.results))


def html(analysis: Analysis, manifest: Mapping[str, Any]) -> str:
    results, figures, rows = analysis.results, {}, _in_bits(analysis.results)
    if points := [Point(row["model"], row["difference"], row["low"], row["high"]) for row in rows]:
        plot = interval_plot(points, "bits per byte, minus the baseline", {0: "same"})
        figures["Differences in bits per byte, paired on the same text."] = plot
    return page.render_summary("Perplexity", _answer(results), summary(analysis), figures, manifest)


def _tables(results: Results) -> list[terminal.Table]:
    baseline = results["perplexity"][0]["model"]
    levels = [
        [
            r["model"],
            _large(r["perplexity"]),
            _large(r["word_perplexity"]),
            *_with_interval(r, "bits_per_byte", formats.number),
        ]
        for r in results["perplexity"]
    ]
    differences = [
        [
            r["model"],
            ENDPOINTS[r["endpoint"]].heading,
            *_with_interval(r, "difference", _difference_form(r["endpoint"])),
        ]
        for r in results["differences"]
    ]
    fine = partial(formats.number, digits=5)
    divergence = [
        [
            r["model"],
            *_with_interval(r, "kl", fine),
            fine(r["kl_p99"]),
            fine(r["kl_p999"]),
            formats.percent(r["same_top"]),
        ]
        for r in results["divergence"]
    ]
    tables = [
        terminal.Table(
            "Perplexity", ["model", "by token", "by word", "bits per byte", "95% interval"], levels
        ),
        terminal.Table(
            f"Minus {baseline}", ["model", "endpoint", "difference", "95% interval"], differences, 2
        ),
        terminal.Table(
            f"Divergence from {baseline}, in nats a token",
            ["model", "mean KL", "95% interval", "99th pct", "99.9th", "same top %"],
            divergence,
        ),
    ]
    return [table for table in tables if table.rows]


def _large(value: float | None, sign: str = "") -> str:
    if value is None:
        return formats.MISSING
    return f"{value:{sign}z,.3f}" if abs(value) < LARGE else f"{value:{sign}.2e}"


def _difference_form(endpoint: str) -> Callable[[float], str]:
    return formats.signed if endpoint == "bits_per_byte" else partial(_large, sign="+")


def _with_interval(row: Row, key: str, form: Callable[[float], str]) -> list[str]:
    return [form(row[key]), formats.interval(row["low"], row["high"], form)]


def _in_bits(results: Results) -> list[Row]:
    return [row for row in results["differences"] if row["endpoint"] == "bits_per_byte"]


def _note(results: Results) -> str:
    first, *others = results["perplexity"]
    sentences = [
        f"{counted(first['documents'], 'document')} of {counted(first['bytes'], 'byte')}, in "
        f"windows of {results['window']:,} tokens with a stride of {results['stride']:,}.",
        f"Lower is better. Intervals are over {results['clusters']:,} {results['intervals_over']}."
        if results["clusters"] >= MIN_CLUSTERS
        else f"Lower is better. An interval needs {MIN_CLUSTERS} documents or windows.",
    ]
    compared = {row["model"] for row in results["divergence"]}
    if apart := [row["model"] for row in others if row["model"] not in compared]:
        sentences.append(
            f"The tokens of {first_few(apart)} are not those of {first['model']}, so there is no "
            "divergence, and only the figures by word and by byte can be compared."
        )
    return " ".join(sentences)


def _answer(results: Results) -> str:
    first = results["perplexity"][0]
    sentences = [f"{first['model']} needs {formats.number(first['bits_per_byte'])} bits per byte."]
    for row in _in_bits(results):
        difference, interval = _with_interval(row, "difference", formats.signed)
        bounds = "" if row["low"] is None else f" {interval}"
        sentences.append(f"{row['model']} differs from it by {difference}{bounds}.")
    return " ".join(sentences)
