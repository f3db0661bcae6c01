"""The design of a multiple-choice run: all that is settled before any scoring."""

from collections.abc import Iterable, Mapping
from typing import Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from mlxscore import plans
from mlxscore.items import AnswerFormat, Continuation, Orders
from mlxscore.plans import Dtype, Location, ModelSpec, Section


class Benchmark(Section):
    # By language: a file, a folder, a glob or `hf://datasets/OWNER/NAME@REVISION/PATH`.
    sources: dict[str, Location] = Field(min_length=1)
    shots_from: dict[str, Location] = Field(default={})  # by language; else from the source
    columns: dict[str, str] = Field(default={})  # a field, such as `question`, to its column
    answer_format: AnswerFormat | None = None
    sample: PositiveInt | None = None  # pairs drawn before any is dropped; None takes all
    limit: PositiveInt | None = None  # stop drawing once this many pairs are kept
    seed: int = 42
    exclusions: Location | None = None  # a JSON object from item id to reason
    audit: bool = True  # if false, the exclusions are a frozen list and nothing else is dropped
    expected_count: PositiveInt | None = None  # pairs left after dropping


class Template(Section):
    """A prompt with the fields `{passage}`, `{question}` and `{options}`.

    The line with `{passage}` is left out for an item that has none, and the line with `{options}`
    for the `text` continuation. What follows `{options}` is the answer cue.
    """

    prompt: str
    option: str = "{letter}. {option}"  # `{options}` is one such line per slot


ENGLISH = Template(prompt="Passage: {passage}\nQuestion: {question}\n{options}\nAnswer:")


class Rendering(Section):
    language: str  # a key of each benchmark's `sources`
    template: str  # a key of `templates`


class Condition(Rendering):
    # Shown first, without its answer cue and followed by a blank line. Its options rotate too.
    assist: Rendering | None = None

    @property
    def renderings(self) -> tuple[Rendering, ...]:
        return (self.assist, self) if self.assist else (self,)


class Design(plans.Design):
    study: str = "choice"
    models: Mapping[str, ModelSpec] = Field(min_length=1)
    dtype: Dtype = "float32"
    benchmarks: dict[str, Benchmark] = Field(min_length=1)
    templates: dict[str, Template] = Field(default={"en": ENGLISH})
    conditions: Mapping[str, Condition] = Field(min_length=1)
    orders: Orders = "cyclic"
    continuation: Continuation = "letter"
    chat: bool = False
    shots: NonNegativeInt = 0
    fillers: tuple[str, ...] = ()  # of the content-free prompts
    exclude: tuple[str, ...] = ()  # items to leave out: ID, or BENCHMARK:ID
    by: tuple[str, ...] = ()  # the items' columns to group by, in place of `subject`

    @property
    def scored_orders(self) -> Orders:
        """A prompt that shows no options has one order."""
        return "identity" if self.continuation == "text" else self.orders

    def conditions_of(self, benchmark: str) -> dict[str, Condition]:
        """The conditions whose languages the benchmark has."""
        sources = self.benchmarks[benchmark].sources
        return {
            name: condition
            for name, condition in self.conditions.items()
            if all(rendering.language in sources for rendering in condition.renderings)
        }

    def must_pair(self, benchmark: str) -> bool:
        return any(condition.assist for condition in self.conditions_of(benchmark).values())

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        languages = [name for each in self.benchmarks.values() for name in each.sources]
        for name, condition in self.conditions.items():
            for rendering in condition.renderings:
                require(f"conditions.{name}", "template", rendering.template, self.templates)
                require(f"conditions.{name}", "language", rendering.language, languages)
        for name, benchmark in self.benchmarks.items():
            if not self.conditions_of(name):
                raise ValueError(f"No condition uses benchmarks.{name}. Add one, or remove it.")
            for language in benchmark.shots_from:
                require(f"benchmarks.{name}.shots_from", "language", language, benchmark.sources)
        return self


def require(where: str, kind: str, name: str, known: Iterable[str]) -> None:
    if name not in known:
        raise ValueError(
            f"{where} names the {kind} {name!r}, which the design does not have. "
            f"Use one of: {', '.join(dict.fromkeys(known))}."
        )
