"""Each model against the first, on the same items: is the difference real, and does it last?"""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from mlxscore.evals.choice.design import Design
from mlxscore.evals.choice.endpoints import ENDPOINTS
from mlxscore.evals.choice.estimates import Paired, accuracy
from mlxscore.evals.choice.tables import CELL, schema
from mlxscore.stats.intervals import Z, detectable, holm

LEVEL = 0.05  # the chance of any false detection among a run's comparisons
_MEASURED = schema(
    ["model", "baseline", "benchmark", "condition", "endpoint"],
    n=pl.Int64,
    **dict.fromkeys(("difference", "low", "high"), pl.Float64),
    **dict.fromkeys(("gained", "lost"), pl.Int64),
)


def differences(design: Design, paired: Mapping[str, Paired], orders: pl.DataFrame) -> pl.DataFrame:
    """`differences.csv`. `orders` has each cell's accuracy under each order."""
    measured = pl.DataFrame(list(_measured(design, paired)), _MEASURED, orient="row")
    if measured.is_empty():
        return measured
    endpoint, leading = pl.col("endpoint"), [name for name, e in ENDPOINTS.items() if e.leads]
    is_rotated = (endpoint == "marginalised").any().over("benchmark")
    primary = (
        pl.when(is_rotated).then(endpoint == "marginalised").otherwise(endpoint.is_in(leading))
    )
    # The summary's rows are tested as one family, and each other endpoint's as another.
    family = pl.when("primary").then(pl.lit("")).otherwise(endpoint)
    measured = measured.with_columns(primary=primary)
    tested = [_tested(rows) for _, rows in measured.group_by(family.alias("family"))]
    table = pl.concat(tested).join(_over_orders(design, orders), on=[*CELL, "n"], how="left")
    sign = pl.col("difference").sign()
    one_way = (pl.col("order_min").sign() == sign) & (pl.col("order_max").sign() == sign)
    return table.with_columns(
        pl.when(is_rotated).then(pl.col("order_min", "order_max")),
        survives_orders=pl.when(is_rotated & pl.col("detected")).then(one_way),
    )


def _measured(design: Design, paired: Mapping[str, Paired]) -> Iterator[tuple[object, ...]]:
    baseline, *others = design.models
    for benchmark, answers in paired.items():
        for condition in design.conditions_of(benchmark):
            for model in others:
                difference = accuracy(model, condition).less(accuracy(baseline, condition), "")
                for endpoint in (name for name in answers.endpoints if name in ENDPOINTS):
                    if (rows := ~np.isnan(answers.values(difference, endpoint))).any():
                        found = answers.estimate(difference, endpoint, rows)
                        yield (
                            *(model, baseline, benchmark, condition, endpoint, found.n),
                            *(float(found.value or 0), found.low, found.high),
                            *(found.forward, found.reverse),
                        )


def _tested(family: pl.DataFrame) -> pl.DataFrame:
    """The test is the interval's own, so nothing is detected whose interval holds 0."""
    low, high = family["low"].to_numpy(), family["high"].to_numpy()
    centre, error = (low + high) / 2, (high - low) / 2 / Z
    return family.with_columns(
        p_adjusted=pl.Series(holm(centre / error), nan_to_null=True),
        detectable=pl.Series(detectable(error, LEVEL / family.height), nan_to_null=True),
    ).with_columns(detected=(pl.col("p_adjusted") < LEVEL).fill_null(False))


def _over_orders(design: Design, orders: pl.DataFrame) -> pl.DataFrame:
    """The least and the greatest difference under any one order, where both cells are as large."""
    baseline = orders.filter(model=next(iter(design.models)))
    both = orders.join(baseline, on=["benchmark", "condition", "order", "n"])
    difference = pl.col("accuracy") - pl.col("accuracy_right")
    found = both.group_by(*CELL, "n").agg(order_min=difference.min(), order_max=difference.max())
    return found.cast({"n": pl.Int64})
