"""What is estimated on a benchmark, each written as signed sums of cells' accuracies."""

from dataclasses import dataclass
from typing import NamedTuple

from mlxscore.studies.option_order.design import Design

# A contrast's name, and the roles of the later and the earlier model.
CONTRASTS = {"pretraining": ("continued", "base"), "transplant": ("transplanted", "continued")}


class Cell(NamedTuple):
    model: str
    condition: str


class Term(NamedTuple):
    """The accuracies of `plus`, less those of `minus`."""

    plus: tuple[Cell, ...]
    minus: tuple[Cell, ...] = ()

    def less(self, other: "Term") -> "Term":
        return Term(self.plus + other.minus, self.minus + other.plus)


@dataclass(frozen=True)
class Quantity:
    name: str
    model: str  # for a contrast, the later model of the two
    condition: str  # or a difference, such as "en - pl"
    # One term, but for the scaffold change (the larger in size of two) and the recovery (a ratio).
    terms: tuple[Term, ...]

    @property
    def cells(self) -> list[Cell]:
        return list(dict.fromkeys(cell for term in self.terms for cell in term.plus + term.minus))


def accuracy(model: str, condition: str) -> Quantity:
    return Quantity("accuracy", model, condition, (Term((Cell(model, condition),)),))


def quantities(design: Design, benchmark: str) -> list[Quantity]:
    """All that the design's models and conditions allow."""
    conditions = list(design.conditions_of(benchmark))
    found = [accuracy(model, condition) for model in design.models for condition in conditions]
    if not design.decides:
        first, *others = conditions
        return found + [_change("gap", m, first, other) for m in design.models for other in others]
    for model in design.models:
        found += _within_model(model, design.condition_roles)
    models = design.model_roles
    for name, (later, earlier) in CONTRASTS.items():
        if later in models and earlier in models:
            found += _contrasts(name, models[later], models[earlier], design.condition_roles)
    return found


def _change(name: str, model: str, condition: str, other: str) -> Quantity:
    term = Term((Cell(model, condition),), (Cell(model, other),))
    return Quantity(name, model, f"{condition} - {other}", (term,))


def _within_model(model: str, roles: dict[str, str]) -> list[Quantity]:
    if not {"source", "target"} <= roles.keys():
        return []
    gap = _change("gap", model, roles["source"], roles["target"])
    found = [gap]
    if {"source_swapped", "target_swapped"} <= roles.keys():
        source, target = (
            _change("swap", model, roles[f"{side}_swapped"], roles[side])
            for side in ("source", "target")
        )
        both = f"{source.condition}, {target.condition}"
        found.append(Quantity("scaffold_change", model, both, source.terms + target.terms))
    if "assisted" in roles:
        gain = _change("assist_gain", model, roles["assisted"], roles["target"])
        found += [gain, Quantity("assist_recovery", model, gain.condition, gain.terms + gap.terms)]
    return found


def _contrasts(name: str, later: str, earlier: str, roles: dict[str, str]) -> list[Quantity]:
    changes = {
        side: Term((Cell(later, roles[side]),), (Cell(earlier, roles[side]),))
        for side in ("source", "target")
        if side in roles
    }
    found = [Quantity(f"{name}_{side}", later, roles[side], (t,)) for side, t in changes.items()]
    if len(changes) == 2:
        gap = changes["source"].less(changes["target"])
        both = f"{roles['source']} - {roles['target']}"
        found.insert(0, Quantity(f"{name}_gap", later, both, (gap,)))
    return found
