"""Several runs made into one, on the items that they share: what `mlxscore compare` analyses."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.evals import choice
from mlxscore.evals.choice import tables
from mlxscore.evals.choice.design import Design
from mlxscore.evals.choice.origins import Comparison, Origin
from mlxscore.items.text import counted, first_few
from mlxscore.plans import Evidence

PLACE = ["benchmark", "condition"]
KEY = [*PLACE, "item_id"]
_CONTENT = ["passage", "question", "choices", "options", "gold"]


class Run(NamedTuple):
    name: str
    design: Design
    evidence: Evidence
    inputs: frozenset[str]  # the hashes of what it read

    def table(self, name: str, columns: pl.Schema) -> pl.DataFrame:
        return tables.stored(self.evidence, name, columns)


def _plan(design: Design, root: Path) -> NoReturn:
    raise MlxscoreError("A comparison scores nothing. Make one with `mlxscore compare`.")


KIND = choice.KIND._replace(design=Comparison, plan=_plan, grow=None)


def combine(runs: Sequence[Run]) -> tuple[Comparison, dict[str, pl.DataFrame], list[str]]:
    """The design, tables and notes of one run that holds all their models."""
    found = _under_one_name([run.table("items", tables.ITEMS) for run in runs])
    scores = _under_one_name([run.table("scores", tables.SCORES) for run in runs])
    found = [
        items.join(rows.select(*KEY, "gold").unique(), on=KEY, maintain_order="left")
        for items, rows in zip(found, scores, strict=True)
    ]
    shared = found[0]
    for run, items in zip(runs[1:], found[1:], strict=True):
        _require_same_items(runs[0], run, shared.join(items, on=KEY))
        shared = shared.join(items, on=KEY, how="semi", maintain_order="left")
    if shared.is_empty():
        has = (f"{run.name} has {first_few(list(run.design.benchmarks))}" for run in runs)
        raise MlxscoreError(
            f"The runs share no scored item: {'; '.join(has)}. Benchmarks and conditions are "
            "matched by name, and items by id."
        )
    notes = [
        f"Left out {counted(left, 'item')} of {run.name} that another run lacks."
        for run, items in zip(runs, found, strict=True)
        if (left := items.height - shared.height)
    ]
    scores = [rows.join(shared, on=KEY, how="semi", maintain_order="left") for rows in scores]
    _require_same_continuations(runs, shared)
    orders = runs[0].design.orders
    if len({rows.n_unique([*KEY, "order"]) for rows in scores}) > 1:
        orders, scores = "identity", [rows.filter(order=0) for rows in scores]
        notes.append("The runs scored different orders, so only the stored order is compared.")

    names = _model_names(runs)
    renamed = [
        rows.with_columns(pl.col("model").replace(own))
        for rows, own in zip(scores, names, strict=True)
    ]
    origins = {
        name: _origin(run, model)
        for run, own in zip(runs, names, strict=True)
        for model, name in own.items()
    }
    first = _plain(runs[0].design)
    design = Comparison.model_validate(
        dict(first)
        | {
            "study": "comparison",
            "models": {name: each.design.models[each.model] for name, each in origins.items()},
            "benchmarks": {k: v for k, v in first.benchmarks.items() if k in shared["benchmark"]},
            "conditions": {k: v for k, v in first.conditions.items() if k in shared["condition"]},
            "orders": orders,
            "fillers": (),
            "origins": origins,
        }
    )
    lacking = [
        items.join(shared, on=["benchmark", "item_id"], how="anti").select("benchmark", "item_id")
        for items in found
    ]
    combined = {"items": shared.drop("gold"), "scores": pl.concat(renamed)}
    return design, combined | {"unpaired": pl.concat(lacking).unique(maintain_order=True)}, notes


def _plain(design: Design) -> Design:
    """Without what a study or a comparison adds."""
    return Design.model_validate(design.model_dump() | {"study": "choice"}, extra="ignore")


def _origin(run: Run, model: str) -> Origin:
    if isinstance(run.design, Comparison):
        return run.design.origins[model]
    return Origin(run=run.name, model=model, design=_plain(run.design))


def _under_one_name(frames: Sequence[pl.DataFrame]) -> Sequence[pl.DataFrame]:
    """Runs of one file each are about the same items, whatever that file was called."""
    places = [frame.select(PLACE).unique() for frame in frames]
    if any(each.height != 1 for each in places):
        return frames
    return [
        frame.with_columns(pl.lit(places[0][k].item()).alias(k) for k in PLACE) for frame in frames
    ]


def _require_same_items(first: Run, other: Run, both: pl.DataFrame) -> None:
    has_text = not (both["question"].has_nulls() or both["question_right"].has_nulls())
    if (
        both.height
        and not has_text
        and not first.inputs <= other.inputs
        and not other.inputs <= first.inputs
    ):
        raise MlxscoreError(
            f"{first.name} and {other.name} read different files, and one was stored without its "
            "items' text, so they cannot be matched. Repeat its command, which adds the text."
        )
    differs = pl.any_horizontal(pl.col(name) != pl.col(f"{name}_right") for name in _CONTENT)
    if ids := both.filter(differs)["item_id"].unique(maintain_order=True).to_list():
        raise MlxscoreError(
            f"{first.name} and {other.name} differ in the text or answer key of {first_few(ids)}. "
            "Score both on the same file, or leave those items out with --exclude."
        )


def _require_same_continuations(runs: Sequence[Run], shared: pl.DataFrame) -> None:
    for benchmark in shared["benchmark"].unique():
        designs = {run.name: run.design for run in runs}
        used = {
            name: design.continuation_of(
                benchmark if benchmark in design.benchmarks else next(iter(design.benchmarks))
            )
            for name, design in designs.items()
        }
        if len(set(used.values())) > 1:
            told = ", ".join(f"{name} by {continuation}" for name, continuation in used.items())
            raise MlxscoreError(
                f"The runs score {benchmark} differently: {told}. Use one --continuation."
            )


def _model_names(runs: Sequence[Run]) -> list[Mapping[str, str]]:
    """For each run, its models' new names. One that several runs use gains its run's."""
    uses = Counter(model for run in runs for model in run.design.models)
    return [
        {model: f"{run.name}/{model}" if uses[model] > 1 else model for model in run.design.models}
        for run in runs
    ]
