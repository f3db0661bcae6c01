import json
import subprocess
import sys

import pytest
from transformers import AutoTokenizer

from mlxscore.errors import MlxscoreError
from mlxscore.tokens import load_tokenizer
from tests.tokens.kinds import REAL, as_saved, copy_files, edit_json, ids_of

QWEN, METASPACE, PREPEND = REAL
POLISH = "Pytanie: Która rzeka płynie przez Łódź?\nOdpowiedź:"


def beside_qwen2(source, dest):
    (copy_files(source, dest) / "config.json").write_text('{"model_type": "qwen2"}')
    return dest


@pytest.fixture
def copy(folder, tmp_path):
    return copy_files(folder("across-spaces"), tmp_path / "copy")


@pytest.fixture
def damaged(folder, tmp_path):
    """What a training script saves after loading a foreign tokenizer beside a qwen2 config."""
    theirs = AutoTokenizer.from_pretrained(beside_qwen2(folder(PREPEND), tmp_path / "loaded"))
    theirs.save_pretrained(tmp_path / "damaged")
    return tmp_path / "damaged"


@pytest.mark.parametrize("name", [METASPACE, PREPEND])
def test_a_qwen2_config_does_not_replace_the_pipeline(folder, tmp_path, name):
    tokenizer = load_tokenizer(beside_qwen2(folder(name), tmp_path))
    context, continuation = ids_of(tokenizer, POLISH, " A")
    assert context + continuation == as_saved(tmp_path).encode(f"{POLISH} A").ids
    assert (tokenizer.size, tokenizer.bos_id, tokenizer.eos_id) == (32000, 1, 2)


def test_a_damaged_pipeline_is_refused(damaged):
    with pytest.raises(MlxscoreError, match=r"loses text.*--tokenizer"):
        load_tokenizer(damaged)


def test_the_reference_stands_in_for_a_damaged_pipeline(damaged, folder):
    tokenizer = load_tokenizer(damaged, folder(PREPEND))
    context, continuation = ids_of(tokenizer, POLISH, " A")
    assert context + continuation == as_saved(folder(PREPEND)).encode(f"{POLISH} A").ids
    assert tokenizer.size == 32000
    assert "Using the reference" in tokenizer.notes[0]


def test_a_token_that_the_chat_template_needs_is_not_dropped(damaged, folder):
    (damaged / "chat_template.jinja").write_text("{{ messages[0].content }}<|endoftext|>")
    with pytest.raises(MlxscoreError, match=r"token 32000 is '<\|endoftext\|>'"):
        load_tokenizer(damaged, folder(PREPEND))


def test_the_probes_tell_the_two_ways_of_prepending_apart(folder):
    assert load_tokenizer(folder(PREPEND), folder(PREPEND)).notes == ()
    assert "encodes ' A' differently" in load_tokenizer(folder(METASPACE), folder(PREPEND)).notes[0]


@pytest.mark.parametrize("change", ["token", "merge", "added"])
def test_the_first_difference_is_named(copy, folder, change):
    backend = as_saved(copy)
    saved = json.loads(backend.to_str())
    vocabulary, merges = saved["model"]["vocab"], saved["model"]["merges"]
    if change == "token":
        first, second = backend.id_to_token(40), backend.id_to_token(50)
        vocabulary[first], vocabulary[second] = 50, 40
        expected = f"token 40 is {second!r}, and in the reference {first!r}"
    elif change == "merge":
        merges[3], merges[4] = merges[4], merges[3]
        expected = f"merge 3 is {merges[3]}, and in the reference {merges[4]}"
    else:
        size = backend.get_vocab_size()
        saved["added_tokens"].append(saved["added_tokens"][0] | {"id": size, "content": "<new>"})
        expected = f"token {size} is '<new>', and in the reference missing"
    edit_json(copy / "tokenizer.json", **saved)
    with pytest.raises(MlxscoreError) as refusal:
        load_tokenizer(copy, folder("across-spaces"))
    assert expected in str(refusal.value)


def test_what_training_left_behind_is_ignored(copy, loaded):
    backend = as_saved(copy)
    backend.enable_truncation(4)
    backend.enable_padding(length=500)
    backend.model.dropout = 0.5
    (copy / "tokenizer.json").write_text(backend.to_str(), encoding="utf-8-sig")
    tokenizer, clean = load_tokenizer(copy), loaded("across-spaces")
    assert ids_of(tokenizer, POLISH, " A") == ids_of(clean, POLISH, " A")
    assert tokenizer.digest == clean.digest


def test_the_digest_covers_the_chat_template(copy, loaded):
    (copy / "chat_template.jinja").write_text("{{ messages[0].content }}")
    assert load_tokenizer(copy).digest != loaded("across-spaces").digest


