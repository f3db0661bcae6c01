"""`report.html`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import polars as pl

from mlxscore.evals.choice.endpoints import ENDPOINTS
from mlxscore.evals.choice.groups import MEAN
from mlxscore.evals.choice.report import charts, comparison, words
from mlxscore.evals.choice.report.overview import STEADINESS
from mlxscore.evals.choice.report.rows import headings, rows
from mlxscore.plans import Analysis
from mlxscore.report import terminal
from mlxscore.report.formats import count, percent
from mlxscore.report.page import render

MAX_ROWS = 2000  # of items on a page


def html(analysis: Analysis, manifest: Mapping[str, Any]) -> str:
    return render("evals/choice/report/page.html", manifest, **values(analysis))


def values(analysis: Analysis, gap_edges: Sequence[float] = ()) -> dict[str, Any]:
    """What the template reads."""
    primary, compares = rows(analysis), "differences" in analysis.tables
    return {
        "results": analysis.results,
        "words": words,
        "meanings": {name: each.meaning for name, each in ENDPOINTS.items()},
        "steadiness": STEADINESS,
        "findings": comparison.findings(analysis) if compares else [],
        "comparison": compares and (comparison.table(analysis), comparison.note(analysis)),
        "groups": list(_groups(analysis)),
        "wrong_items": analysis.tables.get("wrong_items", pl.DataFrame()).head(MAX_ROWS).to_dicts(),
        "gold_slots": analysis.tables.get("gold_slots", pl.DataFrame()).to_dicts(),
        "endpoints": words.endpoints(analysis.results),
        "headings": partial(headings, analysis.results),
        "cautions": words.cautions(analysis),
        "rows": primary,
        "stable": rows(analysis, "stable"),
        "position_free": rows(analysis, "position_free"),
        "charts": {
            "models": list(charts.models(analysis)),
            "gaps": list(charts.gaps(analysis.results, primary, gap_edges)),
            "orders": list(charts.accuracy_by_order(analysis)),
            "letters": list(charts.letters(analysis)),
            "turnover": list(charts.turnover(analysis)),
        },
    }


def _groups(analysis: Analysis) -> Iterator[terminal.Table]:
    """Each model's accuracy in each group, under a benchmark's last leading endpoint."""
    if "groups" not in analysis.tables:
        return
    places = analysis.tables["groups"].group_by("benchmark", "condition", maintain_order=True)
    for (benchmark, condition), found in places:
        place = {"benchmark": benchmark, "condition": condition}
        place["endpoint"] = list(words.endpoints(analysis.results, benchmark))[-1]
        found = found.filter(endpoint=place["endpoint"])
        models = found["model"].unique(maintain_order=True).to_list()
        shares = {
            (m, group): share for m, group, share in found["model", "group", "accuracy"].rows()
        }
        sizes = found.group_by("group").agg(pl.max("n")).sort(pl.col("group") != MEAN, "group")
        lines = [
            [group, count(n), *(percent(shares.get((model, group))) for model in models)]
            for group, n in sizes.rows()
        ]
        yield terminal.Table(comparison.where(analysis, place), ["Group", "n", *models], lines)
