"""From a run folder's tables to its results and report. Loads no model and imports no MLX."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from mlxscore import runs
from mlxscore.errors import MlxscoreError
from mlxscore.pipeline.kinds import kind_of
from mlxscore.pipeline.stored import stored_design
from mlxscore.plans import Design, Evidence
from mlxscore.report import csv_bytes, exports, precision, terminal
from mlxscore.storage import read_json, read_versioned, write_atomically, write_json

RESULTS, SESOI, EXPORTS = "results.json", "sesoi.json", "exports"


@dataclass(frozen=True)
class Results:
    """What a run folder holds. `rich.print` shows it as the command line does."""

    folder: Path | None  # None where nothing was stored
    scores: pl.DataFrame = field(repr=False)  # scores.parquet
    tables: Mapping[str, pl.DataFrame] = field(repr=False)  # each CSV file, by name
    results: Mapping[str, Any] = field(repr=False)  # results.json
    summary: terminal.Stack = field(repr=False)

    @property
    def cells(self) -> pl.DataFrame:
        return self.tables["cells"]

    def __rich__(self) -> terminal.Stack:
        return self.summary

    def _repr_html_(self) -> str:
        return exports.notebook(self.summary)


def analyze(folder: str | Path, *, items: bool = False) -> Results:
    """Write a run folder's results, tables and report anew from its scores and design.

    With `items`, the report gives the text of those that a model got wrong.
    """
    runs.read_manifest(Path(folder))  # before the lock, which would create the folder
    with runs.locked(Path(folder)) as run:
        return analyze_folder(run, items)


def store(
    folder: runs.RunFolder,
    manifest: runs.Manifest,
    before: runs.Manifest | None,
    tables: Mapping[str, pl.DataFrame],
) -> Results:
    """Make a finished run of tables that were scored elsewhere, in place of `before`."""
    folder.path.mkdir(parents=True, exist_ok=True)
    with runs.locked(folder.path) as run:
        run.claim(manifest | {"tables": list(tables)}, before, tables, scored=())
        return analyze_folder(run)


def analyze_folder(run: runs.RunFolder, with_text: bool = False) -> Results:
    manifest, design, evidence = read_run(run)
    kind = kind_of(design.study)
    evidence = replace(evidence, sesoi=_committed_sesoi(run.path), with_text=with_text)
    analysis = kind.analyze(design, evidence)
    page = kind.html(analysis, manifest)
    notes = *precision.summary(manifest.get("mixed", {})), *_unchecked_families(manifest)
    summary = terminal.stack(*kind.summary(analysis).blocks, *notes)

    tables = {f"{name}.csv": csv_bytes(table) for name, table in analysis.tables.items()}
    exported = {f"{EXPORTS}/{k}": text.encode() for k, text in exports.files(summary, page).items()}
    _remove_stale_files(run.path, tables.keys() | exported.keys())
    results = analysis.results | {"csv_files": list(tables), "exports": list(exported)}
    write_json(run.path / RESULTS, results)
    (run.path / EXPORTS).mkdir(exist_ok=True)
    for name, content in (tables | exported | {"report.html": page.encode()}).items():
        write_atomically(run.path / name, content)
    scores = evidence.tables.get("scores", pl.DataFrame())
    return Results(run.path, scores, analysis.tables, results, summary)


def _unchecked_families(manifest: runs.Manifest) -> list[str]:
    models = dict.fromkeys(j["model"] for j in manifest["jobs"].values() if j.get("unchecked"))
    return [
        f"{model} is unchecked: no test holds its family to torch, so its scores are as mlx-lm "
        "computes them."
        for model in models
    ]


def _remove_stale_files(folder: Path, current: Collection[str]) -> None:
    """Those that the last analysis wrote and this one does not. A user's own files stay."""
    with suppress(MlxscoreError, TypeError):  # there was none, or it is damaged
        earlier = read_json(folder / RESULTS)
        stale = {*earlier.get("csv_files", []), *earlier.get("exports", [])}.difference(current)
        for file in (*folder.glob("*.csv"), *folder.glob(f"{EXPORTS}/*")):
            if file.relative_to(folder).as_posix() in stale:
                file.unlink()


def sesoi(folder: str | Path) -> dict[str, Any]:
    """Compute a reference-likelihood run's SESOI, and write it beside the scores, once."""
    from mlxscore.studies import reference_likelihood  # no evaluation loads a study

    path = Path(folder) / SESOI
    _, design, evidence = read_run(runs.RunFolder(Path(folder)))
    if not isinstance(design, reference_likelihood.Design):
        raise MlxscoreError(
            f"{folder} is no run of a reference-likelihood design, and only those have a SESOI."
        )
    artifact = reference_likelihood.sesoi(design, evidence)
    if not path.exists():
        write_json(path, artifact)
    elif read_versioned(path, artifact["format"]) != artifact:
        raise MlxscoreError(
            f"{path} is damaged, or holds a SESOI from other scores. Delete it if you mean to "
            "replace it."
        )
    return artifact


def read_run(run: runs.RunFolder) -> tuple[runs.Manifest, Design, Evidence]:
    manifest = runs.read_manifest(run.path)
    design = stored_design(manifest, run.path)
    tables = run.read_tables(manifest)
    # A report sees the design in today's keys, whichever version stored it.
    manifest |= {"study": design.study, "design": design.model_dump(mode="json")}
    return manifest, design, Evidence(tables, registered=manifest["registration"] is not None)


def _committed_sesoi(folder: Path) -> dict[str, Any] | None:
    path = folder / SESOI
    if path.exists() and runs.commit_of(path):
        from mlxscore.studies.reference_likelihood.anchor import FORMAT

        return read_versioned(path, FORMAT)
    return None
