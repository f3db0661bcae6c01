"""The design of an option-order study: all that is settled before any scoring."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from mlxscore import plans
from mlxscore.items import AnswerFormat, Continuation, Orders
from mlxscore.plans import Dtype, Location, ModelSpec, Section
from mlxscore.studies.option_order.rules import Published, Rules, Thresholds

ModelRole = Literal["base", "continued", "transplanted"]
ConditionRole = Literal["source", "target", "source_swapped", "target_swapped", "assisted"]

# The role of the model that a rule about a contrast is filed under.
_SUBJECTS = {
    "narrowing": "continued",
    "target_access": "continued",
    "erosion": "continued",
    "transplant": "transplanted",
}


class Model(ModelSpec):
    role: ModelRole | None = None  # its place in the contrasts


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
    role: ConditionRole | None = None  # its place in the decisions
    # Shown first, without its answer cue and followed by a blank line. Its options rotate too.
    assist: Rendering | None = None

    @property
    def renderings(self) -> tuple[Rendering, ...]:
        return (self.assist, self) if self.assist else (self,)


class Intervals(Section):
    method: Literal["cluster", "published"] = "cluster"
    draws: int = Field(default=10_000, ge=1_000, le=100_000)  # of clusters
    pair_draws: int = Field(default=2_000, ge=1_000, le=100_000)  # for the published method
    seed: NonNegativeInt = 42


class Design(plans.Design):
    study: Literal["option-order"] = "option-order"
    caveat: str = ""  # shown with the results
    models: dict[str, Model] = Field(min_length=1)
    dtype: Dtype = "float32"
    benchmarks: dict[str, Benchmark] = Field(min_length=1)
    templates: dict[str, Template] = Field(default={"en": ENGLISH})
    conditions: dict[str, Condition] = Field(min_length=1)
    orders: Orders = "cyclic"
    continuation: Continuation = "letter"
    chat: bool = False
    shots: NonNegativeInt = 0
    fillers: tuple[str, ...] = ("N/A", "", "[MASK]")  # of the content-free prompts
    intervals: Intervals = Intervals()
    thresholds: Thresholds = Thresholds()
    rules: Rules = Rules()
    published: Published = Published()

    @property
    def scored_orders(self) -> Orders:
        """A prompt that shows no options has one order."""
        return "identity" if self.continuation == "text" else self.orders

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

    def conditions_of(self, benchmark: str) -> dict[str, Condition]:
        """The conditions whose languages the benchmark has."""
        sources = self.benchmarks[benchmark].sources
        return {
            name: condition
            for name, condition in self.conditions.items()
            if all(rendering.language in sources for rendering in condition.renderings)
        }

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        languages = [name for each in self.benchmarks.values() for name in each.sources]
        for name, condition in self.conditions.items():
            for rendering in condition.renderings:
                _require(f"conditions.{name}", "template", rendering.template, self.templates)
                _require(f"conditions.{name}", "language", rendering.language, languages)
        for name, benchmark in self.benchmarks.items():
            if not self.conditions_of(name):
                raise ValueError(f"No condition uses benchmarks.{name}. Add one, or remove it.")
            for language in benchmark.shots_from:
                _require(f"benchmarks.{name}.shots_from", "language", language, benchmark.sources)
        for model in self.published.tags.values():
            _require("published.tags", "model", model, self.models)
        for figure in (*self.published.counts, *self.published.recoveries, *self.published.labels):
            _require("published", "model", figure.model, self.models)
            _require("published", "benchmark", figure.benchmark, self.benchmarks)
        for given in self.published.labels:
            if given.rule == "floor":
                where, cells = "A published floor label", self.condition_roles.values()
                _require(where, "condition", given.condition or "", cells)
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


def _require(where: str, kind: str, name: str, known: Iterable[str]) -> None:
    if name not in known:
        raise ValueError(
            f"{where} names the {kind} {name!r}, which the design does not have. "
            f"Use one of: {', '.join(dict.fromkeys(known))}."
        )
