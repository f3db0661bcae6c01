"""`mlxscore compare` and `show`, which read multiple-choice runs and load no model."""

import logging
from collections.abc import Sequence
from pathlib import Path

from mlxscore import runs
from mlxscore.errors import MlxscoreError
from mlxscore.evals.arguments import Source, Sources, by_name, several
from mlxscore.evals.choice import across_runs
from mlxscore.evals.choice.design import Design
from mlxscore.evals.choice.inspection import inspect
from mlxscore.evals.choice.predictions import predict
from mlxscore.evals.choice.report.item_view import Shown
from mlxscore.pipeline.analysis import Results, read_run, store
from mlxscore.plans import Evidence

log = logging.getLogger(__name__)


def compare(folders: Sources, out: Source) -> Results:
    """Compare the models of several runs with the first, on the items that they share."""
    named = by_name(folders)
    if len(named) < 2:
        raise MlxscoreError("Give two or more run folders to compare.")
    target = runs.RunFolder(Path(out))
    target.check_usable()
    if (before := target.manifest()) and before["design"].get("study") != "comparison":
        raise MlxscoreError(f"{out} holds a run, whose scores would be lost. Choose another --out.")

    manifests, compared = {}, []
    for name, folder in named.items():
        manifests[name], design, evidence = _read(folder)
        inputs = frozenset(manifests[name]["inputs"].values())
        compared.append(across_runs.Run(name, design, evidence, inputs))
    design, tables, notes = across_runs.combine(compared)
    for note in notes:
        log.warning("%s", note)
    files = {name: each["files"] for name, each in manifests.items()}
    read = {f"the scores of {name}": own.get("scores.parquet", "") for name, own in files.items()}
    devices = ", ".join(dict.fromkeys(each["device"] for each in manifests.values()))
    return store(target, runs.new_manifest(design, read, notes, devices), before, tables)


def show(
    folder: Source,
    ids: Sequence[str] = (),
    *,
    wrong: bool = False,
    unstable: bool = False,
    changed: bool = False,
) -> Shown:
    """A run's items, as the frames `.answers` and `.probabilities`. All conditions must be met."""
    _, design, evidence = _read(folder)
    if changed and len(design.models) < 2:
        raise MlxscoreError(
            f"{folder} has one model, so nothing changed. Add one, or use `compare`."
        )
    predicted = predict(design, evidence)
    asked = {"wrong": wrong, "unstable": unstable, "changed": changed}
    found = inspect(predicted, several(ids), [name for name in asked if asked[name]])
    return Shown(found.answers, found.probabilities, design, predicted.items, in_full=bool(ids))


def _read(folder: Source) -> tuple[runs.Manifest, Design, Evidence]:
    manifest, design, evidence = read_run(runs.RunFolder(Path(folder)))
    if not isinstance(design, Design):
        raise MlxscoreError(
            f"{folder} holds a {design.study} run. This takes multiple-choice runs."
        )
    return manifest, design, evidence
