"""`report.html`, for a study and for `mlxscore score`."""

from collections.abc import Mapping, Sequence
from typing import Any

from mlxscore.plans import Analysis
from mlxscore.report.option_order import charts, words
from mlxscore.report.option_order.rows import Row, rows
from mlxscore.report.page import render


def html(analysis: Analysis, manifest: Mapping[str, Any]) -> str:
    results, primary = analysis.results, rows(analysis)
    method = results["settings"]["intervals"]["method"]
    endpoints = words.endpoints(results)

    def headings(shown: Sequence[Row]) -> dict[str, str]:
        is_published = any("published" in row.estimates for row in shown)
        return ({"published": "Published"} if is_published else {}) | endpoints

    return render(
        "option_order.html",
        manifest,
        results=results,
        words=words,
        endpoints=endpoints,
        headings=headings,
        cautions=words.cautions(analysis),
        rows=primary,
        stable=rows(analysis, "stable"),
        position_free=rows(analysis, "position_free"),
        clustered=rows(analysis, intervals="cluster") if method != "cluster" else [],
        charts={
            "gaps": list(charts.gaps(results, primary)),
            "orders": list(charts.accuracy_by_order(analysis)),
            "letters": list(charts.letters(analysis)),
            "turnover": list(charts.turnover(analysis)),
        },
        assumed=[(each["key"], each["value"]) for each in results["assumptions"]],
    )
