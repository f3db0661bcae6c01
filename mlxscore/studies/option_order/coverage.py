"""Whether a rule gives every case a label, and every label a case."""

from collections.abc import Sequence
from itertools import pairwise

from mlxscore.studies.option_order.rules import Bin, Comparison, Named, Rule

# The values that a (quantity, figure) may still take: the edges, and one between each two.
Cases = dict[tuple[str, str], list[float]]

_CHANCES = (1 / 26, 1 / 2)  # the items decide it, so a rule has to work at both extremes
_NEVER_NEGATIVE = ("accuracy", "scaffold_change")


def coverage_fault(rule: Rule, thresholds: Named) -> str | None:
    settings = [{**thresholds, "chance": chance} for chance in _CHANCES]
    for named in settings:
        if case := _unlabelled(rule.labels, _cases(rule, (), named), named):
            figures = ", ".join(
                f"{quantity}.{figure}".removesuffix(".value")
                + f" = {(max if figure == 'high' else min)(values):g}"
                for (quantity, figure), values in case.items()
            )
            return f"gives no label where {figures}. Add one, or end with a label without `when`."
    for place, each in enumerate(rule.labels):
        earlier = rule.labels[:place]
        if not any(_unlabelled(earlier, _cases(rule, each.comparisons, n), n) for n in settings):
            return f"can never give {each.label!r}. The first match wins: check edges and order."
    return None


def _cases(rule: Rule, required: Sequence[Comparison], named: Named) -> Cases:
    edges = sorted({0, *(each.edge_in(named) for each in rule.comparisons)})
    values = [edges[0] - 0.01, *edges, edges[-1] + 0.01, *((a + b) / 2 for a, b in pairwise(edges))]
    cases = {
        each[:2]: [v for v in values if v >= 0 or each.quantity not in _NEVER_NEGATIVE]
        for each in rule.comparisons
    }
    for each in required:
        cases = _where(cases, each, True, named)
    return cases


def _unlabelled(labels: Sequence[Bin], cases: Cases, named: Named) -> Cases | None:
    """Some of the cases that none of the labels takes."""
    if any(not each.when for each in labels) or not _are_possible(cases):
        return None
    if not labels:
        return cases
    for each in labels[0].comparisons:
        if found := _unlabelled(labels[1:], _where(cases, each, False, named), named):
            return found
        cases = _where(cases, each, True, named)
    return None


def _where(cases: Cases, comparison: Comparison, holds: bool, named: Named) -> Cases:
    key = comparison[:2]
    return cases | {key: [v for v in cases[key] if comparison.holds_at(v, named) == holds]}


def _are_possible(cases: Cases) -> bool:
    return all(cases.values()) and all(
        min(values) <= max(cases.get((quantity, "high"), values))
        for (quantity, figure), values in cases.items()
        if figure == "low"
    )
