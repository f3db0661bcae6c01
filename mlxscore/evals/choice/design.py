"""The design of a multiple-choice run: all that is settled before any scoring."""

from collections.abc import Iterable, Mapping
from typing import Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from mlxscore import plans
from mlxscore.evals.choice.endpoints import ENDPOINTS
from mlxscore.items import AnswerFormat, Continuation, Orders
from mlxscore.items.published import layouts
from mlxscore.items.shots import Draw
from mlxscore.items.templates import DEFAULT_OPTION, DEFAULT_PROMPT
from mlxscore.plans import Dtype, Location, ModelSpec, Section

ONLY_LANGUAGE = "*"  # in a condition: that of each benchmark that has just one


class Model(ModelSpec):
    adapter: Location | None = None  # a PEFT or mlx-lm LoRA adapter
    chat: bool | None = None  # in place of the design's
    system: str | None = None  # a chat's system message, or the first paragraph of a plain prompt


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
    # By language: the named benchmark whose layout its files have. Their text is not tidied, and
    # they are scored as lm-eval scores them.
    layouts: dict[str, str] = Field(default={})
    continuation: Continuation | None = None  # in place of the design's
    endpoints: tuple[str, ...] = ()  # all that apply, unless some are named
    shots: NonNegativeInt | None = None  # in place of the design's
    draw: Draw = "subject"  # of shots from `shots_from`
    turns: bool = False  # in a chat, shots are turns and the header is in the system message


class Template(Section):
    """A prompt with the fields `{passage}`, `{question}` and `{options}`, or any other column.

    The line with `{passage}` is left out for an item that has none, and the line with `{options}`
    for the `text` continuation. What follows the last field is the answer cue, and what precedes
    `{shots}` is a header that stands once.
    """

    prompt: str
    option: str = DEFAULT_OPTION  # `{options}` is one such line per slot
    labels: tuple[str, ...] = ()  # in place of A, B, C, ...
    # Marks the place in the question that each option fills. The rest of the question is scored.
    blank: str | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _labels_differ(self) -> Self:
        if len({label.strip() for label in self.labels} - {""}) < len(self.labels):
            raise ValueError("A label is empty or repeated. Give each slot its own.")
        return self


ENGLISH = Template(prompt=DEFAULT_PROMPT)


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
    models: Mapping[str, Model] = Field(min_length=1)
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
        """Those of any benchmark whose options are shown."""
        return self.orders if self.orders in map(self.orders_of, self.benchmarks) else "identity"

    def orders_of(self, benchmark: str) -> Orders:
        """A prompt that shows no options has one order."""
        return "identity" if self.continuation_of(benchmark) == "text" else self.orders

    def continuation_of(self, benchmark: str) -> Continuation:
        return self.benchmarks[benchmark].continuation or self.continuation

    def shots_of(self, benchmark: str) -> int:
        own = self.benchmarks[benchmark].shots
        return self.shots if own is None else own

    def is_sorted_by_truth(self, benchmark: str) -> bool:
        """Such options are shuffled before they are shown, but not to be scored as text."""
        named = self.benchmarks[benchmark].layouts.values()
        is_sorted = any(layouts()[name].sorted_by_truth for name in named)
        return is_sorted and self.continuation_of(benchmark) == "text"

    def chat_of(self, model: str) -> bool:
        own = self.models[model].chat
        return self.chat if own is None else own

    def conditions_of(self, benchmark: str) -> dict[str, Condition]:
        """The conditions whose languages the benchmark has."""
        sources = self.benchmarks[benchmark].sources
        only = {"language": next(iter(sources))} if len(sources) == 1 else {}
        conditions = {
            name: each.model_copy(update=only) if each.language == ONLY_LANGUAGE else each
            for name, each in self.conditions.items()
        }
        return {
            name: condition
            for name, condition in conditions.items()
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
                if rendering.language != ONLY_LANGUAGE:
                    require(f"conditions.{name}", "language", rendering.language, languages)
        for name, benchmark in self.benchmarks.items():
            if not self.conditions_of(name):
                raise ValueError(f"No condition uses benchmarks.{name}. Add one, or remove it.")
            for language in benchmark.shots_from:
                require(f"benchmarks.{name}.shots_from", "language", language, benchmark.sources)
            for language, layout in benchmark.layouts.items():
                require(f"benchmarks.{name}.layouts", "language", language, benchmark.sources)
                require(f"benchmarks.{name}.layouts", "layout", layout, layouts())
            for endpoint in benchmark.endpoints:
                require(f"benchmarks.{name}.endpoints", "endpoint", endpoint, ENDPOINTS)
        return self


def require(where: str, kind: str, name: str, known: Iterable[str]) -> None:
    if name not in known:
        raise ValueError(
            f"{where} names the {kind} {name!r}, which the design does not have. "
            f"Use one of: {', '.join(dict.fromkeys(known))}."
        )
