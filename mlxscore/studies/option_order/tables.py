"""The tables that the plan hands to the analysis, each stored as `<name>.parquet`.

Order 0 is the identity. In cyclic order k, slot s shows option `(s + k) mod K`; under
`orders = "all"` the orders number the K! permutations. The `text` continuation shows no options, so
it has order 0 alone, with `slot` equal to `option`.
"""

import math

import polars as pl

CELL = ["model", "benchmark", "condition"]

# "items": what every model is to be scored on, one row per item and condition. A run is unfinished
# while "scores" lacks any of it. Conditions are paired by sharing their item ids, so unpaired
# conditions must share none.
ITEMS = pl.Schema(
    {
        "benchmark": pl.String,
        "condition": pl.String,
        "item_id": pl.String,
        "cluster": pl.String,  # names the passage if there is one, else the item; one per item id
        "options": pl.Int32,  # how many
        "position_dependent": pl.Boolean,  # "both A and B", in any language of the pair
    }
)

# "scores": one row per model, item, order and slot. Scoring adds `logprob` and `tokens`.
SCORE_KEYS = pl.Schema(
    {
        "model": pl.String,
        "benchmark": pl.String,
        "condition": pl.String,
        "item_id": pl.String,
        "order": pl.Int32,
        "slot": pl.Int32,
        "option": pl.Int32,  # this and `gold` index the item's stored options from 0
        "gold": pl.Int32,
    }
)

# "content_free": the letters after a prompt of fillers, for each number of options that the cell's
# items have. Only for the `letter` continuation. Scoring adds `logprob` and `tokens`.
CONTENT_FREE_KEYS = pl.Schema(
    {
        "model": pl.String,
        "benchmark": pl.String,
        "condition": pl.String,
        "options": pl.Int32,
        "filler": pl.String,
        "slot": pl.Int32,
    }
)

# "dropped": the sampled items that the audit or the exclusions removed.
DROPPED = pl.Schema({"benchmark": pl.String, "item_id": pl.String, "reason": pl.String})

# "published": others' identity-order scores, one row per cell and item. Absent if there are none.
PUBLISHED = pl.Schema(
    {
        "model": pl.String(),
        "benchmark": pl.String(),
        "condition": pl.String(),
        "item_id": pl.String(),
        "gold": pl.Int32(),
        "predicted": pl.Int32(),
        "logprobs": pl.List(pl.Float64),
    }
)


def order_count(orders: str, options: int) -> int:
    return {"identity": 1, "cyclic": options, "all": math.factorial(options)}[orders]
