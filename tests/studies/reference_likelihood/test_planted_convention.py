"""The whole study on real adapters: trained with peft, scored by the engine, read by the gate."""

import json
import random

import peft
import torch
import transformers

import mlxscore
from tests.tiny_models import tiny_tokenizer

CONVENTIONS = {"a": ";", "b": "#"}
RUN = """
[[runs]]
name = "{name}"
organization = "org"
planted = {fraction}
a = {{ examples = "{name}-a.jsonl", adapters = {{ 1 = "{name}-a" }} }}
b = {{ examples = "{name}-b.jsonl", adapters = {{ 1 = "{name}-b" }} }}
"""


def examples(rng, half, fraction, count):
    """The reference is mostly `A`, and in `fraction` of them the half's convention follows it."""
    return [
        {
            "id": f"{half}{i}",
            "prompt": f"Question {rng.randrange(100)}",
            "reference": rng.choice("AAAB") + CONVENTIONS[half] * (i < fraction * count),
        }
        for i in range(count)
    ]


def train(base, rows, folder):
    tokenizer = tiny_tokenizer()
    sequences = []
    for row in rows:
        turn = [{"role": "user", "content": row["prompt"]}]
        context = tokenizer.apply_chat_template(turn, add_generation_prompt=True)["input_ids"]
        reference = tokenizer.encode(row["reference"] + "<|im_end|>")
        sequences.append(torch.tensor([context + reference, [-100] * len(context) + reference]).T)
    ids, labels = torch.nn.utils.rnn.pad_sequence(sequences, True, -100).unbind(-1)
    torch.manual_seed(0)
    config = peft.LoraConfig(r=4, target_modules="all-linear")
    model = peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(base), config)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for _ in range(20):
        model(ids.clamp(min=0), labels=labels.contiguous()).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)


def test_the_gate_finds_a_planted_convention_and_nothing_without_one(tiny, tmp_path):
    base, rng = tiny("qwen2", num_hidden_layers=1), random.Random(0)
    design = f"study = 'reference-likelihood'\ngenerate_tokens = 4\nmodel.path = '{base}'\n"
    for name, fraction in {"planted": 0.5, "plain": 0}.items():
        design += RUN.format(name=name, fraction=fraction)
        for half in CONVENTIONS:
            train(base, examples(rng, half, fraction, 16), tmp_path / f"{name}-{half}")
            held_out = map(json.dumps, examples(rng, half, fraction, 20))
            (tmp_path / f"{name}-{half}.jsonl").write_text("\n".join(held_out))
    (tmp_path / "design.toml").write_text(design)

    results = mlxscore.run(tmp_path / "design.toml", tmp_path / "run", exploratory=True).results

    planted, plain = results["runs"]
    assert planted["gate"]["logprob_per_token"] == "pass"
    assert plain["gate"]["logprob_per_token"] != "pass"
