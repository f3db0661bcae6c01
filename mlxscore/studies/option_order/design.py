"""The study's design: a multiple-choice run with roles, rules and published results."""

import tomllib
from collections import Counter
from collections.abc import Mapping
from importlib.resources import files
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializationInfo, field_serializer, model_validator

from mlxscore import plans
from mlxscore.evals.choice import design as choice
from mlxscore.evals.choice.design import require
from mlxscore.plans import Section
from mlxscore.studies.option_order.coverage import coverage_fault
from mlxscore.studies.option_order.figures import Published
from mlxscore.studies.option_order.rules import CONTRASTS, ModelRole, Rule
from mlxscore.studies.thresholds import Threshold

# The default rules and thresholds are those of the design that `init` writes.
_SHIPPED = tomllib.loads((files("mlxscore") / "data/option-order/design.toml").read_text("utf-8"))
_RULES = {name: Rule.model_validate(rule) for name, rule in _SHIPPED["rules"].items()}
ABOVE_FLOOR = "above_floor"  # a cell with any other label of the rule `floor` is at chance level
TRIAL_ITEMS = 12  # enough for an interval

Edge = Threshold[Annotated[float, Field(ge=0, le=1)]]


class Model(choice.Model):
    role: ModelRole | None = None  # its place in the contrasts


class Condition(choice.Condition):
    role: Literal["source", "target", "source_swapped", "target_swapped", "assisted"] | None = None


class Intervals(plans.Intervals):
    method: Literal["cluster", "published"] = "cluster"
    # False takes percentile bootstraps for differences, which are too narrow on few clusters.
    corrected: bool = True
    pair_draws: int = Field(default=2_000, ge=1_000, le=100_000)  # for the published method


class Thresholds(Section):
    gap_moderate: Edge = Edge(**_SHIPPED["thresholds"]["gap_moderate"])
    gap_large: Edge = Edge(**_SHIPPED["thresholds"]["gap_large"])
    scaffold_sensitive: Edge = Edge(**_SHIPPED["thresholds"]["scaffold_sensitive"])
    assist_mixed: Edge = Edge(**_SHIPPED["thresholds"]["assist_mixed"])
    assist_dominant: Edge = Edge(**_SHIPPED["thresholds"]["assist_dominant"])
    kill_criterion: Edge = Edge(**_SHIPPED["thresholds"]["kill_criterion"])

    @property
    def named(self) -> dict[str, float]:
        return {name: threshold.value for name, threshold in self}

    @model_validator(mode="after")
    def _edges_ascend(self) -> Self:
        for lower, upper in (("gap_moderate", "gap_large"), ("assist_mixed", "assist_dominant")):
            if self.named[lower] > self.named[upper]:
                raise ValueError(f"{lower} is above {upper}. Swap or correct them.")
        return self


class Design(choice.Design):
    study: Literal["option-order"] = "option-order"
    caveat: str = ""  # shown with the results
    models: Mapping[str, Model] = Field(min_length=1)
    conditions: Mapping[str, Condition] = Field(min_length=1)
    fillers: tuple[str, ...] = ("N/A", "", "[MASK]")
    intervals: Intervals = Intervals()
    thresholds: Thresholds = Thresholds()
    rules: dict[str, Rule] = Field(default={})  # as written: see `all_rules`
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

    @property
    def all_rules(self) -> dict[str, Rule]:
        """The shipped ones as amended or replaced, then the design's own."""
        rules = dict(_RULES)
        for name, rule in self.rules.items():
            under = Rule(origin="assumed") if rule.labels else _RULES[name]
            changes = {key: getattr(rule, key) for key in rule.model_dump(exclude_defaults=True)}
            rules[name] = under.model_copy(update=changes)
        return rules

    @property
    def used_rules(self) -> dict[str, Rule]:
        """`intervals` and `prompts` have an origin, but no labels."""
        return {name: rule for name, rule in self.all_rules.items() if rule.used and rule.labels}

    def must_pair(self, benchmark: str) -> bool:
        return self.decides or super().must_pair(benchmark)

    def trial(self) -> "Design":
        """Its first model on a few items, without what holds only for the whole."""
        fields = self.model_dump(exclude={"published"})
        for benchmark in fields["benchmarks"].values():
            limit = min(benchmark["limit"] or TRIAL_ITEMS, TRIAL_ITEMS)
            benchmark |= {"limit": limit, "expected_count": None}
        first = next(iter(self.models))
        caveat = f"A trial of {first} on at most {TRIAL_ITEMS} items of each benchmark."
        fields |= {
            "models": {first: fields["models"][first]},
            "caveat": f"{caveat} {self.caveat}".strip(),
        }
        return self.model_validate(fields)

    @field_serializer("rules")
    def _dump_rules(self, written: dict[str, Rule], info: SerializationInfo) -> dict[str, Any]:
        """A run and a lock hold every rule in full. A lock of format 1 hashed them as written."""
        return {
            name: rule.origin if rule.model_fields_set == {"origin"} else rule
            for name, rule in (written if info.exclude_unset else self.all_rules).items()
        }

    @model_validator(mode="after")
    def _rules_are_usable(self) -> Self:
        for name in (name for name, rule in self.rules.items() if not rule.labels):
            require("An entry of rules without `labels`", "rule", name, _RULES)
        for name, rule in self.used_rules.items():
            where, thresholds = f"rules.{name}", self.thresholds.named
            for benchmark in rule.benchmarks:
                require(where, "benchmark", benchmark, self.benchmarks)
            for edge in (each.edge for each in rule.comparisons if each.edge.isidentifier()):
                require(where, "threshold", edge, [*thresholds, "chance"])
            if not rule.comparisons:
                raise ValueError(f"{where} has no condition. Give its labels a `when`.")
            if "accuracy" in rule.reads[1:]:
                raise ValueError(f'{where} reads the accuracy of a cell. Set about = "accuracy".')
            labels = [each.label for each in rule.labels]
            if name == "floor" and (rule.reads != ["accuracy"] or ABOVE_FLOOR not in labels):
                raise ValueError(f"{where} must read accuracy alone, and give {ABOVE_FLOOR!r}.")
            # Two equal thresholds may leave a shipped label out.
            is_shipped = name in _RULES and rule.labels == _RULES[name].labels
            if not is_shipped and (fault := coverage_fault(rule, thresholds)):
                raise ValueError(f"{where} {fault}")
        return self

    @model_validator(mode="after")
    def _published_names_exist(self) -> Self:
        published, rules = self.published, self.used_rules
        for model in published.tags.values():
            require("published.tags", "model", model, self.models)
        figures = *published.counts, *published.recoveries, *published.labels, *published.discordant
        for figure in figures:
            require("published", "model", figure.model, self.models)
            require("published", "benchmark", figure.benchmark, self.benchmarks)
        for given in published.labels:
            require("published.labels", "rule", given.rule, rules)
            where, rule = f"A published {given.rule} label", rules[given.rule]
            require(where, "label", given.label, [each.label for each in rule.labels])
            if rule.reads[0] == "accuracy":
                require(where, "condition", given.condition or "", self.condition_roles.values())
            roles = CONTRASTS.get(rule.reads[0].partition("_")[0])
            if roles and self.model_roles.get(roles[0]) != given.model:
                raise ValueError(
                    f"{where} names the model {given.model!r}. "
                    f"Name the model whose role is {roles[0]!r}."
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
