"""The scores that must be exact for every prediction to be that of float32."""

import polars as pl

from mlxscore.evals.choice.design import Design
from mlxscore.evals.choice.endpoints import ENDPOINTS
from mlxscore.evals.choice.predictions import NEAR_TIE, SCORE, predict
from mlxscore.evals.choice.tables import SCORE_KEYS
from mlxscore.plans import Evidence


def close_calls(design: Design, evidence: Evidence, seed: int = 42) -> pl.DataFrame:
    """The keys of the rows behind each prediction that their errors could turn."""
    predicted, keys = predict(design, evidence, seed), list(SCORE_KEYS)
    errors = evidence.tables["scores"].select(*keys, "error", "own_error")
    rows = predicted.readable.join(errors, on=keys)
    # What a prompt's errors have in common cancels, unless each score is divided by its own length.
    lengths_differ = pl.col("tokens").n_unique().over("item", "order") > 1
    is_divided = (pl.col("continuation") == "text") | (pl.col("averages") & lengths_differ)
    error = pl.when(is_divided).then("error").otherwise("own_error")
    low, high = (
        rows.with_columns(pl.col("logprob") + sign * error).with_columns(score=SCORE)
        for sign in (-1, 1)
    )

    def contested(score: pl.Expr, by: list[str]) -> pl.DataFrame:
        """Every score rises with its row's `logprob`, so the two ends give its whole range."""
        ends = low.select(low=score).hstack(high.select(high=score))
        read = rows.select(*keys, "item").hstack(ends).drop_nulls("low")
        options = read.group_by(*by, "option").agg(pl.mean("low", "high"))
        could_win = pl.col("high") > pl.max("low") - NEAR_TIE
        open_calls = options.group_by(by).agg(rivals=could_win.sum()).filter(pl.col("rivals") > 1)
        return read.join(open_calls, on=by, how="semi")

    found = [contested(pl.col("score"), ["item", "order"])]
    for name, endpoint in ENDPOINTS.items():
        reported = pl.col("item").is_in(predicted.answers.filter(endpoint=name)["item"].implode())
        if endpoint.score is not None:
            found.append(contested(endpoint.score, ["item"]).filter(reported))
        if name == "pride":  # its prior comes from these rows, and bears on all its predictions
            found.append(rows.filter(reported, pl.col("pride_probability").is_not_null()))
    return pl.concat(each.select(keys) for each in found)
