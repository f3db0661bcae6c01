"""Each named benchmark against lm-eval's own task file, on the same rows and in float32."""

import json
import random
from pathlib import Path

import datasets
import lm_eval
import numpy as np
import polars as pl
import pytest
import transformers
from lm_eval.api.task import ConfigurableTask
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from lm_eval.tasks._yaml_loader import load_yaml
from tokenizers import Tokenizer

import mlxscore
from mlxscore.evals.choice.catalogue import catalogue
from tests.cli.support import WORDS
from tests.tiny_models import CHAT_TEMPLATE, save_tiny_model

ROWS, VOCABULARY = 50, 4096
SUBJECT = "high_school_biology"
SHARD = "-00000-of-00001.parquet"
# What the command calls it, lm-eval's task file, and the items' path in their data set.
CASES = {
    "arc-easy": ("arc/arc_easy", f"ARC-Easy/test{SHARD}"),
    "arc-challenge": ("arc/arc_challenge", f"ARC-Challenge/test{SHARD}"),
    "piqa": ("piqa/piqa", "piqa_validation.parquet"),
    "winogrande": ("winogrande/default", f"winogrande_xl/validation{SHARD}"),
    "hellaswag": ("hellaswag/hellaswag", f"data/validation{SHARD}"),
    "openbookqa": ("openbookqa/openbookqa", f"main/test{SHARD}"),
    "commonsense-qa": ("commonsense_qa/default", f"data/validation{SHARD}"),
    "boolq": ("super_glue/boolq/default", f"boolq/validation{SHARD}"),
    "truthfulqa": ("truthfulqa/truthfulqa_mc1", f"multiple_choice/validation{SHARD}"),
    "truthfulqa-mc2": ("truthfulqa/truthfulqa_mc2", f"multiple_choice/validation{SHARD}"),
    "mmlu": (f"mmlu/default/mmlu_{SUBJECT}", f"all/test{SHARD}"),
    "global-mmlu:pl": (f"global_mmlu/full/pl/global_mmlu_full_pl_{SUBJECT}", f"pl/test{SHARD}"),
    "belebele:de": ("belebele/belebele_deu_Latn", "data/deu_Latn.jsonl"),
    "mmlu-pro": ("leaderboard/mmlu_pro/mmlu_pro", f"data/test{SHARD}"),
    "gpqa:main": ("gpqa/zeroshot/gpqa_main_zeroshot", "gpqa_main.csv"),
}
WITHOUT_SHOTS_FILE = ("belebele:de", "gpqa:main", "truthfulqa", "truthfulqa-mc2")


def config_of(name):
    path = Path(lm_eval.__file__).parent / "tasks" / f"{CASES[name][0]}.yaml"
    config = load_yaml(path)
    return config | {"dataset_path": config["dataset_path"].replace("CohereForAI", "CohereLabs")}


def made_up(repository):
    """HellaSwag and GPQA may not be copied, so these are rows in their layouts."""
    rng = random.Random(0)

    def text():
        pieces = [*WORDS, *WORDS, "[title]", "[step]", "", "NASA", "Ünï", "x."]
        return " ".join(rng.choices(pieces, k=rng.randint(3, 9))) + " end" * rng.randint(0, 1)

    if repository == "hellaswag":
        return [
            {"activity_label": text(), "ctx_a": text(), "ctx_b": text() * (n % 2), "ind": n // 2}
            | {"endings": [f"{text()} {k}" for k in range(4)], "label": str(n % 4)}
            for n in range(2 * ROWS)
        ]
    answers = ["Correct Answer", *(f"Incorrect Answer {k}" for k in (1, 2, 3))]
    return [
        {"Question": text() + "\n" * (n % 2)} | {a: f"{text()} {a[-1]}\n" for a in answers}
        for n in range(2 * ROWS)
    ]


def published_rows(data, name):
    """Twice as many as are scored. Those that are unlike the rest come first."""
    repository, path = config_of(name)["dataset_path"].split("/")[1], CASES[name][1]
    if repository in ("hellaswag", "gpqa"):
        return pl.DataFrame(made_up(repository))
    folders = [data / "benchmarks" / repository, data / repository.lower()]
    [file] = [folder / path for folder in folders if folder.exists()]
    rows = pl.read_ndjson(file) if file.suffix == ".jsonl" else pl.read_parquet(file)
    if "subject" in rows:
        rows = rows.filter(subject=SUBJECT)
    odd = r'": " | ", "|""|"label": \["1"|  '  # outer spaces, empty options, numbers for keys
    is_odd = pl.Series([json.dumps(row) for row in rows.to_dicts()]).str.contains(odd)
    is_odd &= is_odd.cum_sum() <= ROWS // 2
    rows = pl.concat([rows.filter(is_odd), rows.filter(~is_odd)]).head(2 * ROWS)
    # The readers sort these by their keys.
    if name == "belebele:de":
        return rows.head(ROWS).sort("link", "question_number")
    if name == "global-mmlu:pl":
        return rows.sort(pl.col("sample_id").str.extract(r"(\d+)$").cast(int))
    return rows


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    """Random weights under Qwen's tokenizer, cut to its first merges so that logits are cheap."""
    folder = tmp_path_factory.mktemp("model")
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    save_tiny_model(folder, "llama", vocab_size=VOCABULARY + 3, **sizes)
    saved = json.loads((data / "qwen2.5-1.5b/tokenizer.json").read_text())
    bpe = saved["model"]
    bpe["vocab"] = {token: i for token, i in bpe["vocab"].items() if i < VOCABULARY}
    bpe["merges"], saved["added_tokens"] = bpe["merges"][: VOCABULARY - 256], []
    tokenizer = Tokenizer.from_str(json.dumps(saved))
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|endoftext|>", chat_template=CHAT_TEMPLATE
    ).save_pretrained(folder)
    return folder


