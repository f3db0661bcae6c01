"""The study's design: a multiple-choice run with roles, thresholds and published results."""

from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from mlxscore import plans
from mlxscore.evals.choice import design as choice
from mlxscore.evals.choice.design import require
from mlxscore.plans import Location, ModelSpec, Section
from mlxscore.studies.thresholds import Origin, Threshold

Edge = Threshold[Annotated[float, Field(ge=0, le=1)]]
# The role of the model that a rule about a contrast is filed under.
_SUBJECTS = dict.fromkeys(("narrowing", "target_access", "erosion"), "continued")
_SUBJECTS["transplant"] = "transplanted"

LABELS = {
    "floor": ("floor", "above_floor"),
    "gap_sign": ("positive", "reversed", "not_detected"),
    "gap_size": ("small", "moderate", "large"),
    "narrowing": ("narrows", "widens", "no_detected_change"),
    "target_access": ("gain", "loss", "no_detected_gain"),
    "erosion": ("no_narrowing", "mixed", "access", "erosion", "unattributed"),
    "transplant": ("narrower", "wider", "no_detected_change"),
    "scaffold": ("format_neutral", "format_sensitive"),
    "assist": ("undefined", "comprehension_dominant", "mixed", "not_comprehension"),
}


class Model(ModelSpec):
    role: Literal["base", "continued", "transplanted"] | None = None  # its place in the contrasts


class Condition(choice.Condition):
    role: Literal["source", "target", "source_swapped", "target_swapped", "assisted"] | None = None


class Intervals(plans.Intervals):
    method: Literal["cluster", "published"] = "cluster"
    # False takes percentile bootstraps for differences, which are too narrow on few clusters.
    corrected: bool = True
    pair_draws: int = Field(default=2_000, ge=1_000, le=100_000)  # for the published method


class Thresholds(Section):
    gap_moderate: Edge = Edge(value=0.05, origin="assumed")
    gap_large: Edge = Edge(value=0.10, origin="assumed")
    scaffold_sensitive: Edge = Edge(value=0.03, origin="stated")
    assist_mixed: Edge = Edge(value=0.30, origin="assumed")
    assist_dominant: Edge = Edge(value=0.70, origin="published")
    kill_criterion: Edge = Edge(value=0.01, origin="stated")

    @model_validator(mode="after")
    def _edges_ascend(self) -> Self:
        for lower, upper in (("gap_moderate", "gap_large"), ("assist_mixed", "assist_dominant")):
            if getattr(self, lower).value > getattr(self, upper).value:
                raise ValueError(f"{lower} is above {upper}. Swap or correct them.")
        return self


class Rules(Section):
    """Where the form of each rule comes from."""

    floor: Origin = "assumed"
    gap_sign: Origin = "assumed"
    gap_size: Origin = "assumed"
    narrowing: Origin = "assumed"
    target_access: Origin = "assumed"
    erosion: Origin = "assumed"
    transplant: Origin = "assumed"
    scaffold: Origin = "published"
    assist: Origin = "assumed"
    intervals: Origin = "assumed"
    prompts: Origin = "assumed"


class Figure(Section):
    benchmark: str
    model: str  # for a contrast, the later model of the two


class Counts(Figure):
    """Pairs answered rightly under the identity order."""

    n: PositiveInt
    source: NonNegativeInt
    target: NonNegativeInt
    source_only: NonNegativeInt
    target_only: NonNegativeInt

    @model_validator(mode="after")
    def _add_up(self) -> Self:
        both = self.source - self.source_only
        if (
            both < 0
            or both != self.target - self.target_only
            or self.source + self.target_only > self.n
        ):
            raise ValueError(
                "These counts do not add up: source - source_only must equal target - target_only, "
                "and source + target_only cannot exceed n."
            )
        return self


class Recovery(Figure):
    """`gain / gap`, both counted in pairs."""

    n: PositiveInt
    gain: int
    gap: PositiveInt


class Label(Figure):
    rule: str
    condition: str | None = None  # for the floor rule, which is about one cell
    label: str

    @model_validator(mode="after")
    def _is_a_label(self) -> Self:
        if self.rule not in LABELS:
            raise ValueError(f"There is no rule {self.rule!r}. Use one of: {', '.join(LABELS)}.")
        if self.label not in LABELS[self.rule]:
            raise ValueError(
                f"{self.rule} has no label {self.label!r}. "
                f"Use one of: {', '.join(LABELS[self.rule])}."
            )
        return self


class Published(Section):
    """Identity-order results that the rescored identity order has to reproduce."""

    counts: tuple[Counts, ...] = ()
    recoveries: tuple[Recovery, ...] = ()
    labels: tuple[Label, ...] = ()
    scores: tuple[Location, ...] = ()  # files of score rows
    tags: dict[str, str] = Field(default={})  # a row's `tag` to its model, where the names differ


class Design(choice.Design):
    study: Literal["option-order"] = "option-order"
    caveat: str = ""  # shown with the results
    models: Mapping[str, Model] = Field(min_length=1)
    conditions: Mapping[str, Condition] = Field(min_length=1)
    fillers: tuple[str, ...] = ("N/A", "", "[MASK]")
    intervals: Intervals = Intervals()
    thresholds: Thresholds = Thresholds()
    rules: Rules = Rules()
    published: Published = Published()

    @property
    def model_roles(self) -> dict[str, str]:
        return {model.role: name for name, model in self.models.items() if model.role}

    @property
    def condition_roles(self) -> dict[str, str]:
        return {each.role: name for name, each in self.conditions.items() if each.role}

    @property
    def decides(self) -> bool:
        """Decisions are about roles, so a design without any gives estimates alone."""
        return bool(self.condition_roles)

    def must_pair(self, benchmark: str) -> bool:
        return self.decides or super().must_pair(benchmark)

    @model_validator(mode="after")
    def _published_names_exist(self) -> Self:
        for model in self.published.tags.values():
            require("published.tags", "model", model, self.models)
        for figure in (*self.published.counts, *self.published.recoveries, *self.published.labels):
            require("published", "model", figure.model, self.models)
            require("published", "benchmark", figure.benchmark, self.benchmarks)
        for given in self.published.labels:
            if given.rule == "floor":
                where, cells = "A published floor label", self.condition_roles.values()
                require(where, "condition", given.condition or "", cells)
            if (role := _SUBJECTS.get(given.rule)) and self.model_roles.get(role) != given.model:
                raise ValueError(
                    f"A published {given.rule} label names the model {given.model!r}. "
                    f"Name the model whose role is {role!r}."
                )
        return self

    @model_validator(mode="after")
    def _roles_are_usable(self) -> Self:
        for table, entries in (("models", self.models), ("conditions", self.conditions)):
            for role, count in Counter(entry.role for entry in entries.values()).items():
                if role and count > 1:
                    raise ValueError(f"{count} {table} have the role {role!r}. Give it to one.")
        if self.decides and self.scored_orders == "identity":
            raise ValueError(
                "Decisions compare the identity order with the mean over orders, and this design "
                'scores one order. Set orders = "cyclic" with a continuation that shows the '
                "options, or remove the conditions' roles."
            )
        for name in self.condition_roles.values():
            for benchmark in self.benchmarks:
                if name not in self.conditions_of(benchmark):
                    raise ValueError(
                        f"benchmarks.{benchmark}.sources lacks a language of conditions.{name}, "
                        "which has a role. Add the source, or remove the role."
                    )
        return self
