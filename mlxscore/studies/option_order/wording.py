"""Decisions and their rules in plain words."""

from mlxscore.evals.choice.estimates import Estimate, Key, Quantity
from mlxscore.studies.option_order.decisions import Decision, Estimated
from mlxscore.studies.option_order.design import Design
from mlxscore.studies.option_order.rules import UNDETERMINED

_GAP = "the {source} − {target} gap of {model}"
_CHANGE = "continued pretraining ({earlier} to {model})"
_TRANSPLANT = "the transplant ({earlier} to {model})"
_ASSIST = "showing {model} the {source} item first"
_FINDINGS = {
    "floor": {
        "floor": "{model} is not detectably above chance in {condition}",
        "above_floor": "{model} is above chance in {condition}",
    },
    "gap_sign": {
        "positive": "{model} is more accurate in {source} than in {target}",
        "reversed": "{model} is more accurate in {target} than in {source}",
        "not_detected": "{model} shows no detectable gap between {source} and {target}",
    },
    "gap_size": {
        "small": f"{_GAP} is small or negative",
        "moderate": f"{_GAP} is moderate",
        "large": f"{_GAP} is large",
    },
    "narrowing": {
        "narrows": f"{_CHANGE} narrows the gap",
        "widens": f"{_CHANGE} widens the gap",
        "no_detected_change": f"{_CHANGE} does not detectably change the gap",
    },
    "target_access": {
        "gain": f"{_CHANGE} raises accuracy in {{target}}",
        "loss": f"{_CHANGE} lowers accuracy in {{target}}",
        "no_detected_gain": f"{_CHANGE} brings no detectable gain in {{target}}",
    },
    "erosion": {
        "no_narrowing": f"{_CHANGE} leaves no narrowing to explain",
        "mixed": f"{_CHANGE} narrows the gap by a gain in {{target}} and a loss in {{source}}",
        "access": f"{_CHANGE} narrows the gap by a gain in {{target}}",
        "erosion": f"{_CHANGE} narrows the gap by a loss in {{source}}",
        "unattributed": f"{_CHANGE} narrows the gap with no detectable gain or loss behind it",
    },
    "transplant": {
        "narrower": f"{_TRANSPLANT} narrows the gap",
        "wider": f"{_TRANSPLANT} widens the gap",
        "no_detected_change": f"{_TRANSPLANT} does not detectably change the gap",
    },
    "scaffold": {
        "format_neutral": "{model} is neutral to the language of the scaffold",
        "format_sensitive": "{model} is sensitive to the language of the scaffold",
    },
    "assist": {
        "undefined": "{model} has no detectable gap for the assist to recover",
        "comprehension_dominant": f"{_ASSIST} recovers most of its gap",
        "mixed": f"{_ASSIST} recovers part of its gap",
        "not_comprehension": f"{_ASSIST} recovers little of its gap",
    },
}


def edge(design: Design, rule: str) -> str:
    """Where the rule's label changes."""
    points = {name: f"{100 * threshold.value:g}" for name, threshold in design.thresholds}
    return {
        "floor": "the interval must lie above chance",
        "gap_size": "moderate from +{gap_moderate} points, large from +{gap_large}",
        "erosion": "the gap's change, then each language's, must have an interval that excludes 0",
        "scaffold": "sensitive from a change of {scaffold_sensitive} points",
        "assist": "given a gap, mixed above {assist_mixed}% recovered, "
        "comprehension dominant from {assist_dominant}%",
    }.get(rule, "the interval must exclude 0").format(**points)


def finding(design: Design, decision: Decision, endpoint: str) -> str:
    label, subject = decision.labels[endpoint], decision.reads[0]
    if label == UNDETERMINED:
        return "there are too few clusters for an interval"
    earlier = next((cell.model for cell in subject.cells if cell.model != subject.model), None)
    return _FINDINGS[decision.rule][label].format(
        model=subject.model, earlier=earlier, condition=subject.condition, **design.condition_roles
    )


def correction(design: Design, estimated: Estimated, decision: Decision) -> str:
    """The finding restated, with the marginalised endpoint primary."""

    def stated(endpoint: str) -> str:
        reads = decision.reads
        values = [
            (f"{quantity.name.replace('_', ' ')} " if len(reads) > 1 else "")
            + _amount(quantity, estimated.estimates[Key(quantity, endpoint)])
            for quantity in reads
        ]
        return f"{finding(design, decision, endpoint)}: {'; '.join(values)}"

    return (
        f"On {decision.benchmark}, marginalised over orders, {stated('marginalised')}. "
        f"As a sensitivity, under the identity order {stated('identity')}. "
        f"The edge: {edge(design, decision.rule)}."
    )


def _amount(quantity: Quantity, estimate: Estimate) -> str:
    if estimate.value is None:
        return "undefined"
    unit = "%" if quantity.name in ("accuracy", "assist_recovery") else " points"
    amount = f"{100 * float(estimate.value):.1f}{unit}"
    if estimate.low is None or estimate.high is None:
        return amount
    return f"{amount} [{100 * estimate.low:.1f}, {100 * estimate.high:.1f}]"
