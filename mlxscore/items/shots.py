"""Choosing each item's few-shot examples, so that most items share them and none is given away."""

import random
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from typing import Literal

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.items.options import folded
from mlxscore.items.pairing import MAX_DISAGREEMENT

# Which examples an item is offered first: those of its subject, the file's first, or those that
# lm-eval draws for it by default. For a task without a test split, it draws one more than it uses.
Draw = Literal["subject", "first", "random", "random+1"]
_LM_EVAL_SEED = 1234


def choose_shots(
    scored: pl.DataFrame, pool: pl.DataFrame, pairs: pl.DataFrame, count: int, draw: Draw
) -> dict[str, tuple[int, ...]]:
    """For each scored item's id, the first `count` rows of `pool` that do not give it away.

    `pairs` is the whole benchmark in all its languages, which tells what else an example stands
    for: its translations, and the questions on its passage.
    """
    reveals = _revealed_clusters(pool, pairs)
    by_subject = defaultdict(list)
    for row, subject in enumerate(pool["subject"]):
        by_subject[subject].append(row)
    drawn = {}
    if draw.startswith("random"):
        # For every item in the file's order, so that a sample has the shots of the whole.
        generator, size = random.Random(_LM_EVAL_SEED), min(count + (draw != "random"), len(pool))
        ids = pairs["id"].unique(maintain_order=True)
        drawn = {item_id: generator.sample(range(len(pool)), size) for item_id in ids}

    def candidates(item_id: str, subject: str) -> Iterator[int]:
        first = by_subject[subject] if draw == "subject" else drawn.get(item_id, [])
        return chain(first, (row for row in range(len(pool)) if row not in first))

    chosen = {}
    for item_id, subject, cluster in scored.select("id", "subject", "cluster").iter_rows():
        safe = (row for row in candidates(item_id, subject) if cluster not in reveals[row])
        chosen[item_id] = tuple(islice(safe, count))
        if len(chosen[item_id]) < count:
            raise MlxscoreError(
                f"Item {item_id} can have only {len(chosen[item_id])} of the {count} shots, since "
                "neither it nor a question on its passage may be one. Ask for fewer shots, or "
                "name more examples with --shots-from (`shots_from` in a design)."
            )
    return chosen


def _revealed_clusters(pool: pl.DataFrame, pairs: pl.DataFrame) -> dict[int, set[str]]:
    options = pl.col("options").list.eval(folded(pl.element())).list.sort().list.join("\n")
    content = (
        pl.when(pl.col("passage") != "")
        .then(folded(pl.col("passage")))
        .otherwise(folded(pl.col("question")) + "\n" + options)
    )
    examples = pool.select("key", "id", "gold", content=content).with_row_index("row")
    items = pairs.select("key", "id", "gold", "cluster", content=content)
    matches = [examples.join(items.select("content", "cluster").unique(), on="content")]
    for name in ("key", "id"):
        # Two files may both number their rows from 1. Equal answers show that ids mean the same.
        same = examples.join(items, on=name)
        if (same["gold"] != same["gold_right"]).sum() <= MAX_DISAGREEMENT * same.height:
            matches.append(same)
    reveals = defaultdict(set)
    for row, cluster in pl.concat(match.select("row", "cluster") for match in matches).iter_rows():
        reveals[row].add(cluster)
    return reveals
