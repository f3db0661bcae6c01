"""Pairing languages by key, grouping pairs into clusters, and the reproducible sample."""

import random
from collections.abc import Mapping
from itertools import combinations

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.items.layouts import Items
from mlxscore.items.options import folded
from mlxscore.items.text import first_few

MAX_DISAGREEMENT = 0.05  # of answer keys; a wrong pairing of four-option items gives 0.75


def pair(languages: Mapping[str, Items]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The items that every language has, and the rest, each with a row per language and item.

    Pairs keep the order of the first language, and gain a `cluster`.
    """
    _require_equal_subjects(languages)
    frames = [items.frame.with_columns(language=pl.lit(name)) for name, items in languages.items()]
    rows = pl.concat(frames, how="diagonal_relaxed")
    # Published ids also pair a benchmark with a plain copy of it, but only whole files have them.
    key = "key" if rows["id"].has_nulls() else "id"
    rows = rows.with_columns(
        pl.col("id").drop_nulls().first().over(key).fill_null(pl.col("key")),
        paired=pl.len().over(key) == len(languages),
    )
    pairs = rows.filter("paired").drop("paired")
    if pairs.is_empty():
        starts = (f"{i.source} has {first_few(list(i.frame[key]), 2)}" for i in languages.values())
        raise MlxscoreError(
            f"No id is in every one of {', '.join(languages)}: {'; '.join(starts)}. Give an item "
            "the same id in each file, or score the files as separate benchmarks, without NAME=."
        )
    _require_agreeing_answers(pairs, languages)
    return _with_clusters(pairs), rows.filter(~pl.col("paired"))


def _require_equal_subjects(languages: Mapping[str, Items]) -> None:
    for one, other in combinations(languages.values(), 2):
        for subject in sorted(one.subject_sizes.keys() & other.subject_sizes.keys()):
            if one.subject_sizes[subject] != other.subject_sizes[subject]:
                raise MlxscoreError(
                    f"{subject} is numbered over {one.subject_sizes[subject]} rows in {one.source} "
                    f"and over {other.subject_sizes[subject]} in {other.source}. Files without ids "
                    "pair by row, so one missing row would shift the rest. Use whole files of the "
                    "same split, or add an id column."
                )


def _require_agreeing_answers(pairs: pl.DataFrame, languages: Mapping[str, Items]) -> None:
    answers = pairs.group_by("id", maintain_order=True).agg(differ=pl.col("gold").n_unique() > 1)
    ids = answers.filter("differ")["id"].to_list()
    if len(ids) > MAX_DISAGREEMENT * answers.height:
        raise MlxscoreError(
            f"The answer keys of {' and '.join(items.source for items in languages.values())} "
            f"disagree on {len(ids):,} of {answers.height:,} pairs ({first_few(ids, 5)}). Over "
            f"{MAX_DISAGREEMENT:.0%} means a wrong pairing. Check that an id names the same item "
            "in each file, with its options in the same order."
        )


def _with_clusters(pairs: pl.DataFrame) -> pl.DataFrame:
    """Pairs that share a passage in any language are one cluster, named by its lowest id."""
    cluster, passage = pl.col("cluster"), folded(pl.col("passage"))
    by_passage = pl.when(passage != "").then(cluster.min().over(passage)).otherwise(cluster)
    pairs = pairs.with_columns(cluster="id")
    while True:
        merged = pairs.with_columns(cluster=by_passage).with_columns(cluster.min().over("id"))
        if merged["cluster"].equals(pairs["cluster"]):
            return pairs
        pairs = merged


def shuffled(count: int, seed: int) -> list[int]:
    """A sample of n is the first n of these. Published samples rest on this very shuffle."""
    indices = list(range(count))
    random.Random(seed).shuffle(indices)
    return indices
