"""The discordant pairs that were patched, and how marginalising changes those sets."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from unicodedata import normalize

import numpy as np
import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.evals.choice.discordant import discordant_sets
from mlxscore.evals.choice.estimates import Paired, Quantity
from mlxscore.evals.choice.outputs import Record
from mlxscore.evals.choice.tables import schema
from mlxscore.items.text import first_few, read_json_values, read_text
from mlxscore.studies.option_order.decisions import Estimated
from mlxscore.studies.option_order.design import Design

# "patched": the id lists of `published.discordant`. Absent if there are none.
PATCHED = schema(["benchmark", "model", "direction", "item_id"])


def read_patched(design: Design, root: Path, tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    rows = []
    for given in design.published.discordant:
        sampled = (tables[name].filter(benchmark=given.benchmark) for name in ("items", "dropped"))
        known = {item_id for table in sampled for item_id in table["item_id"]}
        for direction, file in {"forward": given.forward, "reverse": given.reverse}.items():
            if file is None:
                continue
            if not (ids := _read_ids(root / file)) or ids - known:
                raise MlxscoreError(
                    f"{file} names {first_few(sorted(ids - known)) if ids else 'no pair'}, but "
                    f"must list pairs of the sample of {given.benchmark}, such as {min(known)}: "
                    "one id on each line, or a JSON list."
                )
            rows += [(given.benchmark, given.model, direction, each) for each in sorted(ids)]
    return pl.DataFrame(rows, PATCHED, orient="row")


def _read_ids(path: Path) -> set[str]:
    values = read_text(path).splitlines()
    if path.suffix.lower() == ".json":
        lists = (each if isinstance(each, list) else [each] for _, each in read_json_values(path))
        values = [str(value) for each in lists for value in each]
    return {normalize("NFC", value).strip() for value in values} - {""}


def turnover(
    design: Design,
    estimated: Estimated,
    paired: Paired,
    published: pl.DataFrame,
    patched: pl.DataFrame,
) -> Iterator[Record]:
    """Against an id list, else the published rows, else the rescored identity order."""
    gaps = {(q.model, q.condition): q for q in estimated.quantities if q.name == "gap"}
    for found in discordant_sets(estimated.benchmark, estimated.quantities, paired):
        gap = gaps[found["model"], found["condition"]]
        own = {"benchmark": estimated.benchmark, "model": gap.model}
        baseline, before = "identity", {*found["kept"], *found["leaving"]}
        if listed := set(patched.filter(**own, direction=found["direction"])["item_id"]):
            baseline, before = "id list", listed
        elif (pairs := _published_pairs(published.filter(**own), gap)).height:
            sign = 1 if found["direction"] == "forward" else -1
            baseline, before = "published rows", set(pairs.filter(difference=sign)["item_id"])
        after = {*found["kept"], *found["entering"]}
        scored = set(paired.items["item_id"].filter(~np.isnan(paired.values(gap, "marginalised"))))
        yield found | {
            "kept": sorted(before & after),
            "entering": sorted(after - before),
            "leaving": sorted((before & scored) - after),
            "binding": design.models[gap.model].role == "base",
            "baseline": baseline,
            "unscored": len(before - scored),  # such as the excluded pairs
        }


def _published_pairs(rows: pl.DataFrame, gap: Quantity) -> pl.DataFrame:
    rows = rows.with_columns(right=(pl.col("predicted") == pl.col("gold")).cast(pl.Int8))
    source, target = (rows.filter(condition=cell.condition) for cell in gap.cells)
    pairs = source.join(target, on="item_id", suffix="_target")
    return pairs.select("item_id", difference=pl.col("right") - pl.col("right_target"))
