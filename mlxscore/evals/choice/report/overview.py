"""The terminal summary: accuracies and gaps."""

from collections.abc import Sequence

from rich.console import RenderableType

from mlxscore.evals.choice.report import words
from mlxscore.evals.choice.report.rows import Row, rows
from mlxscore.evals.choice.report.words import Record
from mlxscore.plans import Analysis
from mlxscore.report import terminal
from mlxscore.report.formats import count, percent, points


def summary(analysis: Analysis) -> RenderableType:
    return terminal.stack(*blocks(analysis), words.largest_shift(analysis.results))


def blocks(analysis: Analysis) -> list[RenderableType]:
    results = analysis.results
    shown = [row for row in rows(analysis) if row.quantity in ("accuracy", "gap")]
    position_free = rows(analysis, "position_free")
    blocks: list[RenderableType] = []
    for benchmark, model in dict.fromkeys((row.benchmark, row.model) for row in shown):
        own = [row for row in shown if (row.benchmark, row.model) == (benchmark, model)]
        blocks.append(_accuracies(results, own))
        blocks.append(_without_position_dependent(results, own, position_free))
    if shown and not any(cell["position_dependent"] for cell in results["diagnostics"]):
        blocks.append('No item has an option such as "both A and B" in English, Polish or German.')
    return [*blocks, words.legend(results), *words.cautions(analysis)]


def _accuracies(results: Record, own: Sequence[Row]) -> RenderableType:
    endpoints = words.endpoints(results)
    checks = {"order_sd": "SD", "stable_share": "Stable"} if "marginalised" in endpoints else {}
    return terminal.table(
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
    endpoints = words.endpoints(results)
    if not flagged:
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
        f'Items with an option such as "both A and B", which rotation falsifies: {count(flagged)}. '
        f"Without them ({' / '.join(endpoints.values()).lower()}): "
        f"{', '.join(accuracies) or 'none is left'}."
    )
