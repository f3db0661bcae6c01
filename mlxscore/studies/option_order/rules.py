"""A rule is data: an ordered list of labels, each with conditions. The first match wins."""

import operator
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self, get_args

from pydantic import Field, model_validator

from mlxscore.evals.choice.estimates import Estimate
from mlxscore.plans import Section
from mlxscore.studies.thresholds import Origin

UNDETERMINED = "undetermined"  # the rule needs a figure, such as an interval, and there is none

ModelRole = Literal["base", "continued", "transplanted"]
# A contrast's name, and the roles of the later and the earlier model.
CONTRASTS = {"pretraining": ("continued", "base"), "transplant": ("transplanted", "continued")}
QuantityName = Literal[
    "accuracy", "gap", "scaffold_change", "assist_gain", "assist_recovery",
    "pretraining_gap", "pretraining_source", "pretraining_target",
    "transplant_gap", "transplant_source", "transplant_target",
]  # fmt: skip
PLACEHOLDER = re.compile(r"\{(.*?)\}")
_PLACEHOLDERS = ("model", "earlier", "condition", "source", "target")
_SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_COMPARISON = re.compile(r"(\w+)(?:\.(low|high))?\s*([<>]=?)\s*([-+]?\d*\.?\d+|[a-z_]+)")

Named = Mapping[str, float]  # the edges that have names: the design's thresholds, and `chance`


class Comparison(NamedTuple):
    """One condition, such as `gap.low > 0`."""

    quantity: str
    figure: str  # of its estimate: "value", "low" or "high"
    sign: str
    edge: str  # a number, or the name of one

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := _COMPARISON.fullmatch(text.strip())):
            raise ValueError(
                f"{text.strip()!r} is no condition. Write a quantity, or its .low or .high, then "
                '<, <=, > or >=, then an edge, as in "gap.low > 0 and gap < 0.05". For "or", '
                "list the label twice."
            )
        return cls(found[1], found[2] or "value", found[3], found[4])

    def edge_in(self, named: Named) -> float:
        return named[self.edge] if self.edge.isidentifier() else float(self.edge)

    def holds_at(self, figure: float, named: Named) -> bool:
        return bool(_SIGNS[self.sign](figure, self.edge_in(named)))

    def holds(self, estimates: Mapping[str, Estimate], named: Named) -> bool | None:
        """None if the figure is missing. A count is rounded once, so 18 of 600 is on 0.03."""
        figure = getattr(estimates.get(self.quantity), self.figure, None)
        return None if figure is None else self.holds_at(float(figure), named)


class Bin(Section):
    label: str = Field(min_length=1)
    when: str = ""  # conditions joined by "and"; with none, it takes every case that is left
    finding: str = ""  # what the report says of a model with this label

    @property
    def comparisons(self) -> list[Comparison]:
        return [Comparison.parse(part) for part in re.split(r"\band\b", self.when) if self.when]

    @model_validator(mode="after")
    def _is_readable(self) -> Self:
        for each in self.comparisons:
            _require_among(each.quantity, get_args(QuantityName), "quantity")
            is_bounded = each.quantity != "assist_recovery" and not each.edge.isidentifier()
            if is_bounded and abs(float(each.edge)) > 1:
                raise ValueError(f"{each.edge} is out of range. Write a fraction: a point is 0.01.")
        for name in PLACEHOLDER.findall(self.finding):
            _require_among(name, _PLACEHOLDERS, "placeholder")
        return self


class Rule(Section):
    """Without `labels`, it amends the shipped rule of its name."""

    origin: Origin | None = None
    question: str = ""
    about: QuantityName | None = (
        None  # the quantity shown with its label; by default the first named
    )
    labels: tuple[Bin, ...] = Field(default=(), max_length=30)
    used: bool = True
    roles: tuple[ModelRole, ...] = ()  # of the models that it is applied to; by default all
    benchmarks: tuple[str, ...] = ()  # likewise
    needs_signal: bool = True  # it cannot hold on a cell that is at chance level

    @model_validator(mode="before")
    @classmethod
    def _from_origin(cls, given: Any) -> Any:
        return {"origin": given} if isinstance(given, str) else given

    @property
    def comparisons(self) -> list[Comparison]:
        return [comparison for each in self.labels for comparison in each.comparisons]

    @property
    def reads(self) -> list[str]:
        """Its quantities, the one that it is about first."""
        names = [self.about, *(each.quantity for each in self.comparisons)]
        return [name for name in dict.fromkeys(names) if name]

    def apply(self, estimates: Mapping[str, Estimate], named: Named) -> Bin:
        for each in self.labels:
            met = [comparison.holds(estimates, named) for comparison in each.comparisons]
            if all(met):
                return each
            if False not in met:
                break
        return Bin(label=UNDETERMINED, finding="an interval or estimate that is needed is missing")


def _require_among(name: str, known: tuple[str, ...], kind: str) -> None:
    if name not in known:
        raise ValueError(f"There is no {kind} {name!r}. Use one of: {', '.join(known)}.")
