import json
import re
import shutil

import mlx.core as mx
import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load_file, save_file
from transformers.convert_slow_tokenizer import bytes_to_unicode

import mlxscore
from mlxscore.checkpoints import convert
from mlxscore.checkpoints.transfer import transfer, transfer_rows
from mlxscore.errors import MlxscoreError
from mlxscore.reference import load_reference, reference_logprob
from mlxscore.tokens.mapping import Origin
from tests.tokens.kinds import ROLES, as_saved, copy_files, edit_json, train

EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
QWEN_TOKENS, END_OF_TEXT = 151665, 151643


@pytest.fixture(scope="module")
def qwen(tiny, data, tmp_path_factory):
    """A narrow, untied qwen2 model with the real vocabulary, padding rows and all."""
    model = tiny(
        "qwen2",
        vocab_size=151936,
        hidden_size=16,
        tie_word_embeddings=False,
        bos_token_id=END_OF_TEXT,
        eos_token_id=END_OF_TEXT,
    )
    folder = copy_files(model, tmp_path_factory.mktemp("qwen"))
    for file in (data / "qwen2.5-1.5b").glob("tokenizer*"):
        shutil.copyfile(file, folder / file.name)
    return folder


@pytest.fixture(scope="module", params=["metaspace", "prepend"])
def polish(request, data, qwen, tmp_path_factory):
    stand_in = data / "polish-32k" / request.param
    return stand_in, transfer(qwen, tmp_path_factory.mktemp("polish"), stand_in)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A small SentencePiece-style tokenizer."""
    folder = tmp_path_factory.mktemp("small")
    train("across-spaces", ["Która rzeka jest długa? The river"]).save(f"{folder}/tokenizer.json")
    (folder / "tokenizer_config.json").write_text(json.dumps(ROLES))
    return folder


def weights(folder):
    return load_file(folder / "model.safetensors")


def test_every_row_equals_a_numpy_calculation(qwen, polish):
    stand_in, result = polish
    old, new, symbols = as_saved(qwen), as_saved(stand_in), bytes_to_unicode()
    pieces = [slice(QWEN_TOKENS), [END_OF_TEXT], [END_OF_TEXT]]  # <unk>, <s>, </s>
    copied = 0
    for token in map(new.id_to_token, range(3, 32000)):
        text = token.replace("▁", " ")
        raw = [int(token[3:5], 16)] if re.fullmatch("<0x..>", token) else text.encode()
        same = old.token_to_id("".join(symbols[byte] for byte in raw))
        pieces.append(old.encode(text).ids if same is None else [same])
        copied += same is not None
    before, after = weights(qwen), weights(result.folder)
    for name in (EMBEDDING, HEAD):
        expected = [before[name][ids].mean(axis=0, dtype=np.float64) for ids in pieces]
        np.testing.assert_allclose(after.pop(name), expected, rtol=0, atol=1e-7)
    assert all(np.array_equal(tensor, before[name]) for name, tensor in after.items())
    assert result.routes == {"copied": copied, "averaged": 31997 - copied, "role": 2, "mean": 1}
    for file in ("config.json", "generation_config.json"):
        config = json.loads((result.folder / file).read_bytes())
        assert (config["bos_token_id"], config["eos_token_id"]) == (1, 2)


def test_the_converted_result_scores_polish_items_as_torch_does(polish, data, tmp_path):
    stand_in, result = polish
    converted = convert(result.folder, tmp_path, tokenizer=stand_in)
    assert converted.notes == ()
    items = pl.read_parquet(data / "global-mmlu/pl").sample(4, seed=0).iter_rows(named=True)
    template = "Pytanie: {question}\nA. {option_a}\nB. {option_b}\nC. {option_c}\nOdpowiedź:"
    pairs = [
        (template.format(**item), continuation)
        for item in items
        for continuation in (" A", f" B. {item['option_b']}")
    ]
    scores = mlxscore.load(str(converted.folder)).loglikelihood(pairs)
    reference, saved = load_reference(result.folder), as_saved(stand_in)
    for (context, continuation), score in zip(pairs, scores, strict=True):
        start = saved.encode(context).ids
        rest = saved.encode(context + continuation).ids[len(start) :]
        assert score.tokens == len(rest)
        expected = reference_logprob(reference, start, rest)
        assert score.logprob == pytest.approx(expected, abs=5e-4 * len(rest))


def test_its_own_tokenizer_changes_no_real_row(qwen, tmp_path):
    result = transfer(qwen, tmp_path, qwen)
    assert result.routes["copied"] == QWEN_TOKENS
    for name in (EMBEDDING, HEAD):
        assert np.array_equal(weights(tmp_path)[name], weights(qwen)[name][:QWEN_TOKENS])


def test_narrow_rows_are_averaged_in_float32_and_padding_is_left_out():
    matrix = mx.array([[256.0], [1.0], [1.0], [-256.0], [999.0]], mx.bfloat16)  # 256 + 1 is 256
    rows = transfer_rows(matrix, [Origin("averaged", (0, 1, 2, 3)), Origin("mean")], real_rows=4)
    assert rows.dtype == mx.bfloat16 and rows.tolist() == [[0.5], [0.5]]


@pytest.mark.parametrize("family", ["qwen2", "gpt2"])
def test_a_tied_model_stays_tied_and_is_made_once(tiny, small, tmp_path, family):
    assert not transfer(tiny(family), tmp_path, small).reused
    model = load_reference(tmp_path)
    assert model.get_output_embeddings().weight is model.get_input_embeddings().weight
    assert len(model.get_input_embeddings().weight) == as_saved(small).get_vocab_size()
    assert transfer(tiny(family), tmp_path, small).reused
    with pytest.raises(MlxscoreError, match="already holds a model"):
        transfer(tiny(family), tmp_path, small, rule="strings")


@pytest.mark.parametrize("rule", ["bytes", "strings"])
def test_the_comparison_names_the_rule_even_after_rounding(tiny, small, tmp_path, rule):
    theirs = transfer(tiny(), tmp_path / "theirs", small, rule).folder
    rounded = convert(theirs, tmp_path / "rounded", dtype="bfloat16").folder
    for checkpoint in (theirs, rounded):
        assert transfer(tiny(), tmp_path / "ours", small, compare=checkpoint).reproduced_by == (
            rule,
        )


def test_one_changed_row_is_reproduced_by_neither_rule(tiny, small, tmp_path):
    theirs = transfer(tiny(), tmp_path / "theirs", small).folder
    (theirs / "mlxscore.json").unlink()
    tensors = weights(theirs)
    tensors[EMBEDDING][[1, 20], 0] += 1e-3
    save_file(tensors, theirs / "model.safetensors")
    result = transfer(tiny(), tmp_path / "ours", small, compare=theirs)
    by_bytes, by_strings = result.comparison.values()
    assert result.reproduced_by == ()
    assert by_bytes.equal_text_rows == by_bytes.text_rows - 1
    assert by_bytes.differing_control_tokens == ("<s>",)
    assert by_bytes.mean_cosine > 0.999 > by_strings.mean_cosine


def test_mistakes_are_refused_before_anything_is_written(tiny, small, tmp_path):
    dest = tmp_path / "dest"
    with pytest.raises(MlxscoreError, match="no rule 'byte'"):
        transfer(tiny(), dest, small, rule="byte")
    with pytest.raises(MlxscoreError, match="token 0 is"):
        transfer(tiny(), dest, small, compare=tiny())
    with pytest.raises(MlxscoreError, match="is quantised"):
        transfer(convert(tiny(), tmp_path / "4bit", bits=4).folder, dest, small)
    narrower = transfer(tiny(hidden_size=64), tmp_path / "other", small).folder
    with pytest.raises(MlxscoreError, match="64 wide"):
        transfer(tiny(), dest, small, compare=narrower)
    damaged = copy_files(small, tmp_path / "damaged")
    edit_json(damaged / "tokenizer.json", decoder=None)
    with pytest.raises(MlxscoreError, match="loses text"):
        transfer(tiny(), dest, damaged)
    assert not dest.exists()
