"""What the study estimates on a benchmark, by the roles of its models and conditions."""

from dataclasses import dataclass, field

from mlxscore.evals.choice.estimates import Quantity, accuracies, accuracy, gaps
from mlxscore.studies.option_order.design import Design
from mlxscore.studies.option_order.rules import CONTRASTS


@dataclass(frozen=True)
class Compound(Quantity):
    """No sum of accuracies: the scaffold change is the larger of two, and the recovery a ratio."""

    parts: tuple[Quantity, Quantity] = field(kw_only=True)


def quantities(design: Design, benchmark: str) -> list[Quantity]:
    """All that the design's models and conditions allow."""
    found = accuracies(design, benchmark)
    if not design.decides:
        return found + gaps(design, benchmark)
    for model in design.models:
        found += _within_model(model, design.condition_roles)
    models = design.model_roles
    for name, (later, earlier) in CONTRASTS.items():
        if later in models and earlier in models:
            found += _contrasts(name, models[later], models[earlier], design.condition_roles)
    return found


def _within_model(model: str, roles: dict[str, str]) -> list[Quantity]:
    def change(name: str, role: str, other: str) -> Quantity:
        return accuracy(model, roles[role]).less(accuracy(model, roles[other]), name)

    def compound(name: str, condition: str, a: Quantity, b: Quantity) -> Compound:
        return Compound(name, model, condition, (*a.cells, *b.cells), parts=(a, b))

    if not {"source", "target"} <= roles.keys():
        return []
    found = [gap := change("gap", "source", "target")]
    if {"source_swapped", "target_swapped"} <= roles.keys():
        swaps = [change("swap", f"{side}_swapped", side) for side in ("source", "target")]
        found.append(compound("scaffold_change", ", ".join(s.condition for s in swaps), *swaps))
    if "assisted" in roles:
        gain = change("assist_gain", "assisted", "target")
        found += [gain, compound("assist_recovery", gain.condition, gain, gap)]
    return found


def _contrasts(name: str, later: str, earlier: str, roles: dict[str, str]) -> list[Quantity]:
    changes = [
        accuracy(later, roles[side]).less(accuracy(earlier, roles[side]), f"{name}_{side}")
        for side in ("source", "target")
        if side in roles
    ]
    return [changes[0].less(changes[1], f"{name}_gap"), *changes] if len(changes) == 2 else changes
