"""The tables that the plan hands to the analysis, each stored as `<name>.parquet`.

Order 0 is the identity. In cyclic order k, slot s shows option `(s + k) mod K`; under
`orders = "all"` the orders number the K! permutations. The `text` continuation shows no options, so
it has order 0 alone, with `slot` equal to `option`.
"""

import polars as pl

from mlxscore.items.rows import OTHER
from mlxscore.plans import Evidence

CELL = ["model", "benchmark", "condition"]
ITEM = [*CELL, "item_id"]


def schema(text: list[str], **others: pl.DataType | type[pl.DataType]) -> pl.Schema:
    return pl.Schema(dict.fromkeys(text, pl.String()) | others)


# "items": what every model is to be scored on, one row per item and condition. A run is unfinished
# while "scores" lacks any of it. Conditions are paired by sharing their item ids, so unpaired
# conditions must share none. `cluster` names the passage if there is one, else the item.
ITEMS = schema(
    ["benchmark", "condition", "item_id", "cluster", "subject", "passage", "question"],
    options=pl.Int32,  # how many
    position_dependent=pl.Boolean,  # "both A and B", in any language of the pair
    choices=pl.List(pl.String),
    # The length of each continuation in the stored order, without the space that joins it.
    characters=pl.List(pl.Int32),
    bytes=pl.List(pl.Int32),
    true_options=pl.List(pl.Int32),  # only where several are true; `gold` is then one of them
    shots=pl.List(pl.String),  # each one's question and answer in turn, as they are shown
)

# "scores": one row per model, item, order and slot. `option` and `gold` index the stored options.
SCORE_KEYS = schema(ITEM, order=pl.Int32, slot=pl.Int32, option=pl.Int32, gold=pl.Int32)
SCORES = pl.Schema(SCORE_KEYS | {"logprob": pl.Float64(), "tokens": pl.Int32()})

# "content_free": the letters after a prompt of fillers, for each number of options that the cell's
# items have. Only for the `letter` continuation.
CONTENT_FREE_KEYS = schema(CELL, options=pl.Int32, filler=pl.String, slot=pl.Int32)
CONTENT_FREE = pl.Schema(CONTENT_FREE_KEYS | {"logprob": pl.Float64()})

# "dropped": the sampled items that the audit or the exclusions removed.
DROPPED = schema(["benchmark", "item_id", "reason"])
# "unpaired": the items that another language lacks.
UNPAIRED = schema(["benchmark", "item_id", "language"])


def stored(evidence: Evidence, name: str, columns: pl.Schema) -> pl.DataFrame:
    """A run's table. One that it lacks is empty, and a column that it lacks is null."""
    found = pl.concat(
        [columns.to_frame(), evidence.tables.get(name, pl.DataFrame())], how="diagonal_relaxed"
    )
    return found.select(*columns, pl.selectors.starts_with(OTHER)).cast(columns)
