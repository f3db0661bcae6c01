"""The study: the verdict on H1, the checks, and own minus sibling in every run."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import polars as pl
from markupsafe import Markup

from mlxscore.evals.likelihood.metrics import NAMES, cells
from mlxscore.plans import Analysis
from mlxscore.report import formats, page, terminal
from mlxscore.report.figures import Point, interval_plot
from mlxscore.studies.reference_likelihood.checks import GATE
from mlxscore.studies.reference_likelihood.scores import PRIMARY, SECONDARY, SENSITIVITY

Row = Mapping[str, Any]

ROLES = {PRIMARY: "primary", SECONDARY: "secondary", SENSITIVITY: "decides nothing"}
ANSWERS = {
    "supported": "H1 holds: in every organization, a half's own adapter gives its held-out "
    "references a higher likelihood than its sibling does.",
    "bounded": "H1 does not hold: in every organization, no advantage of a half's own adapter over "
    "its sibling is detected, and any that exists is under the smallest effect of interest.",
    "inconclusive": "H1 is inconclusive: it is neither supported in every organization nor bounded "
    "in every one ({verdicts}).",
    "refused": "H1 cannot be read. {reason}",
    "not_read": "H1 is not read. {reason}",
    "incomplete": "The study is incomplete. {reason}",
    "unregistered": "The verdict on H1 is unregistered. {reason}",
}


def summary(analysis: Analysis) -> terminal.Stack:
    results = analysis.results
    gates = [
        [*group, *(str(Counter(run["gate"][PRIMARY] for run in runs)[each]) for each in GATE[::-1])]
        for group, runs in _groups(results).items()
    ]
    headers = ["organization", "runs", *GATE[::-1]]
    blocks = [
        terminal.Table(f"Gate on {NAMES[PRIMARY]}", headers, gates, labels=2),
        terminal.Table("Checks", ["organization", "check", "result"], _checks(results), labels=3),
    ]
    for metric, role in ROLES.items():
        readings = [row for row in results["h1"] if row["metric"] == metric]
        if metric == SENSITIVITY:
            headers = ["organization", "estimate", _interval_header(results)]
            rows = [[r["organization"], *cells(r)] for r in readings if r["estimate"] is not None]
        else:
            headers = ["organization", *_reading_headers(results)]
            rows = [[row["organization"], *_reading(row)] for row in readings]
        if rows:
            blocks.append(terminal.Table(f"H1 on {NAMES[metric]} ({role})", headers, rows))
    return terminal.stack(*blocks, *_remarks(results), terminal.text(_answer(results), "bold"))


def html(analysis: Analysis, manifest: Mapping[str, Any]) -> str:
    results = analysis.results
    contrasts = analysis.tables.get("own_minus_sibling")
    binding = [] if contrasts is None else contrasts.filter(pl.col("binding")).to_dicts()
    by_run = {(row["run"], row["half"], row["metric"]): row for row in binding}
    groups = _groups(results)
    return page.render(
        "studies/reference_likelihood/page.html",
        manifest,
        results=results,
        answer=_answer(results),
        remarks=_remarks(results),
        reading_headers=_reading_headers(results),
        reading=_reading,
        h1_figures=_h1_figures(results),
        checks=_checks(results),
        groups=groups,
        run_figures={
            group: _run_figure(runs, by_run, results["sesoi"][PRIMARY])
            for group, runs in groups.items()
        },
        binding=by_run,
        names=NAMES,
        roles=ROLES,
        cells=cells,
        assumed=[
            (name, threshold["value"])
            for name, threshold in results["thresholds"].items()
            if threshold["origin"] == "assumed"
        ],
    )


def _answer(results: Row) -> str:
    verdict, readings = results["verdict"], [r for r in results["h1"] if r["metric"] == PRIMARY]
    reason = next((row["reason"] for row in readings if row["verdict"] == verdict), None)
    verdicts = ", ".join(f"{row['organization']}: {row['verdict']}" for row in readings)
    answer = ANSWERS[verdict].format(verdicts=verdicts, reason=reason)
    if reason is None and results["window"] == "development":
        return f"{answer} This is a reading of the development window: the design has no test runs."
    return answer


def _remarks(results: Row) -> list[str]:
    """Where K is capped or not used, and the reasons for no verdict that the answer lacks."""
    answer, remarks = _answer(results), list(results["warnings"])
    for row in results["h1"]:
        if row["k_unclamped"] and row["k_unclamped"] > row["k"]:
            remarks.append(
                f"The cap on K binds for {row['organization']} on {NAMES[row['metric']]}: the "
                f"pilots ask for {row['k_unclamped']:,} runs, and K is {row['k']}."
            )
        if row["runs"] and row["pilots"] and row["runs"] != row["k"]:
            remarks.append(
                f"H1 reads all {row['runs']} development runs of {row['organization']}, not K."
            )
        if row["reason"] and row["reason"] not in answer:
            remarks.append(row["reason"])
    return list(dict.fromkeys(remarks))


def _interval_header(results: Row) -> str:
    return f"{100 * results['level']:.4g}% interval"


def _reading_headers(results: Row) -> list[str]:
    return ["verdict", "estimate", _interval_header(results), "margin", "K"]


def _reading(row: Row) -> list[str]:
    margin, k = row["margin"], row["k"]
    return [
        row["verdict"],
        *cells(row),
        margin if isinstance(margin, str) else formats.number(margin),
        k if isinstance(k, str) else formats.count(k),
    ]


def _checks(results: Row) -> list[list[str]]:
    subjects = {"check_5": "5, planted runs pass", "check_6": "6, no arm degenerate"}
    rows = []
    for organization, checks in results["checks"].items():
        for name, check in checks.items():
            good = check["runs"] - len(check["failed"])
            detail = f"{good} of {check['runs']} runs" if check["runs"] else "no run to check"
            result = "pass" if check["passed"] else "fail"
            rows.append([organization, subjects[name], f"{result}: {detail}"])
    return rows


def _groups(results: Row) -> dict[tuple[str, str], list[Row]]:
    """Runs by organization and kind: planted effects would dwarf the others on one axis."""
    groups: dict[tuple[str, str], list[Row]] = {}
    for run in results["runs"]:
        kind = f"planted at {run['planted']:g}" if run["planted"] else run["window"]
        groups.setdefault((run["organization"], kind), []).append(run)
    return groups


def _lines(sesoi: float | str) -> dict[float, str]:
    return {0: ""} if isinstance(sesoi, str) else {0: "", sesoi: "SESOI"}


def _h1_figures(results: Row) -> dict[str, Markup]:
    figures = {}
    for metric in (PRIMARY, SECONDARY):
        points = [
            Point(row["organization"], row["estimate"], row["low"], row["high"])
            for row in results["h1"]
            if row["metric"] == metric and row["estimate"] is not None
        ]
        if points:
            axis = f"own minus sibling, {NAMES[metric]}"
            figures[metric] = interval_plot(points, axis, _lines(results["sesoi"][metric]))
    return figures


def _run_figure(
    runs: list[Row], binding: Mapping[tuple[str, str, str], Row], sesoi: float | str
) -> Markup:
    rows = [binding[run["name"], half, PRIMARY] for run in runs for half in "ab"]
    points = [
        Point(r["run"], r["estimate"], r["low"], r["high"], f"half {r['half']}") for r in rows
    ]
    return interval_plot(points, f"own minus sibling, {NAMES[PRIMARY]}", _lines(sesoi))
