"""The terminal summary: accuracies and gaps, or how several models compare."""

from collections.abc import Sequence
from itertools import groupby

from mlxscore.evals.choice.report import comparison, words
from mlxscore.evals.choice.report.rows import Row, rows
from mlxscore.evals.choice.report.words import Record
from mlxscore.plans import Analysis
from mlxscore.report import terminal
from mlxscore.report.formats import count, percent, points

STEADINESS = (
    "SD is the spread of accuracy over orders, in points. Stable is the percentage of items that "
    "get the same option in every order."
)


def summary(analysis: Analysis) -> terminal.Stack:
    results = analysis.results
    if "differences" not in analysis.tables:
        return terminal.stack(*blocks(analysis), words.largest_shift(results))
    gaps = [row for row in rows(analysis) if row.quantity == "gap"]
    return terminal.stack(
        comparison.table(analysis),
        "\n".join(comparison.findings(analysis)),
        *(_gaps(results, list(own)) for _, own in groupby(gaps, lambda row: row.benchmark)),
        f"{words.legend(results)} {comparison.note(analysis)}",
        *words.cautions(analysis),
    )


def _gaps(results: Record, own: Sequence[Row]) -> terminal.Table:
    endpoints = words.endpoints(results, own[0].benchmark)
    lines = [[row.model, row.condition, *map(row.show, endpoints)] for row in own]
    headers = ["Model", "Conditions", *endpoints.values()]
    return terminal.Table(f"Gaps on {own[0].benchmark}", headers, lines, labels=2)


def blocks(analysis: Analysis) -> list[terminal.Block]:
    """A table for each model and benchmark."""
    results = analysis.results
    shown = [row for row in rows(analysis) if row.quantity in ("accuracy", "gap")]
    position_free = rows(analysis, "position_free")
    blocks: list[terminal.Block] = []
    for benchmark, model in dict.fromkeys((row.benchmark, row.model) for row in shown):
        own = [row for row in shown if (row.benchmark, row.model) == (benchmark, model)]
        blocks.append(_accuracies(results, own))
        blocks.append(_without_position_dependent(results, own, position_free))
    rotated = "marginalised" in words.endpoints(results)
    return [*blocks, f"{words.legend(results)} {STEADINESS * rotated}", *words.cautions(analysis)]


def _accuracies(results: Record, own: Sequence[Row]) -> terminal.Table:
    endpoints = words.endpoints(results, own[0].benchmark)
    checks = {"order_sd": "SD", "stable_share": "Stable"} if "marginalised" in endpoints else {}
    return terminal.Table(
        f"{own[0].model} on {own[0].benchmark}",
        ["Condition", "n", *endpoints.values(), *checks.values()],
        [
            [
                row.condition if row.quantity == "accuracy" else row.subject,
                count(row.n),
                *(row.show(endpoint) for endpoint in endpoints),
                *(percent(row.checks[check]) if row.checks else "" for check in checks),
            ]
            for row in own
        ],
    )


def _without_position_dependent(results: Record, own: Sequence[Row], free: Sequence[Row]) -> str:
    flagged = max(row.checks.get("position_dependent", 0) for row in own)
    endpoints = words.endpoints(results, own[0].benchmark)
    if not flagged or "marginalised" not in endpoints:
        return ""
    accuracies = [
        f"{row.condition} "
        + " / ".join(
            (percent if row.quantity == "accuracy" else points)(row.estimates[name]["estimate"])
            for name in endpoints
        )
        for row in free
        if (row.benchmark, row.model) == (own[0].benchmark, own[0].model)
        and row.quantity in ("accuracy", "gap")
    ]
    return (
        f'Items with an option such as "both A and B", false in other orders: {count(flagged)}. '
        f"Without them ({' / '.join(endpoints.values()).lower()}): "
        f"{', '.join(accuracies) or 'none is left'}."
    )
