"""Designs and score tables whose truth is known."""

import tomllib
from importlib.resources import files
from itertools import permutations

import numpy as np
import polars as pl
from scipy.special import log_softmax

from mlxscore.plans import Evidence
from mlxscore.studies.option_order.analysis import analyze
from mlxscore.studies.option_order.design import Design

ROLES = {
    "base": "base",
    "arm_a": "continued",
    "arm_b": "transplanted",
    "en": "source",
    "pl": "target",
    "en_scaf_pl": "source_swapped",
    "pl_scaf_en": "target_swapped",
    "pl_assisted": "assisted",
}


def shipped_design(folder="option-order"):
    text = (files("mlxscore") / "data" / folder / "design.toml").read_text(encoding="utf-8")
    return Design.model_validate(tomllib.loads(text))


def design_of(cells, roles=True, **keys):
    """A design with the models and conditions of `cells`, on one benchmark, `quiz`."""

    def role(name):
        return ROLES.get(name) if roles else None

    return Design.model_validate(
        {
            "models": {model: {"path": model, "role": role(model)} for model, _ in cells},
            "benchmarks": {"quiz": {"sources": {"en": "en.jsonl", "pl": "pl.jsonl"}}},
            "conditions": {
                name: {"language": name[:2], "template": "en", "role": role(name)}
                for _, name in cells
            },
            "intervals": {"draws": 1000},
        }
        | keys
    )


def score_table(logprobs, gold, model="base", condition="en", benchmark="quiz", first=0):
    """From `[items, orders, slots]`. More orders than slots means all permutations."""
    _, orders, slots = logprobs.shape
    item, order, slot = np.indices(logprobs.shape).reshape(3, -1)
    shown = (slot + order) % slots
    if orders > slots:
        shown = np.array(list(permutations(range(slots))))[order, slot]
    return pl.DataFrame(
        {
            "item_id": item + first,
            "order": order,
            "slot": slot,
            "option": shown,
            "gold": np.asarray(gold)[item],
            "logprob": logprobs.ravel().astype(float),
        }
    ).with_columns(
        model=pl.lit(model),
        benchmark=pl.lit(benchmark),
        condition=pl.lit(condition),
        item_id=pl.format("{}-{}", pl.lit(benchmark), "item_id"),
        tokens=1,
    )


def cyclic(utility, bias=0.0):
    """Log-probabilities from each option's utility, `[items, options]`, and each letter's bias."""
    utility = np.asarray(utility, dtype=float)
    rotated = np.stack([np.roll(utility, -k, axis=1) for k in range(utility.shape[1])], axis=1)
    return log_softmax(rotated + np.asarray(bias), axis=-1)


def planted(identity, marginalised=None, **cell):
    """Scores that are right on just these items under the identity order, and when marginalised."""
    identity = np.asarray(identity, dtype=bool)
    marginalised = identity if marginalised is None else np.asarray(marginalised, dtype=bool)
    gold = np.arange(len(identity)) % 4
    first, others = (
        cyclic(3 * np.eye(4)[np.where(right, gold, (gold + 1) % 4)])
        for right in (identity, marginalised)
    )
    return score_table(np.concatenate([first[:, :1], others[:, 1:]], axis=1), gold, **cell)


def right(count, n=600, skip=0):
    """`count` items right in a row, after `skip` wrong ones."""
    return (np.arange(n) >= skip) & (np.arange(n) < skip + count)


def scores_of(cells):
    """Each cell's value is the items that are right, or a tuple of them by endpoint."""
    return pl.concat(
        planted(*(value if isinstance(value, tuple) else [value]), model=model, condition=condition)
        for (model, condition), value in cells.items()
    )


def items_of(scores, per_cluster=1, position_dependent=()):
    number = pl.col("item_id").str.extract(r"(\d+)$").cast(pl.Int64)
    return (
        scores.group_by("benchmark", "condition", "item_id")
        .agg(options=pl.col("slot").max() + 1)
        .with_columns(
            cluster=(number // per_cluster).cast(pl.String),
            position_dependent=number.is_in(list(position_dependent)),
        )
    )


def analysed(scores, design=None, registered=True, **tables):
    design = design or design_of(
        scores.select("model", "condition").unique(maintain_order=True).rows()
    )
    tables = {"scores": scores, "items": items_of(scores)} | tables
    return analyze(design, Evidence(tables, registered))


def study(cells, **keys):
    return analysed(scores_of(cells), design_of(cells, **keys))


def decision(analysis, name):
    (found,) = (each for each in analysis.results["decisions"] if each["name"] == f"quiz/{name}")
    return found


def estimate(analysis, quantity, endpoint, subset="all", **keys):
    table = analysis.tables["estimates"]
    rows = table.filter(quantity=quantity, endpoint=endpoint, subset=subset, **keys)
    return rows.row(by_predicate=pl.lit(True), named=True)


def full_study(sizes=(598, 589), seed=0):
    """The shipped design's tables, for models that know something and favour some letters."""
    rng, design = np.random.default_rng(seed), shipped_design()
    skill = {"base": 2.3, "arm_a": 1.6, "arm_b": 1.6}
    biases = {"base": [0, 0.3, 0.2, 0], "arm_a": [1.4, 0.3, 0, 0], "arm_b": [0, 0, 1.5, 0.4]}
    ease = {"en": 1.0, "pl": 0.55, "en_scaf_pl": 0.97, "pl_scaf_en": 0.57, "pl_assisted": 0.8}
    scores, content_free = [], []
    for benchmark, n in zip(design.benchmarks, sizes, strict=True):
        gold, hardness = rng.integers(4, size=n), rng.normal(size=(n, 4))
        for model in design.models:
            for condition in design.conditions:
                cell = {"model": model, "benchmark": benchmark, "condition": condition}
                utility = skill[model] * ease[condition] * np.eye(4)[gold] + hardness
                noise = rng.normal(scale=0.3, size=(n, 1, 4)) + rng.normal(
                    scale=0.2, size=(n, 4, 4)
                )
                scores.append(score_table(cyclic(utility, biases[model] + noise), gold, **cell))
                content_free += [
                    cell | {"options": 4, "filler": filler, "slot": s, "logprob": p, "tokens": 1}
                    for filler in design.fillers
                    for s, p in enumerate(log_softmax(biases[model]))
                ]
    scores = pl.concat(scores)
    return design, {
        "scores": scores,
        "items": items_of(scores, per_cluster=2, position_dependent=range(0, 600, 40)),
        "content_free": pl.DataFrame(content_free),
    }