def test_a_processors_template_is_read_and_leaves_the_digest(copy, loaded):
    template = "<|user|>{{ messages[0].content }}<|assistant|>"
    (copy / "chat_template.json").write_text(json.dumps({"chat_template": template}))
    tokenizer = load_tokenizer(copy)
    expected = as_saved(copy).encode("<|user|>the<|assistant|>", add_special_tokens=False).ids
    assert ids_of(tokenizer, "the", "?", chat=True)[0][: len(expected)] == expected
    assert tokenizer.digest == loaded("across-spaces").digest
    edit_json(copy / "tokenizer_config.json", chat_template="{{ messages[0].content }}")
    assert load_tokenizer(copy).chat_template == "{{ messages[0].content }}"


@pytest.mark.parametrize(
    ("family", "bos", "opening"),
    [
        ("gemma4", "<bos>", [1]),
        ("gemma2", "<bos>", [1]),
        ("gemma2", "<s>", []),
        ("llama", "<bos>", []),
    ],
)
def test_a_gemma_gets_the_bos_that_its_tokenizer_omits(copy, family, bos, opening):
    for file in copy.glob("*.json"):
        file.write_text(file.read_text().replace('"<s>"', f'"{bos}"'))
    edit_json(copy / "tokenizer.json", post_processor=None)
    digest, text = load_tokenizer(copy).digest, as_saved(copy).encode("the").ids
    (copy / "config.json").write_text(json.dumps({"model_type": family}))
    tokenizer = load_tokenizer(copy)
    assert ids_of(tokenizer, "the", " A")[0] == opening + text
    assert ids_of(tokenizer, "the", " A", bos="never")[0] == text
    assert tokenizer.digest == digest


def test_files_that_disagree_on_bos_are_read_as_transformers_reads_them(copy):
    edit_json(copy / "tokenizer_config.json", add_bos_token=False)
    tokenizer = load_tokenizer(copy)
    assert ids_of(tokenizer, "the", " A")[0][0] == AutoTokenizer.from_pretrained(copy).encode("")[0]
    assert "tokenizer.json decides" in tokenizer.notes[0]


def test_a_token_listed_only_in_the_settings_gets_its_id(copy):
    size = as_saved(copy).get_vocab_size()
    token = {"content": "<|done|>", "special": True}
    edit_json(copy / "tokenizer_config.json", added_tokens_decoder={size: token}, eos_token=token)
    assert load_tokenizer(copy).eos_id == size
    edit_json(copy / "tokenizer_config.json", added_tokens_decoder={size + 5: token})
    with pytest.raises(MlxscoreError, match="from the same tokenizer"):
        load_tokenizer(copy)


def test_stale_config_ids_do_not_stop_generation(copy):
    (copy / "generation_config.json").write_text('{"eos_token_id": [5, 300, 151643]}')
    assert load_tokenizer(copy).stop_ids == {2, 5}


@pytest.mark.parametrize("file", ["tokenizer.json", "tokenizer_config.json"])
def test_a_truncated_file_is_named(copy, file):
    (copy / file).write_bytes((copy / file).read_bytes()[:30])
    with pytest.raises(MlxscoreError, match=f"{file} is damaged"):
        load_tokenizer(copy)


def test_the_mend_for_vocabulary_and_merges_alone_works(folder, tmp_path):
    saved = as_saved(folder("distilbert/distilgpt2"))
    saved.model.save(str(tmp_path))
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer"}')
    with pytest.raises(MlxscoreError, match=r"no tokenizer.json.*save_pretrained"):
        load_tokenizer(tmp_path)
    AutoTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path)
    assert load_tokenizer(tmp_path).backend.encode(POLISH).ids == saved.encode(POLISH).ids


@pytest.mark.parametrize("name", ["across-spaces", "digit-groups", METASPACE, PREPEND])
@pytest.mark.parametrize("family", ["qwen2", "llama"])
def test_mlx_lm_reads_a_saved_tokenizer_rightly(loaded, folder, tiny, tmp_path, name, family):
    import mlx_lm

    loaded(name).save(copy_files(tiny(family), tmp_path))
    _, theirs = mlx_lm.load(str(tmp_path))
    assert theirs.encode(POLISH) == as_saved(folder(name)).encode(POLISH).ids
    assert theirs.decode(theirs.encode(POLISH, add_special_tokens=False)) == POLISH
    assert len(theirs.get_vocab()) == loaded(name).size


@pytest.mark.parametrize(
    "name", [PREPEND, "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
)
def test_saving_keeps_the_digest(loaded, tmp_path, name):
    loaded(name).save(tmp_path)
    assert load_tokenizer(tmp_path).digest == loaded(name).digest


def test_plain_encoding_imports_neither_transformers_nor_mlx(copy):
    script = """
import pathlib, sys
from mlxscore import requests, tokens
tokenizer = tokens.load_tokenizer(pathlib.Path(sys.argv[1]))
tokens.encode(tokenizer, [requests.Prompt("p", "a <s>", (" b",))], requests.Encoding())
print({"transformers", "mlx"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script, copy], text=True) == "set()\n"
