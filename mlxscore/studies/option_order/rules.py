"""The part of a design that decisions rest on: thresholds, origins and published results."""

from fractions import Fraction
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from mlxscore.plans import Location, Section

# Stated in the study's proposal, published with the original results, or assumed by this design.
Origin = Literal["stated", "published", "assumed"]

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


class Threshold(Section):
    value: float = Field(ge=0, le=1)
    origin: Origin

    @property
    def exact(self) -> Fraction:
        """The decimal as written, so that 18 of 600 is on the edge 0.03 and not beside it."""
        return Fraction(str(self.value))


class Thresholds(Section):
    gap_moderate: Threshold = Threshold(value=0.05, origin="assumed")
    gap_large: Threshold = Threshold(value=0.10, origin="assumed")
    scaffold_sensitive: Threshold = Threshold(value=0.03, origin="stated")
    assist_mixed: Threshold = Threshold(value=0.30, origin="assumed")
    assist_dominant: Threshold = Threshold(value=0.70, origin="published")
    kill_criterion: Threshold = Threshold(value=0.01, origin="stated")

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