def both(names, count, data, model, folder, shots=0, chat=False):
    """Our results and lm-eval's samples. A folder stands in for the Hub."""
    tasks = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mlxscore.hub.snapshot", lambda repository, *_: folder / repository)
        for name in names:
            config, rows = config_of(name), published_rows(data, name)
            path = folder / config["dataset_path"] / CASES[name][1]
            split = config.get("test_split") or config["validation_split"]
            spare = config.get("fewshot_split") or config.get("training_split") or split
            splits = {spare: rows.tail(ROWS), split: rows.head(count)}
            loaded = datasets.DatasetDict()
            for each, frame in splits.items():
                file = path.with_name(path.name.replace(split, each))
                file.parent.mkdir(parents=True, exist_ok=True)
                getattr(frame, f"write_{file.suffix[1:].replace('jsonl', 'ndjson')}")(file)
                # On disk, as after a download: only then is GPQA shuffled once and for all.
                stored = folder / "arrow" / name.replace(":", "-") / each
                datasets.Dataset.from_list(frame.to_dicts()).save_to_disk(stored)
                loaded[each] = datasets.load_from_disk(stored)
            patch.setattr("datasets.load_dataset", lambda loaded=loaded, **_: loaded)
            random.seed(0)  # as lm-eval does before it loads a task
            tasks[name] = ConfigurableTask(config=config)
        expected = lm_eval.simple_evaluate(
            HFLM(str(model), dtype="float32", device="cpu", batch_size=16),
            tasks=list(tasks.values()),
            task_manager=TaskManager(include_defaults=False),
            num_fewshot=shots,
            apply_chat_template=chat,
            fewshot_as_multiturn=chat,
            system_instruction="Be brief." if chat else None,
            bootstrap_iters=0,
        )["samples"]
        asked = [name for name in names if name != "truthfulqa-mc2"]
        options = {"shots": shots, "chat": chat, "system": "Be brief." if chat else None}
        ours = mlxscore.score(model, asked, folder / "run", orders="identity", **options)
    return ours, {name: expected[task.config.task] for name, task in tasks.items()}


@pytest.fixture(scope="module")
def zero_shot(data, model, tmp_path_factory):
    return both(CASES, ROWS, data, model, tmp_path_factory.mktemp("hub"))


def logprobs(samples):
    return [[float(logprob) for logprob, _ in sample["filtered_resps"]] for sample in samples]


def assert_same_logprobs(ours, name, samples):
    found = ours.scores.filter(condition=name)["logprob"].to_numpy()
    assert found == pytest.approx(np.concatenate(logprobs(samples)), abs=5e-4)


def test_every_benchmark_is_compared():
    assert {name.partition(":")[0] for name in CASES} == set(catalogue())


@pytest.mark.parametrize("name", CASES)
def test_each_item_is_answered_as_lm_eval_answers_it(zero_shot, name):
    ours, samples = zero_shot[0], zero_shot[1][name]
    assert len(samples) == ROWS
    assert_same_logprobs(ours, name, samples)

    ids = ours.scores.filter(condition=name, slot=0).select("item_id")
    predictions = pl.read_csv(
        ours.folder / "predictions.csv", schema_overrides={"item_id": str}, infer_schema_length=None
    )
    own = ids.join(predictions.filter(condition=name), on="item_id", maintain_order="left")
    cells = dict(ours.cells.filter(condition=name).select("endpoint", "accuracy").rows())
    metrics = {"mc2" if name == "truthfulqa-mc2" else "identity": "acc"}
    if "acc_norm" in samples[0] and name not in ("belebele:de", "gpqa:main"):  # of letters: acc
        metrics["per_character"] = "acc_norm"
    assert cells == pytest.approx(
        {endpoint: np.mean([s[metric] for s in samples]) for endpoint, metric in metrics.items()},
        abs=1e-4,
    )
    assert own[next(iter(metrics))].to_list() == list(map(np.argmax, logprobs(samples)))
    for endpoint in metrics.keys() - {"mc2"}:
        assert (own[endpoint] == own["gold"]).to_list() == [s[metrics[endpoint]] for s in samples]


def test_shots_are_those_of_lm_eval(data, model, tmp_path):
    names = [name for name in CASES if name not in WITHOUT_SHOTS_FILE]
    ours, samples = both(names, 3, data, model, tmp_path, shots=2)
    for name in names:
        assert_same_logprobs(ours, name, samples[name])


def test_a_chat_has_the_turns_of_lm_eval(data, model, tmp_path):
    names = ["mmlu", "arc-easy"]
    ours, samples = both(names, 3, data, model, tmp_path, shots=2, chat=True)
    for name in names:
        # lm-eval also scores the line end before the answer, which is the same for every option.
        found = ours.scores.filter(condition=name)
        theirs = found.with_columns(theirs=np.concatenate(logprobs(samples[name])))
        offset = pl.col("logprob") - pl.col("theirs")
        assert theirs.select((offset - offset.first().over("item_id")).abs().max()).item() < 5e-4
