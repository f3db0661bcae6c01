"""The lm-eval back end against the harness's own `HFLM`, on local tasks."""

import json
import sys

import lm_eval
import pytest
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

from tests.cli.support import succeed, write_items

TASKS = {
    "choices": {
        "output_type": "multiple_choice",
        "doc_to_text": "<|endoftext|>{{question}} ",
        "doc_to_choice": "choices",
        "doc_to_target": 0,
        "num_fewshot": 1,
        "fewshot_split": "test",
    },
    "perplexity": {
        "output_type": "loglikelihood_rolling",
        "doc_to_text": "",
        "doc_to_target": "{{question * 9}}",
    },
}
MAX_LENGTH = 48  # cuts the contexts, and rolls each text over several windows


@pytest.mark.parametrize("chat", [False, True])
def test_the_command_gives_the_scores_of_hflm(tiny, tmp_path, monkeypatch, chat):
    files = {"test": str(write_items(tmp_path / "items.jsonl", count=4, words=12))}
    source = {"dataset_path": "json", "test_split": "test"}
    source["dataset_kwargs"] = {"data_files": files, "cache_dir": str(tmp_path / "cache")}
    for name, task in TASKS.items():
        (tmp_path / f"{name}.yaml").write_text(json.dumps({"task": name, **source, **task}))
    # Indexing the harness's thousands of own tasks would take most of the test's time.
    manager = TaskManager(include_path=str(tmp_path), include_defaults=False)
    monkeypatch.setattr(
        TaskManager, "__init__", lambda self, *_, **__: vars(self).update(vars(manager))
    )
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(sys, "argv", sys.argv)

    hflm = HFLM(str(tiny()), dtype="float32", device="cpu", max_length=MAX_LENGTH)
    expected = lm_eval.simple_evaluate(
        hflm, tasks=list(TASKS), task_manager=manager, apply_chat_template=chat, bootstrap_iters=0
    )["samples"]
    succeed(
        *["lm-eval", "-m", tiny(), "--tasks", ",".join(TASKS), "--include_path", tmp_path],
        *["--model_args", f"max_length={MAX_LENGTH}", "--output_path", tmp_path / "out"],
        *["--log_samples", *["--apply_chat_template"] * chat],
    )

    def logprobs(samples):
        responses = [response for sample in samples for response in sample["filtered_resps"]]
        return [float(r[0] if isinstance(r, list | tuple) else r) for r in responses]

    for name in TASKS:
        [log] = (tmp_path / "out").rglob(f"samples_{name}_*.jsonl")
        found = logprobs(map(json.loads, log.read_text().splitlines()))
        assert len(found) >= 4
        assert found == pytest.approx(logprobs(expected[name]), abs=5e-4)
