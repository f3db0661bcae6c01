import hashlib
import json
import resource
import shutil
import signal
import subprocess
import sys

import mlx.core as mx
import mlx_lm
import numpy as np
import pytest
import tokenizers
import torch
from filelock import FileLock
from safetensors.torch import load_file, save_file

from mlxscore.checkpoints import convert, open_tokenizer, resolve, writer
from mlxscore.errors import MlxscoreError
from mlxscore.reference import load_reference
from tests.checkpoints.helpers import (
    TOLERANCE,
    distance,
    edit_json,
    edited,
    load,
    mlx_logprobs,
    resharded,
)

POLISH = "Zażółć gęślą jaźń.\nOdpowiedź: A"


@pytest.fixture
def dest(tmp_path):
    return tmp_path / "new folder" / "model ż"


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(writer, "SHARD_BYTES", 200_000)


def stored(folder):
    return {
        name: (tensor.dtype, tensor.shape, tensor.view(torch.uint8).numpy().tobytes())
        for shard in folder.glob("*.safetensors")
        for name, tensor in load_file(shard).items()
    }


def state(folder):
    return {path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.iterdir()}


def test_a_template_in_a_file_of_its_own_is_copied(tiny, tmp_path, dest):
    source = edited(tiny(), tmp_path)
    (source / "chat_template.jinja").unlink()
    (source / "chat_template.json").write_text('{"chat_template": "{{ messages[0].content }}"}')
    convert(source, dest)
    assert (dest / "chat_template.json").read_text() == (source / "chat_template.json").read_text()


def test_tensors_are_kept_bit_for_bit(tiny, tmp_path, dest, small_shards):
    source = resharded(tiny("llama"), tmp_path / "shards")
    convert(source, dest)
    assert len(resolve(dest).files) > 1
    assert stored(dest) == stored(source)


@pytest.mark.parametrize("family", ["qwen2", "llama", "qwen3", "gemma3_text", "gpt2"])
def test_mlxscore_mlx_lm_and_transformers_all_read_the_result(tiny, dest, family):
    source = tiny(family, hidden_size=64) if family == "gemma3_text" else tiny(family)
    convert(source, dest)
    reference = load_reference(source)
    assert distance(load(dest), reference) < TOLERANCE
    assert distance(mlx_lm.load(dest)[0], reference) < TOLERANCE
    assert distance(load(source), load_reference(dest)) < TOLERANCE


def test_the_record_gives_source_and_hashes(tiny, dest):
    convert(tiny(), dest)
    record = json.loads((dest / "mlxscore.json").read_text())
    assert (record["format"], record["source"], record["revision"]) == (1, str(tiny()), None)
    assert record["source_weights"] == resolve(tiny()).weights_digest
    assert record["tokenizer"] == open_tokenizer(resolve(dest)).digest
    assert record["files"] == {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest()
        for path in dest.iterdir()
        if path.name != "mlxscore.json"
    }


def test_a_dtype_rounds_as_torch_does(tiny, dest):
    convert(tiny(), dest, dtype="bfloat16")
    assert stored(dest) == stored(tiny(dtype="bfloat16"))


def test_float16_overflow_is_refused(tiny, tmp_path, dest):
    source = edited(tiny(), tmp_path)
    tensors = load_file(tiny() / "model.safetensors")
    tensors["model.norm.weight"][0] = 1e5
    save_file(tensors, source / "model.safetensors")
    with pytest.raises(MlxscoreError, match=r"model\.norm\.weight has values too large"):
        convert(source, dest, dtype="float16")


@pytest.mark.parametrize(("family", "bits"), [("qwen2", 4), ("llama", 8), ("gpt2", 8)])
def test_quantised_weights_lie_within_a_step_and_mlx_lm_reads_them(tiny, dest, family, bits):
    convert(tiny(family), dest, bits=bits)
    model = load(dest)
    assert np.abs(mlx_logprobs(mlx_lm.load(dest)[0]) - mlx_logprobs(model)).max() < TOLERANCE
    exact, rounded = (each.layers[0].mlp for each in (load(tiny(family)), model))
    name = "c_fc" if family == "gpt2" else "up_proj"
    step = (exact[name].weight.max() - exact[name].weight.min()) / (2**bits - 1)
    error = mx.abs(exact[name].weight - rounded[name].weight).max()
    assert step / 10 < error < step
    with pytest.raises(MlxscoreError, match="quantised already"):
        convert(dest, dest.with_name("twice"), bits=4)


