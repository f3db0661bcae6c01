"""Decisions and their rules in plain words."""

from collections.abc import Mapping, Sequence

from mlxscore.evals.choice.estimates import Estimate, Quantity
from mlxscore.studies.option_order.design import Design
from mlxscore.studies.option_order.rules import PLACEHOLDER, Bin, Comparison, Named, Rule

_FIGURES = {"value": "", "low": "'s lower bound", "high": "'s upper bound"}


def edge(rule: Rule, thresholds: Named) -> str:
    """Where the rule's label changes."""

    def condition(each: Comparison) -> str:
        amount = each.edge
        if amount != "chance":
            amount = f"{100 * each.edge_in(thresholds):g}{_unit(each.quantity)}"
        return f"{spaced(each.quantity)}{_FIGURES[each.figure]} {each.sign} {amount}"

    return "; else ".join(
        spaced(each.label)
        + " if " * bool(each.when)
        + " and ".join(map(condition, each.comparisons))
        for each in rule.labels
    )


def finding(design: Design, given: Bin, subject: Quantity) -> str:
    earlier = next((cell.model for cell in subject.cells if cell.model != subject.model), None)
    names = {"model": subject.model, "earlier": earlier, "condition": subject.condition}
    names |= design.condition_roles
    default = f"the {spaced(subject.name)} of {subject.model} is {spaced(given.label)}"
    return PLACEHOLDER.sub(lambda found: names.get(found[1]) or found[1], given.finding) or default


def correction(
    benchmark: str,
    findings: Mapping[str, str],
    estimates: Mapping[str, Mapping[str, Estimate]],
    rule_edge: str,
    within_noise: Sequence[str],
    weak_cells: Sequence[str],
) -> str:
    """The finding restated, with the marginalised endpoint primary. Mappings are by endpoint."""

    def amounts(endpoint: str) -> str:
        found = estimates[endpoint]
        return "; ".join(
            f"{spaced(name)} " * (len(found) > 1)
            + _amount(estimate, " points" if endpoint == "shift" else _unit(name))
            for name, estimate in found.items()
        )

    text = (
        f"On {benchmark}, marginalised over orders, {findings['marginalised']}: "
        f"{amounts('marginalised')}. As a sensitivity, under the identity order "
        f"{findings['identity']}: {amounts('identity')}. The rule: {rule_edge}. "
        f"The paired shift: {amounts('shift')}."
    )
    if within_noise:
        names = " and the ".join(map(spaced, within_noise))
        text += f" The {names} did not shift detectably, so noise could explain it."
    if weak_cells:
        text += f" Not detectably above chance when marginalised: {', '.join(weak_cells)}."
    return text


def spaced(name: str) -> str:
    return name.replace("_", " ")


def _unit(quantity: str) -> str:
    return "%" if quantity in ("accuracy", "assist_recovery") else " points"


def _amount(estimate: Estimate, unit: str) -> str:
    if estimate.value is None:
        return "undefined"
    amount = f"{100 * float(estimate.value):z.1f}{unit}"
    if estimate.low is None or estimate.high is None:
        return amount
    return f"{amount} [{100 * estimate.low:z.1f}, {100 * estimate.high:z.1f}]"
