"""From a design to what must be scored or imported. All that can be refused is refused here."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.evals.likelihood.matching import RAW, unmatchable
from mlxscore.evals.likelihood.metrics import BASE
from mlxscore.evals.likelihood.plan import frame_digest, prompts_of
from mlxscore.items import read_examples
from mlxscore.plans import Input, Job, Plan
from mlxscore.stats.bootstrap import MIN_CLUSTERS
from mlxscore.storage import json_digest
from mlxscore.studies.reference_likelihood.design import Design, Run
from mlxscore.studies.reference_likelihood.result_file import read_result_file
from mlxscore.studies.reference_likelihood.scores import SECONDARY, adapter_arm, scores_digest


def plan(design: Design, root: Path) -> Plan:
    jobs: list[Job] = []
    inputs: list[Input] = []
    notes: list[str] = []
    parts: dict[str, list[pl.DataFrame]] = defaultdict(list)  # of each table
    runs = []
    run_with: dict[str, str] = {}
    for run in design.runs:
        planted, seed = run.planted or 0.0, design.intervals.seed
        if source := run.results or run.exact_matches:
            file = read_result_file(root / source, run)
            planted = file.planted
            seed = seed if file.bootstrap_seed is None else file.bootstrap_seed
            content = scores_digest(file.scores.drop("run"))
            digest = json_digest([content, planted, seed])
            inputs.append(Input(f"the results of run {run.name}", source, digest))
        if run.results:
            parts["imported"].append(file.scores)
            examples, rows = file.scores.filter(arm=BASE), file.scores.height
        else:
            halves = []
            for name, half in run.halves.items():
                read = read_examples(half.examples, root, design.columns)
                halves.append(read.frame.with_columns(half=pl.lit(name), run=pl.lit(run.name)))
                role = f"the examples of run {run.name}, half {name}"
                inputs.append(Input(role, half.examples, frame_digest(read.frame)))
                notes += read.notes
            examples = pl.concat(halves)
            arms = list(_jobs(design, run, examples))
            jobs += arms
            rows = len(arms) * examples.height
            content = json_digest([frame_digest(examples.drop("run")), *(j.adapter for j in arms)])
            if run.exact_matches:
                _require_same_rows(run, file.scores, pl.concat(job.keys for job in arms))
                parts["exact_matches"].append(file.scores["run", "arm", "id", SECONDARY, RAW])
            else:
                parts["references"].append(examples["run", "id", "reference"])
                notes += unmatchable(examples, f"run {run.name}")
        _check_halves(run, examples)
        if (twin := run_with.setdefault(content, run.name)) != run.name:
            raise MlxscoreError(
                f"Runs {twin!r} and {run.name!r} have the same content, and would count twice. "
                "Correct the paths of one, or remove it."
            )
        declared = run.model_dump(include={"name", "organization", "window", "pilot"})
        runs.append(declared | {"planted": planted, "bootstrap_seed": seed, "rows": rows})
    tables = {"runs": pl.DataFrame(runs)} | {name: pl.concat(each) for name, each in parts.items()}
    shown = {job.name: job.prompts[0] for job in jobs[:1]}
    return Plan(jobs, inputs, tables, list(dict.fromkeys(notes)), shown)


def _jobs(design: Design, run: Run, examples: pl.DataFrame) -> Iterator[Job]:
    """The base and every adapter, each on both halves."""
    assert design.model
    arms: dict[str, tuple[str | None, int | None, str | None]] = {BASE: (None, None, None)}
    for name, half in run.halves.items():
        for number, path in sorted(half.adapters.items()):
            arms[adapter_arm(name, number)] = (name, number, path)
    prompts = prompts_of(examples, f"run {run.name}")
    for arm, (trained, seed, adapter) in arms.items():
        keys = examples.select(
            "run",
            pl.lit(arm).alias("arm"),
            pl.lit(trained, pl.String).alias("trained"),
            pl.lit(seed, pl.Int64).alias("seed"),
            "half",
            "id",
            "change_id",
        )
        yield Job(
            f"{run.name} {arm}",
            design.model,
            prompts,
            keys,
            adapter=adapter,
            dtype=design.dtype,
            chat=design.chat,
            end_of_turn=design.end_of_turn,
            generate_tokens=() if run.exact_matches else [design.generate_tokens] * len(prompts),
        )


def _require_same_rows(run: Run, matches: pl.DataFrame, scored: pl.DataFrame) -> None:
    keys = ["arm", "half", "id", "change_id"]
    for fault, one, other in (("lacks", scored, matches), ("has the unknown", matches, scored)):
        if (rows := one.join(other, on=keys, how="anti").sort(keys)).height:
            arm, half, example, change = rows[keys].row(0)
            raise MlxscoreError(
                f"{run.exact_matches} {fault} example {example!r} (change {change!r}, half {half}, "
                f"arm {arm}). It must hold the examples and seeds of run {run.name!r}."
            )


def _check_halves(run: Run, examples: pl.DataFrame) -> None:
    if not (shared := examples.filter(pl.col("id").is_duplicated())).is_empty():
        raise MlxscoreError(
            f"Run {run.name!r} has example {shared['id'][0]!r} in both halves. Give each example "
            "an `id` that is unique in its organization and the same in every run."
        )
    changes = examples.group_by("half").agg(pl.col("change_id").n_unique())
    half, fewest = changes.sort("change_id", "half").row(0)
    if fewest < MIN_CLUSTERS:
        raise MlxscoreError(
            f"Half {half} of run {run.name!r} has {fewest} changes, and the gate's interval "
            f"needs {MIN_CLUSTERS}. Add held-out changes, or remove the run."
        )
