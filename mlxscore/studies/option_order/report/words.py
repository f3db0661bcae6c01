"""The verdict in the words that the terminal and the page share."""

from mlxscore.evals.choice.report import words as general
from mlxscore.evals.choice.report.words import Record
from mlxscore.report.formats import MISSING
from mlxscore.studies.option_order.wording import spaced

_OUTCOMES = {
    "unregistered": "This run was not registered before scoring, so it gives estimates and no "
    "verdict.",
    "incomplete": "There is no answer yet: {n} of {total} decisions lack scores that they need.",
    "not_reproduced": "The published results were not reproduced: rescored under the identity "
    "order, {n} of {total} decisions came out otherwise. Settle that before reading the rest.",
    "correction": "Scoring under every option order changes {n} of {total} registered "
    "decisions, so the findings need a correction.",
    "insufficient_signal": "There is too little signal to tell: {n} of {total} decisions use a "
    "cell whose marginalised accuracy is not detectably above chance, or lack an interval.",
    "holds": "All {total} registered decisions come out the same under every option order "
    "taken together as under the identity order.",
}


def answer(results: Record) -> str:
    if not results["decisions"]:
        return general.answer(results)
    outcome = results["outcome"]
    n, total = len(results["decisions_by_outcome"][outcome]), len(results["decisions"])
    sentence = _OUTCOMES[outcome].format(n=n, total=total)
    if outcome != "correction":
        return sentence
    if noise := sum(each["within_noise"] for each in results["corrections"]):
        sentence += f" Noise could explain {f'{noise} of them' if n > 1 else 'it'}."
    if weak := results["decisions_by_outcome"]["insufficient_signal"]:
        sentence += f" For another {len(weak)} there is too little signal to tell."
    return sentence


def kill_criterion(results: Record) -> str:
    shift, met = general.largest_shift(results), results["kill_criterion_met"]
    if met is None:
        return shift
    limit = 100 * results["settings"]["thresholds"]["kill_criterion"]["value"]
    verdict = "met" if met else "not met"
    if met and results["corrections"]:
        verdict += ", yet a correction stands, since even a small shift moves a label near its edge"
    return (
        f"The kill criterion, that no estimate shifts by more than {limit:g} "
        f"point{'' if limit == 1 else 's'}, is {verdict}. {shift}"
    )


def turnover(results: Record) -> list[str]:
    """Of the forward-discordant sets that are not counted against our identity order."""
    return [
        f"Forward-discordant pairs of {each['model']} on {each['benchmark']}, against the "
        f"{each['baseline']}: "
        + ", ".join(f"{len(each[change])} {change}" for change in ("kept", "entering", "leaving"))
        + (f"; {each['unscored']} more are not scored here." if each["unscored"] else ".")
        for each in results["discordant"]
        if each["direction"] == "forward" and each["baseline"] != "identity"
    ]


def scope(results: Record) -> str:
    names = {key: ", ".join(values) for key, values in results["scope"].items()}
    left_out = spaced(names["rules_left_out"])
    return "Scope: {models} on {benchmarks}, in {conditions}.".format(**names) + (
        f" The design lacks the cells for these rules: {left_out}." if left_out else ""
    )


def label(name: str | None) -> str:
    return MISSING if name is None else spaced(name)


def decision_label(decision: Record, endpoint: str) -> str:
    """A gap of -20 points must not read as just small."""
    name, found = decision["labels"].get(endpoint), decision["estimates"].get(endpoint)
    is_negative = name and found and decision["quantity"] == "gap" and found["estimate"] < 0
    return f"{label(name)} (negative)" if is_negative else label(name)
