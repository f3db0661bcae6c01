"""The terminal summary: accuracies and gaps, then a study's decisions and its outcome."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from mlxscore.plans import Analysis
from mlxscore.report import terminal
from mlxscore.report.formats import count, percent, points
from mlxscore.report.option_order import words
from mlxscore.report.option_order.rows import Row, rows
from mlxscore.report.option_order.words import Record, label


def summary(analysis: Analysis) -> RenderableType:
    results = analysis.results
    shown = [row for row in rows(analysis) if row.quantity in ("accuracy", "gap")]
    position_free = rows(analysis, "position_free")
    blocks: list[RenderableType] = []
    for benchmark, model in dict.fromkeys((row.benchmark, row.model) for row in shown):
        own = [row for row in shown if (row.benchmark, row.model) == (benchmark, model)]
        blocks.append(_accuracies(results, own))
        if note := _without_position_dependent(results, own, position_free):
            blocks.append(note)
    if shown and not any(cell["position_dependent"] for cell in results["diagnostics"]):
        blocks.append('No item has an option such as "both A and B" in English, Polish or German.')
    blocks += [words.legend(results), *words.cautions(analysis)]
    if results["decisions"]:
        blocks += _verdict(results)
    elif shift := words.kill_criterion(results):
        blocks.append(shift)
    if results["caveat"]:
        blocks.append(results["caveat"])
    return terminal.stack(*blocks)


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


def _verdict(results: Record) -> Iterator[RenderableType]:
    for benchmark in results["scope"]["benchmarks"]:
        listed = [
            each
            for each in results["decisions"]
            if each["benchmark"] == benchmark and each["outcome"] != "unregistered"
            if (each["rule"], each["outcome"]) != ("floor", "holds")
        ]
        for model in dict.fromkeys(each["model"] for each in listed):
            yield terminal.table(
                f"Decisions about {model} on {benchmark}",
                ["Decision", "Identity", "Marginalised", "Outcome"],
                [_decision(each) for each in listed if each["model"] == model],
                labels=4,
            )
    for each in results["decisions"]:
        if each["outcome"] == "not_reproduced":
            yield (
                f"Not reproduced: {each['name']} was published as "
                f"{label(each['labels']['published'])}, and is {label(each['labels']['identity'])} "
                "when rescored."
            )
    yield from (f"Correction: {each['correction']}" for each in results["corrections"])
    yield terminal.text(f"Outcome: {results['outcome']}. {words.answer(results)}", "bold")
    yield f"{words.kill_criterion(results)} {words.scope(results)}".strip()


def _decision(decision: Record) -> list[str]:
    cell = f" {decision['condition']}" if decision["rule"] == "floor" else ""
    labels = (words.decision_label(decision, name) for name in ("identity", "marginalised"))
    return [label(decision["rule"]) + cell, *labels, label(decision["outcome"])]
