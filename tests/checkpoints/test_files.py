"""Finding, checking and hashing a model's files."""

import datetime
import os
import shutil
import sys

import pytest
import tokenizers
import torch

from mlxscore.checkpoints import open_tokenizer, resolve, weights
from mlxscore.checkpoints.transfer import transfer
from mlxscore.errors import MlxscoreError
from mlxscore.reference import load_reference
from tests.checkpoints.helpers import (
    TOLERANCE,
    distance,
    distance_from_torch,
    edit_json,
    edited,
    load,
    resharded,
)


@pytest.fixture
def pickled(tiny, tmp_path):
    folder = edited(tiny(), tmp_path)
    (folder / "model.safetensors").unlink()
    torch.save(load_reference(tiny()).state_dict(), folder / "pytorch_model.bin")
    return folder


def test_shards_match_torch(tiny, tmp_path):
    folder = resharded(tiny(), tmp_path / "shards")
    assert len(resolve("shards", root=tmp_path).files) > 1
    assert distance_from_torch(folder) < TOLERANCE


@pytest.mark.parametrize("with_index", [True, False])
def test_a_missing_shard_is_named(tiny, tmp_path, with_index):
    folder = resharded(tiny(), tmp_path / "shards")
    (shard,) = folder.glob("model-00002-*")
    shard.unlink()
    if not with_index:
        (folder / "model.safetensors.index.json").unlink()
    with pytest.raises(MlxscoreError, match=f"lacks {shard.name}"):
        resolve(folder)


def test_an_index_that_names_none_of_the_shards_is_passed_over(tiny, tmp_path):
    folder = resharded(tiny(), tmp_path / "shards")
    files = resolve(folder).files
    stale = {"model.norm.weight": "model-00099-of-00099.safetensors"}
    edit_json(folder / "model.safetensors.index.json", weight_map=stale)
    assert resolve(folder).files == files
    files[0].unlink()
    with pytest.raises(MlxscoreError, match=f"lacks {files[0].name}"):
        resolve(folder)


@pytest.mark.parametrize("length", [0, 100, -1])
def test_a_truncated_shard_is_named(tiny, tmp_path, length):
    folder = resharded(tiny(), tmp_path / "shards")
    (shard,) = folder.glob("model-00002-*")
    shard.write_bytes(shard.read_bytes()[:length])
    with pytest.raises(MlxscoreError, match=f"{shard.name} is truncated"):
        resolve(folder)


def test_wrong_paths_are_explained(tiny, tmp_path):
    with pytest.raises(MlxscoreError, match="There is no folder"):
        resolve(tmp_path / "absent")
    with pytest.raises(MlxscoreError, match="is a file"):
        resolve(tiny() / "model.safetensors")
    with pytest.raises(MlxscoreError, match=r"Cannot read .*config\.json"):
        resolve(tmp_path)
    shutil.copy(tiny() / "config.json", tmp_path)
    with pytest.raises(MlxscoreError, match="has no weights"):
        resolve(tmp_path)


def test_a_config_may_have_a_byte_order_mark(tiny, tmp_path):
    path = edited(tiny(), tmp_path) / "config.json"
    path.write_text(path.read_text(), encoding="utf-8-sig")
    assert resolve(path.parent).config == resolve(tiny()).config


def test_more_tokens_than_rows_are_refused(tiny):
    with pytest.raises(MlxscoreError, match="only 100 rows"):
        open_tokenizer(resolve(tiny(vocab_size=100)))


def test_a_control_token_may_lie_past_the_rows_but_a_word_may_not(tiny, tmp_path):
    folder = edited(tiny(), tmp_path)
    backend = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    backend.add_special_tokens(["<image_soft_token>"])
    backend.save(str(folder / "tokenizer.json"))
    checkpoint = resolve(folder)
    assert open_tokenizer(checkpoint).size == checkpoint.vocabulary_rows + 1
    moved = transfer(folder, tmp_path / "moved", folder, rule="strings")
    assert moved.routes["mean"] == 1
    backend.add_tokens(["ferry"])
    backend.save(str(folder / "tokenizer.json"))
    with pytest.raises(MlxscoreError, match="rows"):
        open_tokenizer(checkpoint)


def test_a_family_without_a_torch_class_is_unchecked(tiny, tmp_path):
    assert not resolve(tiny("llama")).unchecked
    checkpoint = resolve(edited(tiny("llama"), tmp_path, model_type="xverse", sliding_window=16))
    assert (checkpoint.unchecked, checkpoint.context_length) == (True, 16)


def test_the_digest_follows_weights_and_config_but_not_the_place(tiny, tmp_path):
    folder = edited(tiny(), tmp_path)
    first = resolve(folder).weights_digest
    assert resolve(shutil.copytree(folder, tmp_path / "moved")).weights_digest == first
    shutil.copy(tiny(seed=1) / "model.safetensors", folder)
    second = resolve(folder).weights_digest
    edit_json(folder / "config.json", rms_norm_eps=1e-3)
    assert len({first, second, resolve(folder).weights_digest}) == 3


def test_a_remembered_digest_notices_a_write_that_keeps_size_and_date(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "QUICKLY_HASHED_BYTES", 0)
    monkeypatch.setattr(weights, "CLOCK_TICK_SECONDS", -1)
    path = tmp_path / "weights"
    path.write_bytes(b"abc")
    before = path.stat()
    assert weights.remembered_digest(path).startswith("ba7816bf")  # FIPS 180-2's example
    with monkeypatch.context() as patch:
        patch.delattr(weights, "file_digest")
        assert weights.remembered_digest(path).startswith("ba7816bf")
    path.write_bytes(b"abd")
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.touch()
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not weights.remembered_digest(path).startswith("ba7816bf")


def test_a_pickle_is_converted_once_and_matches_torch(tiny, pickled, monkeypatch):
    resolve(pickled)
    monkeypatch.delattr(torch, "load")
    assert distance(load(pickled), load_reference(tiny())) < TOLERANCE


def test_a_pickle_of_other_objects_is_refused(pickled):
    torch.save({"saved": datetime.date(2020, 1, 1)}, pickled / "pytorch_model.bin")
    with pytest.raises(MlxscoreError, match="runs no code"):
        resolve(pickled)


def test_a_truncated_pickle_is_named(pickled):
    os.truncate(pickled / "pytorch_model.bin", 50_000)
    with pytest.raises(MlxscoreError, match=r"pytorch_model\.bin is truncated"):
        resolve(pickled)


def test_a_pickle_without_torch_says_what_to_install(pickled, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(MlxscoreError, match="pip install torch"):
        patch.setitem(sys.modules, "torch", None)
        weights.open_tensors([pickled / "pytorch_model.bin"])
