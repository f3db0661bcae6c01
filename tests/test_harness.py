"""The lm-eval back end against the harness's own `HFLM`, on local tasks."""

import json
import shutil
import sys
from collections import Counter

import lm_eval
import mlx_lm
import numpy as np
import pytest
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

from mlxscore import MlxscoreError, wrap
from mlxscore.harness import MlxscoreLM
from mlxscore.harness.decoding import Decoding
from tests.checkpoints.test_adapters import save_peft
from tests.cli.support import succeed, write_items
from tests.tiny_models import CHAT_TEMPLATE
from tests.tokens.kinds import edit_json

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
    "writing": {
        "output_type": "generate_until",
        "doc_to_text": "{{question}}",
        "doc_to_target": "x",
        "generation_kwargs": {"until": ["e"], "max_gen_toks": 9},
    },
}
MAX_LENGTH = 48  # cuts the contexts, and rolls each text over several windows


def requests(kind, arguments):
    return [Instance(kind, {}, each, index) for index, each in enumerate(arguments)]


def both(model, **arguments):
    """This back end, and HFLM."""
    arguments = {"pretrained": str(model), "dtype": "float32", "device": "cpu", **arguments}
    return MlxscoreLM(**arguments), HFLM(**arguments)


@pytest.fixture(autouse=True)
def one_torch_thread():
    """On busy cores, torch's threads wait for each other many times longer than they work."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def copy(tiny, tmp_path):
    return shutil.copytree(tiny("llama"), tmp_path / "model")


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
        *["--model_args", f"max_length={MAX_LENGTH},dtype=auto", "--output_path", tmp_path / "out"],
        *[
            "--log_samples",
            "--trust_remote_code",
            "--batch_size",
            "auto",
            *["--apply_chat_template"] * chat,
        ],
    )

    def logprobs(samples):
        responses = [response for sample in samples for response in sample["filtered_resps"]]
        return [float(r[0] if isinstance(r, list | tuple) else r) for r in responses]

    for name in TASKS:
        [log] = (tmp_path / "out").rglob(f"samples_{name}_*.jsonl")
        found = list(map(json.loads, log.read_bytes().splitlines()))
        assert len(found) == 4
        if name == "writing":
            assert [each["resps"] for each in found] == [each["resps"] for each in expected[name]]
        else:
            assert logprobs(found) == pytest.approx(logprobs(expected[name]), abs=5e-4)
    [results] = (tmp_path / "out").rglob("results_*.json")
    assert json.loads(results.read_bytes())["chat_template"] == (CHAT_TEMPLATE if chat else None)


def test_greedy_generations_of_a_real_model_equal_those_of_hflm():
    ours, theirs = both("HuggingFaceTB/SmolLM2-135M-Instruct", batch_size=5)
    starts = ["The capital of Poland is", "def add(a, b):", "Q: 2 + 3?\nA:", "Zażółć", "1, 2, 3,"]
    questions = ["Say yes.", "Name a fruit.", "Is ice cold?", "What is 6 times 7?", "Hello"]
    chats = [ours.apply_chat_template([{"role": "user", "content": each}]) for each in questions]
    arguments = [
        *((start, {"until": ["\n\n", "."], "max_gen_toks": 8}) for start in starts),
        *(
            (f"{start} a", {"until": "e", "do_sample": False, "max_new_tokens": 6})
            for start in starts
        ),
        *(
            (each, {"until": [], "max_gen_toks": 6, "repetition_penalty": 1.5})
            for each in questions
        ),
        *((chat, {"until": [], "max_gen_toks": 10}) for chat in chats),
    ]
    asked = requests("generate_until", arguments)
    texts = ours.generate_until(asked)
    assert texts == theirs.generate_until(asked)
    assert len(texts) == 20 and "return a + b" in texts[1]


def test_the_models_own_repetition_penalty_applies(copy):
    asked = requests("generate_until", [("The river is long.", {"max_gen_toks": 30})])
    without = MlxscoreLM(copy).generate_until(asked)
    edit_json(copy / "generation_config.json", repetition_penalty=3.0, _from_model_config=False)
    ours, theirs = both(copy)
    assert ours.generate_until(asked) == theirs.generate_until(asked) != without


def test_samples_follow_the_distribution_of_transformers_and_the_seed(tiny, monkeypatch):
    monkeypatch.setattr(Decoding, "text", lambda self, ids, _: ids[0])  # lone bytes decode alike
    ours, theirs = both(tiny("llama"))
    settings = {"do_sample": True, "temperature": 0.4, "top_k": 6, "top_p": 0.8}
    first = theirs.model.generate(
        torch.tensor([theirs.tok_encode("The river")]),
        **settings,
        max_new_tokens=1,
        output_scores=True,
        return_dict_in_generate=True,
    )
    expected = Counter(dict(enumerate(first.scores[0][0].softmax(-1).tolist())))
    asked = requests("generate_until", [("The river", settings | {"max_gen_toks": 1})] * 400)

    def sampled(asked):
        np.random.seed(0)
        return ours.generate_until(asked)

    counts = Counter(sampled(asked))
    assert len(counts) > 1 and counts.keys() == (+expected).keys()
    assert all(abs(count / 400 - expected[token]) < 0.07 for token, count in counts.items())
    assert sampled(asked[:20]) == sampled(asked[:20])


@pytest.mark.parametrize("add_bos_token", [None, True, False])
@pytest.mark.parametrize("adds_its_own", [False, True])
def test_bos_is_added_as_hflm_adds_it(copy, add_bos_token, adds_its_own):
    edit_json(copy / "tokenizer_config.json", bos_token="<|im_start|>")
    if adds_its_own:
        tokenizer = HFLM(str(copy), device="cpu", add_bos_token=True).tokenizer
        tokenizer.backend_tokenizer.save(str(copy / "tokenizer.json"))
    ours, theirs = both(copy, add_bos_token=add_bos_token)
    for text in ("The river", "<|im_start|>The river"):
        assert ours.tok_encode(text) == theirs.tok_encode(text)
    wanted = adds_its_own if add_bos_token is None else add_bos_token
    assert (ours.tok_encode("The river")[0] == 1) == wanted


def test_a_peft_adapter_scores_as_in_hflm(tiny, tmp_path):
    save_peft(tiny(), tmp_path)
    asked = requests("loglikelihood", [("The river", " is long.")])
    [(ours, _)], [(theirs, _)] = (
        lm.loglikelihood(asked) for lm in both(tiny(), peft=str(tmp_path))
    )
    assert ours == pytest.approx(theirs, abs=5e-4)


def test_a_template_gets_its_arguments_and_may_lack_a_system_role(copy):
    refusing = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}"
    template = refusing + CHAT_TEMPLATE + "{{ enable_thinking }} {{ effort }}"
    (copy / "chat_template.jinja").write_text(template)
    ours, theirs = both(copy, enable_thinking=False, chat_template_args={"effort": "low"})
    history = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    assert ours.apply_chat_template(history) == theirs.apply_chat_template(history)
    assert ours.apply_chat_template(history).endswith("False low")


def test_no_answer_is_scored_inside_a_thought(copy):
    thinking = CHAT_TEMPLATE + "{% if add_generation_prompt %}<think>{% endif %}"
    (copy / "chat_template.jinja").write_text(thinking)
    ours, theirs = both(copy)
    context = ours.apply_chat_template([{"role": "user", "content": "Why?"}])
    [(found, _)] = ours.loglikelihood(requests("loglikelihood", [(context, "A")]))
    [(expected, _)] = theirs.loglikelihood(requests("loglikelihood", [(f"{context}</think>", "A")]))
    assert found == pytest.approx(expected, abs=5e-4)


def test_a_thought_is_cut_from_a_generation_as_in_hflm(tiny):
    asked = requests("generate_until", [("The river is long.", {"max_gen_toks": 12})])
    plain = MlxscoreLM(tiny("llama"))
    [whole] = plain.generate_until(asked)
    letter = next(each for each in whole if each.isascii() and each.isalpha())
    for end in (letter, str(*plain.tok_encode(letter))):
        ours, theirs = both(tiny("llama"), enable_thinking=True, think_end_token=end)
        assert ours.generate_until(asked) == theirs.generate_until(asked) != [whole]


def test_an_argument_that_would_change_the_model_is_refused_before_loading():
    with pytest.raises(MlxscoreError, match="cannot honour load_in_4bit=True"):
        MlxscoreLM("./absent", load_in_4bit=True)


def test_a_wrapped_model_runs_as_a_loaded_one(tiny):
    wrapped, loaded = MlxscoreLM(wrap(*mlx_lm.load(tiny("llama")))), MlxscoreLM(tiny("llama"))
    asked = requests("generate_until", [(text, {"max_gen_toks": 5}) for text in ("The river", "")])
    assert wrapped.generate_until(asked) == loaded.generate_until(asked)
    assert wrapped.generate_until([]) == []


def test_a_gemma_gets_one_bos_by_default(tiny, tmp_path):
    gemma = shutil.copytree(tiny("gemma3_text"), tmp_path / "gemma")
    file = gemma / "tokenizer.json"
    file.write_text(file.read_text().replace("<|im_start|>", "<bos>"))
    edit_json(gemma / "tokenizer_config.json", bos_token="<bos>")
    default, without = MlxscoreLM(gemma), MlxscoreLM(gemma, add_bos_token=False)
    assert default.tok_encode("The river") == [1, *without.tok_encode("The river")]
    asked = requests("loglikelihood_rolling", [("The river",)])
    assert default.loglikelihood_rolling(asked) == without.loglikelihood_rolling(asked)


def test_mixed_runs_in_float16(tiny, monkeypatch):
    monkeypatch.setenv("MLXSCORE_FORCE_MIXED", "1")
    asked = requests("loglikelihood", [("The river is", " long."), ("Answer:", " A B C")])
    exact, mixed = (
        np.array(MlxscoreLM(str(tiny()), dtype).loglikelihood(asked))
        for dtype in ("float32", "mixed")
    )
    assert 1e-4 < abs(mixed - exact).max() < 0.02