@pytest.mark.parametrize("variant", ["metaspace", "prepend"])
def test_a_foreign_tokenizer_survives_mlx_lm(tiny, data, tmp_path, dest, variant):
    reference = data / "polish-32k" / variant
    source = edited(tiny(vocab_size=32_000, hidden_size=32), tmp_path)
    for path in reference.iterdir():
        shutil.copyfile(path, source / path.name)
    convert(source, dest, tokenizer=reference)
    expected = tokenizers.Tokenizer.from_file(str(reference / "tokenizer.json")).encode(POLISH).ids
    assert mlx_lm.load(dest)[1].encode(POLISH) == expected
    with pytest.raises(MlxscoreError):
        convert(source, dest.with_name("other"), tokenizer=tiny())
    assert not dest.with_name("other").exists()


def test_finished_work_is_not_repeated(tiny, dest):
    dest.mkdir(parents=True)
    assert not convert(tiny(), dest).reused
    before = state(dest)
    assert convert(tiny(), dest).reused
    assert state(dest) == before


def test_other_data_is_never_overwritten(tiny, tmp_path, dest):
    convert(tiny(), dest)
    source = edited(tiny(), tmp_path)
    before = state(dest), state(source)
    with pytest.raises(MlxscoreError, match="differs in source weights"):
        convert(tiny(seed=1), dest)
    with pytest.raises(MlxscoreError, match="differs in recipe"):
        convert(tiny(), dest, bits=8)
    for taken in (source, source / "config.json"):
        with pytest.raises(MlxscoreError, match="already holds other data"):
            convert(source, taken)
    assert (state(dest), state(source)) == before


def test_a_damaged_result_is_neither_scored_nor_reused(tiny, dest):
    convert(tiny(), dest)
    shard = dest / "model.safetensors"
    shard.write_bytes(shard.read_bytes()[:-4] + b"oops")
    for use in (lambda: resolve(dest), lambda: convert(tiny(), dest)):
        with pytest.raises(MlxscoreError, match=r"model\.safetensors has changed"):
            use()


def test_a_newer_format_is_refused(tiny, dest):
    convert(tiny(), dest)
    edit_json(dest / "mlxscore.json", format=2)
    for use in (lambda: resolve(dest), lambda: convert(tiny(), dest)):
        with pytest.raises(MlxscoreError, match="format version 2"):
            use()


def test_a_second_writer_is_turned_away(tiny, dest):
    lock = FileLock(dest.with_name(f".{dest.name}.lock"))
    with lock, pytest.raises(MlxscoreError, match="Another process"):
        convert(tiny(), dest)
    assert not dest.exists()


def test_a_full_disk_is_explained_and_the_command_resumes(tiny, dest, small_shards):
    source, limits = tiny(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(MlxscoreError, match=r"Cannot write .* Make room"):
            convert(source, dest)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not dest.exists()
    convert(source, dest)
    assert stored(dest) == stored(source)


KILLED_IN_THE_THIRD_SHARD = """
import itertools, os, signal, sys
sys.modules["torch"] = None  # as for a user without it
from mlxscore.checkpoints import convert, writer

writer.SHARD_BYTES = 200_000
shards = itertools.count(1)
os.fsync = lambda file: next(shards) == 3 and os.kill(os.getpid(), signal.SIGKILL)
convert(*sys.argv[1:])
"""


def test_after_a_kill_the_command_keeps_its_finished_shards(tiny, dest, small_shards):
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_THE_THIRD_SHARD, tiny(), dest])
    assert killed.returncode == -signal.SIGKILL
    assert not dest.exists()
    finished = {path.name: path.stat().st_mtime_ns for path in dest.parent.glob(".*/*.safetensors")}
    assert len(finished) == 2
    convert(tiny(), dest)
    assert finished == {name: (dest / name).stat().st_mtime_ns for name in finished}
    assert stored(dest) == stored(tiny())
    assert list(dest.parent.rglob(".*")) == []
