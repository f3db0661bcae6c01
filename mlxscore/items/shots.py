"""Choosing each item's few-shot examples, so that most items share them and none is given away."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.items.options import folded
from mlxscore.items.pairing import MAX_DISAGREEMENT


def choose_shots(
    scored: pl.DataFrame, pool: pl.DataFrame, pairs: pl.DataFrame, count: int
) -> dict[str, tuple[int, ...]]:
    """For each scored item's id, the first `count` rows of `pool` that do not give it away.

    Those of its own subject come first. `pairs` is the whole benchmark in all its languages, which
    tells what else an example stands for: its translations, and the questions on its passage.
    """
    reveals = _revealed_clusters(pool, pairs)
    by_subject = defaultdict(list)
    for row, subject in enumerate(pool["subject"]):
        by_subject[subject].append(row)

    def candidates(subject: str) -> Iterator[int]:
        others = (row for row, other in enumerate(pool["subject"]) if other != subject)
        return chain(by_subject[subject], others)

    chosen = {}
    for item_id, subject, cluster in scored.select("id", "subject", "cluster").iter_rows():
        safe = (row for row in candidates(subject) if cluster not in reveals[row])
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
