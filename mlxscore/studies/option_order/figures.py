"""The design's `[published]` table: what the original study found under the identity order."""

from typing import Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from mlxscore.plans import Location, Section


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
    condition: str | None = None  # for a rule about one cell's accuracy
    label: str


class Discordant(Figure):
    """Files with the ids of the pairs that were patched."""

    forward: Location
    reverse: Location | None = None


class Published(Section):
    """Identity-order results that the rescored identity order has to reproduce."""

    counts: tuple[Counts, ...] = ()
    recoveries: tuple[Recovery, ...] = ()
    labels: tuple[Label, ...] = ()
    discordant: tuple[Discordant, ...] = ()
    scores: tuple[Location, ...] = ()  # files of score rows
    tags: dict[str, str] = Field(default={})  # a row's `tag` to its model, where the names differ
