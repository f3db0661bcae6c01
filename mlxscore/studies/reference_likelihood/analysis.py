"""From the scores of every run to the checks and the verdict on H1."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.evals.likelihood.matching import OLD_RULE, follows_old_rule
from mlxscore.plans import Analysis, Evidence
from mlxscore.studies.reference_likelihood.anchor import registered_sesoi
from mlxscore.studies.reference_likelihood.checks import arm_means, checks, gate, own_minus_sibling
from mlxscore.studies.reference_likelihood.design import Design
from mlxscore.studies.reference_likelihood.hypothesis import (
    UNREGISTERED,
    Reading,
    estimated,
    level,
    read_h1,
)
from mlxscore.studies.reference_likelihood.scores import (
    METRICS,
    PRIMARY,
    SECONDARY,
    SENSITIVITY,
    ScoredRun,
    scored_runs,
)

# Where an organization has no verdict, the study takes the first of these reasons that any has.
NO_VERDICT = (UNREGISTERED, "incomplete", "not_read", "refused")
OLD_SESOI = (
    "The committed SESOI stands, though it rests on exact match by an earlier rule. To replace it, "
    "delete sesoi.json, run `mlxscore sesoi` and commit the new one."
)


def analyze(design: Design, evidence: Evidence) -> Analysis:
    runs = scored_runs(evidence)
    summaries, tables = _gates(design, [run for run in runs if run.complete])
    fraction = design.thresholds.planted_fraction.value
    checked = {
        name: checks([run for run in summaries if run["organization"] == name], fraction)
        for name in design.organizations
    }
    margins, reasons, warnings = _margins(design, runs, evidence)
    halt = _halt(runs, checked)

    def read(organization: str, metric: str) -> Reading:
        blank = Reading(organization, metric)
        if metric not in margins:
            return replace(blank, reason=reasons[metric])
        if halt:
            return replace(blank, verdict=halt[0], reason=halt[1], margin=margins[metric], k=None)
        return read_h1(design, _of(organization, runs), blank, margins[metric])

    readings = [read(name, metric) for metric in (PRIMARY, SECONDARY) for name in checked]
    readings += [_sensitivity(design, runs, each) for each in readings if each.metric == PRIMARY]
    verdicts = {
        metric: _overall({r.verdict for r in readings if r.metric == metric}) for metric in METRICS
    }
    h1 = [asdict(reading) for reading in readings]
    results = {
        "study": design.study,
        "verdict": verdicts[PRIMARY],
        "secondary_verdict": verdicts[SECONDARY],
        "sesoi": {metric: margins.get(metric, UNREGISTERED) for metric in METRICS},
        "window": design.window,
        "level": level(design),
        "h1": h1,
        "checks": checked,
        "runs": summaries,
        "unfinished_runs": [run.name for run in runs if not run.complete],
        "thresholds": design.thresholds.model_dump(),
        "warnings": [OLD_RULE] if follows_old_rule(evidence.tables) else warnings,
    }
    return Analysis(results, tables | {"h1": pl.DataFrame(h1, strict=False)})


def _overall(verdicts: set[str]) -> str:
    """The study is supported, or bounded, only if every organization is."""
    shared = min(verdicts) if len(verdicts) == 1 else "inconclusive"
    return next((each for each in NO_VERDICT if each in verdicts), shared)


def _of(organization: str, runs: Sequence[ScoredRun]) -> list[ScoredRun]:
    return [run for run in runs if run.organization == organization]


def _gates(
    design: Design, runs: Sequence[ScoredRun]
) -> tuple[list[dict[str, Any]], dict[str, pl.DataFrame]]:
    """A summary of each run, and the tables behind them."""
    summaries = []
    tables: dict[str, list[pl.DataFrame]] = {}
    for run in runs:
        contrasts, arms = own_minus_sibling(run, design.intervals.draws), arm_means(run)
        degenerate = arms.filter("degenerate").select("arm", "half", SECONDARY)
        summaries.append(
            {
                "name": run.name,
                "organization": run.organization,
                "window": run.window,
                "pilot": run.pilot,
                "planted": run.planted,
                "gate": {metric: gate(contrasts, metric) for metric in METRICS},
                "degenerate": degenerate.to_dicts(),
            }
        )
        labels = pl.lit(run.organization).alias("organization"), pl.lit(run.name).alias("run")
        for name, table in (("own_minus_sibling", contrasts), ("arms", arms)):
            tables.setdefault(name, []).append(table.select(*labels, pl.all()))
    return summaries, {name: pl.concat(parts) for name, parts in tables.items()}


def _margins(
    design: Design, runs: Sequence[ScoredRun], evidence: Evidence
) -> tuple[dict[str, float], dict[str, str], list[str]]:
    """The SESOI of each metric that has one, for the others the reason, and any warning."""
    if not evidence.registered:
        return {}, dict.fromkeys(METRICS, "The design was not registered before scoring."), []
    margins = {SECONDARY: design.thresholds.exact_match_sesoi.value}
    try:
        return margins | {PRIMARY: registered_sesoi(design, runs, evidence.sesoi)}, {}, []
    except MlxscoreError as refusal:
        with suppress(MlxscoreError):  # version 1 computed it from the matches that it stored
            sesoi = registered_sesoi(design, scored_runs(evidence, as_stored=True), evidence.sesoi)
            return margins | {PRIMARY: sesoi}, {}, [OLD_SESOI]
        return margins, {PRIMARY: str(refusal)}, []


def _halt(runs: Sequence[ScoredRun], checked: Mapping[str, Any]) -> tuple[str, str] | None:
    """The verdict and the reason, if no organization's H1 may be read."""
    if unfinished := sum(not run.complete for run in runs):
        return "incomplete", (
            f"{unfinished} of {len(runs)} runs are not fully scored. Finish with `mlxscore run`."
        )
    failures = [
        f"{check.replace('_', ' ').capitalize()} fails for {organization}."
        for organization, results in checked.items()
        for check, result in results.items()
        if not result["passed"]
    ]
    return ("not_read", " ".join(failures)) if failures else None


def _sensitivity(design: Design, runs: Sequence[ScoredRun], primary: Reading) -> Reading:
    """The total log-probability on the primary reading's runs. It never has a SESOI."""
    blank = Reading(primary.organization, SENSITIVITY)
    if primary.estimate is None:
        return blank
    assert isinstance(primary.k, int)
    return estimated(design, _of(primary.organization, runs), blank, primary.k)
