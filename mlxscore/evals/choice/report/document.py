"""`report.html`."""

from collections.abc import Mapping, Sequence
from typing import Any

from mlxscore.evals.choice.report import charts, words
from mlxscore.evals.choice.report.rows import headings, rows
from mlxscore.plans import Analysis
from mlxscore.report.page import render


def html(analysis: Analysis, manifest: Mapping[str, Any]) -> str:
    return render("evals/choice/report/page.html", manifest, **values(analysis))


def values(analysis: Analysis, gap_edges: Sequence[float] = ()) -> dict[str, Any]:
    """What the template reads."""
    primary = rows(analysis)
    return {
        "results": analysis.results,
        "words": words,
        "endpoints": words.endpoints(analysis.results),
        "headings": headings,
        "cautions": words.cautions(analysis),
        "rows": primary,
        "stable": rows(analysis, "stable"),
        "position_free": rows(analysis, "position_free"),
        "charts": {
            "gaps": list(charts.gaps(primary, gap_edges)),
            "orders": list(charts.accuracy_by_order(analysis)),
            "letters": list(charts.letters(analysis)),
            "turnover": list(charts.turnover(analysis)),
        },
    }
