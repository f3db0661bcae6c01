"""Each model's perplexities, its paired differences from the first, and its divergence from it."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.evals.perplexity.plan import Design
from mlxscore.plans import Analysis, Evidence
from mlxscore.stats.bootstrap import MIN_CLUSTERS, Floats
from mlxscore.stats.jackknife import jackknife
from mlxscore.stats.means import Mean

Row = dict[str, Any]
Sums = Mapping[str, Floats]  # by column, with an entry for each cluster


class Endpoint(NamedTuple):
    heading: str
    unit: str  # the column that the nats are divided by
    scale: Callable[[Any], Any]  # from nats a unit


ENDPOINTS = {
    "perplexity": Endpoint("token perplexity", "tokens", np.exp),
    "word_perplexity": Endpoint("word perplexity", "words", np.exp),
    "bits_per_byte": Endpoint("bits per byte", "bytes", lambda nats: nats / math.log(2)),
}
PERCENTILES = {"median": 0.5, "p90": 0.9, "p95": 0.95, "p99": 0.99, "p999": 0.999, "max": 1.0}


@np.errstate(all="ignore")  # text without spaces has a word perplexity beyond any float
def analyze(design: Design, evidence: Evidence) -> Analysis:
    pieces, scores = evidence.tables["pieces"], evidence.tables.get("scores", pl.DataFrame())
    if scores.height < (expected := pieces.height * len(design.models)):
        raise MlxscoreError(
            f"Only {scores.height:,} of {expected:,} pieces of text are scored. "
            "Repeat the `mlxscore perplexity` command to finish."
        )
    baseline, *others = design.models
    rows = {name: scores.filter(model=name).sort("piece") for name in design.models}
    documents = pieces["document"].n_unique()
    unit = "document" if documents >= MIN_CLUSTERS else "window"
    clusters = np.unique(rows[baseline][unit], return_inverse=True)[1]
    sums = {name: _sums(each, pieces, clusters) for name, each in rows.items()}
    same_tokens = [name for name in others if rows[name]["kl"].count()]

    found = {
        "perplexity": [_perplexities(name, documents, sums[name]) for name in design.models],
        "differences": [
            {"model": name, "baseline": baseline, "endpoint": key, "n": len(sums[name]["nats"])}
            | _named(_difference(endpoint, sums[name], sums[baseline]), "difference")
            for name in others
            for key, endpoint in ENDPOINTS.items()
            if endpoint.unit != "tokens" or name in same_tokens
        ],
        "divergence": [
            {"model": name, "baseline": baseline} | _divergence(rows[name]["kl"], sums[name])
            for name in same_tokens
        ],
    }
    results = {
        "study": design.study,
        "window": scores["window_length"][0],
        "stride": scores["stride"][0],
        "intervals_over": f"{unit}s",
        "clusters": int(clusters.max()) + 1,
    }
    tables = {name: pl.DataFrame(table) for name, table in found.items() if table}
    return Analysis(results | found, tables)


def _sums(rows: pl.DataFrame, pieces: pl.DataFrame, clusters: Any) -> Sums:
    columns = rows.select("tokens", "same_top", kl=pl.col("kl").list.sum(), nats=-pl.col("logprob"))
    columns = columns.hstack(pieces.select("bytes", "words")).fill_null(0)
    return {column.name: np.bincount(clusters, column).astype(np.float64) for column in columns}


def _perplexities(name: str, documents: int, sums: Sums) -> Row:
    row: Row = {"model": name, "documents": documents}
    row |= {unit: int(sums[unit].sum()) for unit in ("tokens", "bytes")}
    intervals = {}
    for key, endpoint in ENDPOINTS.items():
        nats = jackknife(np.divide, sums["nats"], sums[endpoint.unit])
        scaled = _within(nats, 0, math.inf, endpoint.scale)
        row[key], intervals[key] = scaled.estimate, scaled
    row |= _named(intervals.pop("bits_per_byte"), "bits_per_byte")
    for key, scaled in intervals.items():
        row |= _named(scaled, key, f"{key}_")
    return row | {"words": int(sums["words"].sum())}


def _difference(endpoint: Endpoint, ours: Sums, theirs: Sums) -> Mean:
    def statistic(nats: Floats, units: Floats, their_nats: Floats, their_units: Floats) -> Any:
        return endpoint.scale(nats / units) - endpoint.scale(their_nats / their_units)

    return jackknife(statistic, *(s[c] for s in (ours, theirs) for c in ("nats", endpoint.unit)))


def _divergence(kl: pl.Series, sums: Sums) -> Row:
    mean, same = (jackknife(np.divide, sums[key], sums["tokens"]) for key in ("kl", "same_top"))
    values = kl.explode().drop_nulls().to_numpy()
    tail = np.quantile(values, list(PERCENTILES.values())).tolist()
    return (
        _named(_within(mean, 0, math.inf), "kl")
        | _named(_within(same, 0, 1), "same_top", "same_top_")
        | {f"kl_{name}": value for name, value in zip(PERCENTILES, tail, strict=True)}
    )


def _within(mean: Mean, low: float, high: float, scale: Callable[[Any], Any] = float) -> Mean:
    bounds = (None if each is None else float(scale(np.clip(each, low, high))) for each in mean[1:])
    return Mean(float(scale(mean.estimate)), *bounds)


def _named(mean: Mean, name: str, prefix: str = "") -> Row:
    finite = (value if value is not None and math.isfinite(value) else None for value in mean)
    return dict(zip((name, f"{prefix}low", f"{prefix}high"), finite, strict=True))
