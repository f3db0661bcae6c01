"""How each metric is named and written."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from mlxscore.report import formats

BASE = "base"  # the arm without an adapter
NAMES = {
    "logprob_per_token": "log-probability per token",
    "exact_match": "exact match",
    "exact_match_raw": "exact match of the raw text",
    "logprob": "total log-probability",
}
PER_TOKEN = (pl.col("logprob") / pl.col("tokens")).alias("logprob_per_token")


def cells(row: Mapping[str, Any], difference: bool = True) -> list[str]:
    """The estimate and the interval of a row that names its metric."""
    write = formats.signed if difference else formats.number
    digits = 2 if row["metric"] == "logprob" else 4
    return [
        write(row["estimate"], digits),
        formats.interval(row["low"], row["high"], lambda bound: write(bound, digits)),
    ]
