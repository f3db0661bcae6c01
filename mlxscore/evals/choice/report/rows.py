"""The estimates regrouped for display: one row per quantity, with its endpoints side by side."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from mlxscore.evals.choice.endpoints import ENDPOINTS
from mlxscore.evals.choice.report.words import Record, endpoints, subject, value
from mlxscore.plans import Analysis

_QUANTITY = ("benchmark", "model", "quantity", "condition")


@dataclass(frozen=True)
class Row:
    benchmark: str
    model: str
    quantity: str
    condition: str
    estimates: dict[str, Record] = field(default_factory=dict)  # by endpoint
    checks: Record = field(default_factory=dict)  # a cell's diagnostics
    flagged: Collection[str] = ()  # the endpoints under which a constant letter would score as well

    @property
    def subject(self) -> str:
        return subject({"quantity": self.quantity, "condition": self.condition})

    @property
    def n(self) -> int:
        return max(int(found["n"]) for found in self.estimates.values())

    def show(self, endpoint: str) -> str:
        return "*" * (endpoint in self.flagged) + value(self.estimates.get(endpoint), self.quantity)


def rows(analysis: Analysis, subset: str = "all", intervals: str | None = None) -> list[Row]:
    """By the leading interval method, unless another is named."""
    results = analysis.results
    if "estimates" not in analysis.tables:
        return []
    method = analysis.tables["estimates"]["intervals"][0]
    grouped: dict[tuple[str, ...], dict[str, Record]] = {}
    chosen = analysis.tables["estimates"].filter(subset=subset, intervals=intervals or method)
    for record in chosen.to_dicts():
        grouped.setdefault(tuple(record[k] for k in _QUANTITY), {})[record["endpoint"]] = record
    checks = {_accuracy_key(cell): cell for cell in results["diagnostics"]}
    flagged: dict[tuple[str, ...], list[str]] = {}
    for cell in results["cells"] if subset == "all" and intervals is None else ():
        if cell["reaches_constant_letter"]:
            flagged.setdefault(_accuracy_key(cell), []).append(cell["endpoint"])
    return [
        Row(key[0], key[1], key[2], key[3], found, checks.get(key, {}), flagged.get(key, ()))
        for key, found in grouped.items()
        if found.keys() & ENDPOINTS.keys()
    ]


def headings(results: Record, shown: Sequence[Row]) -> dict[str, str]:
    """The leading endpoints of these rows, after any that a study adds."""
    added = {name for row in shown for name in row.estimates} - {*ENDPOINTS, "shift"}
    benchmarks = {row.benchmark for row in shown}
    own = endpoints(results, benchmarks.pop() if len(benchmarks) == 1 else None)
    return {name: name.capitalize() for name in sorted(added)} | own


def _accuracy_key(cell: Record) -> tuple[str, ...]:
    return cell["benchmark"], cell["model"], "accuracy", cell["condition"]
