"""The verdict in the words that the terminal and the page share."""

from mlxscore.evals.choice.report import words as general
from mlxscore.evals.choice.report.words import Record
from mlxscore.report.formats import MISSING

RULES = {
    "floor": "Is the accuracy of a cell, one model in one condition, above chance?",
    "gap_sign": "Is the model more accurate in the source language than in the target?",
    "gap_size": "How large is that gap?",
    "narrowing": "Does continued pretraining change the gap?",
    "target_access": "Does continued pretraining change accuracy in the target language?",
    "erosion": "Does the gap narrow by a gain in the target language, or a loss in the source?",
    "transplant": "Does the transplanted vocabulary change the gap?",
    "scaffold": "Does accuracy change when the prompt's labels are in the other language?",
    "assist": "How much of the gap is recovered by showing the source item first?",
}
_OUTCOMES = {
    "unregistered": "This run was not registered before scoring, so it gives estimates and no "
    "verdict.",
    "incomplete": "There is no answer yet: {n} of {total} decisions lack scores that they need.",
    "not_reproduced": "The published results were not reproduced: rescored under the identity "
    "order, {n} of {total} decisions came out otherwise. Settle that before reading the rest.",
    "correction": "Yes: scoring under every option order changes {n} of {total} registered "
    "decisions, so the findings need a correction.",
    "insufficient_signal": "There is too little signal to tell: {n} of {total} decisions use a "
    "cell whose marginalised accuracy is not detectably above chance.",
    "holds": "No: all {total} registered decisions come out the same under every option order "
    "taken together as under the identity order.",
}


def answer(results: Record) -> str:
    if not results["decisions"]:
        return general.answer(results)
    outcome = results["outcome"]
    n, total = len(results["decisions_by_outcome"][outcome]), len(results["decisions"])
    sentence = _OUTCOMES[outcome].format(n=n, total=total)
    if outcome == "correction" and (weak := results["decisions_by_outcome"]["insufficient_signal"]):
        return f"{sentence} For another {len(weak)} there is too little signal to tell."
    return sentence


def kill_criterion(results: Record) -> str:
    shift, met = general.largest_shift(results), results["kill_criterion_met"]
    if met is None:
        return shift
    limit = 100 * results["settings"]["thresholds"]["kill_criterion"]["value"]
    return (
        f"The kill criterion, that no estimate shifts by more than {limit:g} "
        f"point{'' if limit == 1 else 's'}, is {'met' if met else 'not met'}. {shift}"
    )


def scope(results: Record) -> str:
    names = {key: ", ".join(values) for key, values in results["scope"].items()}
    left_out = names["rules_left_out"].replace("_", " ")
    return "Scope: {models} on {benchmarks}, in {conditions}.".format(**names) + (
        f" The design lacks the cells for these rules: {left_out}." if left_out else ""
    )


def label(name: str | None) -> str:
    return MISSING if name is None else name.replace("_", " ")


def decision_label(decision: Record, endpoint: str) -> str:
    """The size rule has no bin for a negative gap, and -20 points must not read as just small."""
    name, found = decision["labels"].get(endpoint), decision["estimates"].get(endpoint)
    return (
        "small (negative)" if name == "small" and found and found["estimate"] < 0 else label(name)
    )
