"""The evaluation's report, led by the decisions on a page and followed by them in a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from mlxscore.evals.choice.report import charts, document, overview
from mlxscore.evals.choice.report.rows import rows
from mlxscore.evals.choice.report.words import Record
from mlxscore.plans import Analysis
from mlxscore.report import page, terminal
from mlxscore.studies.option_order.report import words
from mlxscore.studies.option_order.report.words import label
from mlxscore.studies.option_order.rules import CONTRASTS


def summary(analysis: Analysis) -> terminal.Stack:
    results = analysis.results
    verdict = _verdict(results) if results["decisions"] else [words.kill_criterion(results)]
    return terminal.stack(
        *overview.blocks(analysis), *words.turnover(results), *verdict, results["caveat"]
    )


def html(analysis: Analysis, manifest: Mapping[str, Any]) -> str:
    results = analysis.results
    method = results["settings"]["intervals"]["method"]

    def edges(*quantities: str) -> list[float]:
        found = results["edges"]
        return [100 * edge for name in found if name.startswith(quantities) for edge in found[name]]

    values = document.values(analysis, edges("gap"))
    for benchmark in results["scope"]["benchmarks"]:
        own = [row for row in values["rows"] if row.benchmark == benchmark]
        if found := {r.subject: r for r in own if r.quantity.startswith(tuple(CONTRASTS))}:
            lines = {edge: f"{edge:g}" for edge in (0, *edges(*CONTRASTS))}
            plot = charts.intervals(results, found, "Change (points)", lines)
            caption = f"Contrasts on {benchmark}, with 95% intervals and the rules' edges."
            values["charts"]["gaps"].append(charts.Chart(plot, caption))
    return page.render(
        "studies/option_order/report/page.html",
        manifest,
        **values,
        study=words,
        clustered=rows(analysis, intervals="cluster") if method != "cluster" else [],
        assumed=[(each["key"], each["value"]) for each in results["assumptions"]],
    )


def _verdict(results: Record) -> Iterator[terminal.Block]:
    for benchmark in results["scope"]["benchmarks"]:
        listed = [
            each
            for each in results["decisions"]
            if each["benchmark"] == benchmark and each["outcome"] != "unregistered"
            if (each["rule"], each["outcome"]) != ("floor", "holds")
        ]
        for model in dict.fromkeys(each["model"] for each in listed):
            yield terminal.Table(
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
    cell = f" {decision['condition']}" if decision["quantity"] == "accuracy" else ""
    labels = (words.decision_label(decision, name) for name in ("identity", "marginalised"))
    return [label(decision["rule"]) + cell, *labels, label(decision["outcome"])]
