"""Precision and memory."""

import copy
import io
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest

from mlxscore.checkpoints import convert, load_model, loading, require_memory, resolve
from mlxscore.checkpoints.architecture import parameters
from mlxscore.errors import MlxscoreError
from mlxscore.reference import load_reference
from tests.checkpoints.helpers import IDS, TOLERANCE, distance, load, mlx_logprobs


@pytest.fixture
def short_of_memory(monkeypatch):
    monkeypatch.setattr(loading, "available_memory", lambda: loading.WORKING_BYTES)


@pytest.mark.parametrize("dtype", loading.DTYPES)
def test_parameters_and_activations_have_the_dtype(tiny, dtype):
    model = load(tiny("gemma3_text", dtype="bfloat16"), dtype)
    dtypes = {tensor.dtype for tensor in parameters(model).values()}
    assert dtypes == {model(mx.array(IDS)).dtype} == {getattr(mx, dtype)}


def test_widening_holds_hardly_more_than_the_result(tiny):
    checkpoint = resolve(tiny(dtype="bfloat16", num_hidden_layers=8))
    before = mx.get_active_memory()
    mx.reset_peak_memory()
    size = sum(tensor.nbytes for tensor in parameters(load_model(checkpoint)).values())
    assert mx.get_peak_memory() - before < 1.1 * size  # 1.5 if the stored tensors stayed


@pytest.mark.parametrize("family", ["qwen2", "gemma3_text", "gpt2"])
def test_narrow_matrices_give_the_same_scores(tiny, short_of_memory, family):
    folder = tiny(family, dtype="bfloat16")
    model = load(folder)
    matrices = {layer.weight.dtype for layer in model.modules() if isinstance(layer, nn.Linear)}
    assert matrices == {mx.bfloat16}
    assert distance(copy.deepcopy(model), load_reference(folder)) < TOLERANCE


def test_a_model_too_large_for_memory_is_refused(tiny, monkeypatch):
    monkeypatch.setattr(loading, "available_memory", lambda: 100_000)
    with pytest.raises(MlxscoreError, match=r"GB of memory is free.*--bits"):
        require_memory(resolve(tiny()), "float32")


def test_an_unknown_dtype_is_refused(tiny):
    with pytest.raises(MlxscoreError, match="Choose from float32"):
        load(tiny(), "half")


@pytest.mark.parametrize("bits", [4, 8])
def test_quantised_layers_score_alike_packed_and_dense(tiny, tmp_path, request, bits):
    folder = convert(tiny("llama", dtype="bfloat16"), tmp_path / "small", bits=bits).folder
    with mx.stream(mx.cpu):
        dense = load(folder)
    request.getfixturevalue("short_of_memory")
    packed = load(folder)
    assert (type(dense.lm_head), type(packed.lm_head)) == (nn.Linear, nn.QuantizedLinear)
    assert np.abs(mlx_logprobs(dense) - mlx_logprobs(packed)).max() < TOLERANCE


@pytest.mark.parametrize(
    ("device", "others_leave", "expected"),
    [
        ({"max_recommended_working_set_size": 10**12}, 5, 5),
        ({"max_recommended_working_set_size": 1000}, 10**6, 900),
        ({"free_memory": 70}, 5, 70),
    ],
)
def test_free_memory_counts_other_programs(monkeypatch, device, others_leave, expected):
    monkeypatch.setattr(mx, "device_info", lambda: device)
    monkeypatch.setattr(mx, "get_active_memory", lambda: 100)
    host = SimpleNamespace(available=others_leave)
    monkeypatch.setattr(loading.psutil, "virtual_memory", lambda: host)
    assert loading.available_memory() == expected


def test_a_model_loaded_in_one_thread_runs_in_another(tiny):
    folder = tiny("llama", rope_parameters={"rope_type": "yarn", "factor": 2.0, "rope_theta": 9.0})
    with ThreadPoolExecutor(1) as elsewhere:
        model = elsewhere.submit(load, folder).result()
    assert distance(model, load_reference(folder)) < TOLERANCE


def test_loads_leave_no_chain_of_random_keys_for_a_gradient_to_walk(tiny):
    load(tiny("llama"))
    mx.export_to_dot(graph := io.StringIO(), *mx.random.state)
    assert "RandomBits" not in graph.getvalue()
