"""The benchmark's models and prompts: from the Hub, or from MLXSCORE_TEST_DATA when it is set."""

import math
import os
import random
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import polars as pl

from bench.bound import Work
from bench.contenders import Prompts
from bench.shapes import save_qwen_shape
from mlxscore import MlxscoreError, checkpoints, hub
from mlxscore.evals.choice import plan
from mlxscore.evals.choice.arguments import design_from

MODELS = {
    "small": "HuggingFaceTB/SmolLM2-135M",
    "large": "Qwen/Qwen2.5-1.5B",
    "gpt2": "openai-community/gpt2",
    "pythia": "EleutherAI/pythia-160m",
}
DATA = os.environ.get("MLXSCORE_TEST_DATA")
SUBJECT = "astronomy"  # 5-shot MMLU has one header for a subject's hundreds of questions


class Workload(NamedTuple):
    source: str
    shots: int = 0
    continuation: str = "letter"


WORKLOADS = {
    "belebele": Workload("belebele"),
    "mmlu": Workload("mmlu"),
    "mmlu-5-shot": Workload("mmlu", shots=5),
    "mmlu-letter-text": Workload("mmlu", continuation="letter-text"),
    "belebele-pl": Workload("belebele-pl"),
    "mmlu-pl": Workload("mmlu-pl"),
    "mmlu-pl-5-shot": Workload("mmlu-pl", shots=5),
    "belebele-5-shot": Workload("belebele", shots=5),
    "belebele-letter-text": Workload("belebele", continuation="letter-text"),
    "long-text": Workload("belebele"),
}


def label(workload: str) -> str:
    return workload.replace("belebele-pl", "belebele-de") if DATA else workload


def find_model(size: str, scratch: Path) -> tuple[str, Path]:
    """Its label and folder. Speed depends on a model's shape and not on its weights."""
    name = MODELS[size]
    try:
        return name, checkpoints.resolve(name).folder
    except MlxscoreError:
        if size != "large" or not DATA:
            raise
    save_qwen_shape(scratch / "qwen", Path(DATA) / "qwen2.5-1.5b")
    return f"{name} (its shape, with random weights)", scratch / "qwen"


def enough_prompts(
    build: Callable[[int], Prompts], work: Callable[[Prompts], Work], items: int, tokens: int
) -> Prompts:
    """`build` gives the prompts of so many items. More are added up to `tokens` distinct ones."""
    prompts = build(items)
    while (found := work(prompts).tokens) < tokens:
        items = math.ceil(items * (1 + tokens / found) / 2)  # half way, since items vary in length
        fewer, prompts = prompts, build(items)
        if len(prompts) == len(fewer):  # the source has no more
            break
    return prompts


def build_prompts(name: str, seed: int, scratch: Path, items: int) -> Prompts:
    workload = WORKLOADS[name]
    rows = _read(workload.source)
    if name == "long-text":  # nothing to share: each is its own long text
        passages = rows["flores_passage"].unique(maintain_order=True).to_list()
        drawn = [random.Random(seed + index).sample(passages, 6) for index in range(items)]
        return [(first, ["\n" + "\n".join(rest)]) for first, *rest in drawn]

    if workload.shots and "subject" in rows.columns:
        rows = rows.filter(subject=SUBJECT)
    rows = rows.sample(fraction=1, shuffle=True, seed=seed)
    scored, shots = scratch / "scored.parquet", scratch / "shots.parquet"
    rows.head(items).write_parquet(scored)
    rows.tail(workload.shots).write_parquet(shots)
    design = design_from(
        ["any"],
        [str(scored)],
        continuation=workload.continuation,
        shots=workload.shots,
        shots_from=str(shots) if workload.shots else None,
    )
    [job] = plan(design, scratch).jobs
    return [(prompt.context, list(prompt.continuations)) for prompt in job.prompts]


def _read(source: str) -> pl.DataFrame:
    polish = source.endswith("-pl")
    if source.startswith("belebele"):
        language = ("deu" if DATA else "pol") if polish else "eng"
        return pl.read_ndjson(_file("facebook/belebele", f"data/{language}_Latn.jsonl"))
    file = f"{'pl' if polish else 'en'}/test-00000-of-00001.parquet"
    return pl.read_parquet(_file("CohereLabs/Global-MMLU", file))


def _file(dataset: str, file: str) -> Path:
    if DATA:
        return Path(DATA) / dataset.split("/")[1].lower() / file
    return hub.snapshot(dataset, "dataset", None, [file]) / file
