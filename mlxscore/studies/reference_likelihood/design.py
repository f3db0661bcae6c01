"""The design of a reference-likelihood study: all that is settled before any score is read."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from mlxscore import plans
from mlxscore.plans import Dtype, Intervals, Location, ModelSpec, Section
from mlxscore.studies.thresholds import Threshold

HALVES = ("a", "b")

Share = Annotated[float, Field(gt=0, le=1)]
RunCount = Annotated[int, Field(ge=2)]


class Thresholds(Section):
    exact_match_sesoi: Threshold[Share] = Threshold[Share](value=0.01, origin="stated")
    planted_fraction: Threshold[Share] = Threshold[Share](value=0.5, origin="stated")
    max_examples_lost: Threshold[Share] = Threshold[Share](value=0.01, origin="published")
    min_runs: Threshold[RunCount] = Threshold[RunCount](value=10, origin="published")
    max_runs: Threshold[RunCount] = Threshold[RunCount](value=40, origin="published")
    hypotheses: Threshold[PositiveInt] = Threshold[PositiveInt](value=1, origin="assumed")

    @model_validator(mode="after")
    def _limits_ascend(self) -> Self:
        if self.min_runs.value > self.max_runs.value:
            raise ValueError("min_runs is above max_runs. Swap or correct them.")
        return self


class Half(Section):
    examples: Location  # held out from its adapters' training
    adapters: dict[NonNegativeInt, Location]  # trained on this half, by training seed


class Run(Section):
    """One split of an organization's projects, given as two halves to score or as a result file."""

    name: str
    organization: str
    window: Literal["development", "test"] = "development"
    pilot: bool = False
    # The share of examples with a planted convention. A result file records its own.
    planted: float | None = Field(default=None, ge=0, le=1)
    results: Location | None = None
    exact_matches: Location | None = None  # a result file, in place of generating for `a` and `b`
    a: Half | None = None
    b: Half | None = None

    @property
    def halves(self) -> dict[str, Half]:
        return {name: half for name, half in zip(HALVES, (self.a, self.b), strict=True) if half}

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if len(self.halves) != (0 if self.results else 2) or (self.results and self.exact_matches):
            raise ValueError(
                f"Give run {self.name!r} either `results`, or both `a` and `b`. With those, "
                "`exact_matches` may name a result file to take only the exact matches from."
            )
        if self.pilot and (self.planted or self.window == "test"):
            raise ValueError(
                f"Run {self.name!r} cannot be a pilot: pilots are unplanted development runs. "
                "Remove `pilot`."
            )
        if self.a and self.b:
            a, b = sorted(self.a.adapters), sorted(self.b.adapters)
            if a != b or len(a) % 2 == 0:
                raise ValueError(
                    f"Run {self.name!r} has seeds {a} for half a and {b} for half b. Give both "
                    "the same seeds, and an odd number of them, so that one is the median."
                )
        return self


class Design(plans.Design):
    study: Literal["reference-likelihood"] = "reference-likelihood"
    model: ModelSpec | None = None  # result files need none
    dtype: Dtype = "float32"
    chat: bool = True
    end_of_turn: bool = True
    generate_tokens: PositiveInt = 256
    # How many H1 reads in a design without test runs. With "all", K only sizes the test.
    development_runs: Literal["first_k", "all"] = "first_k"
    columns: dict[str, str] = Field(default={})  # a field, such as `prompt`, to its column
    runs: tuple[Run, ...] = Field(min_length=1)  # in registered order
    intervals: Intervals = Intervals()  # a result file's own `bootstrap_seed` seeds its gate
    thresholds: Thresholds = Thresholds()

    @property
    def organizations(self) -> list[str]:
        return list(dict.fromkeys(run.organization for run in self.runs))

    @property
    def window(self) -> str:
        """The window that H1 is read on."""
        return "test" if any(run.window == "test" for run in self.runs) else "development"

    @model_validator(mode="after")
    def _runs_are_usable(self) -> Self:
        name, count = Counter(run.name for run in self.runs).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} runs are named {name!r}. Give each its own name.")
        if self.model is None and any(run.halves for run in self.runs):
            raise ValueError("There are adapters to score, but no base model. Add [model].")
        return self
