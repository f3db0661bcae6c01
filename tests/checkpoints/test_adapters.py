import json

import mlx.core as mx
import mlx_lm
import numpy as np
import peft
import pytest
import torch
import transformers
from mlx.utils import tree_flatten
from mlx_lm.tuner.utils import linear_to_lora_layers
from safetensors.torch import load_file, save_file

from mlxscore.checkpoints import convert, loading, read_adapter, resolve, with_adapter
from mlxscore.checkpoints.architecture import parameters
from mlxscore.errors import MlxscoreError
from mlxscore.reference import load_reference
from tests.checkpoints.helpers import TOLERANCE, distance, edit_json, load, mlx_logprobs
from tests.tiny_models import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")


def save_peft(base, folder, size=0.1, safe_serialization=True, **options):
    settings = {"r": 4, "lora_alpha": 12, "target_modules": "all-linear"} | options
    model = peft.get_peft_model(load_reference(base), peft.LoraConfig(**settings))
    torch.manual_seed(0)
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=size)
    model.save_pretrained(folder, safe_serialization=safe_serialization)
    return folder


def adapted(base, folder):
    return with_adapter(load(base), read_adapter(folder, resolve(base)))


def with_peft(base, folder):
    return peft.PeftModel.from_pretrained(load_reference(base), folder).eval()


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("qwen2", {"task_type": "CAUSAL_LM", "lora_dropout": 0.1}),
        ("llama", {"use_rslora": True}),
        (
            "llama",
            {
                "rank_pattern": {"q_proj": 2, r"layers\.1\.mlp\.up_proj": 8},
                "alpha_pattern": {"^model.layers.0.self_attn.v_proj": 40, "v_proj": 3},
            },
        ),
        ("gemma3_text", {"target_modules": ["v_proj"], "layers_to_transform": [1]}),
        ("gpt2", {"fan_in_fan_out": True}),
        ("qwen2", {"safe_serialization": False}),
    ],
)
def test_a_peft_adapter_matches_peft(tiny, tmp_path, family, options):
    base = tiny(family)
    reference = with_peft(base, save_peft(base, tmp_path, **options))
    assert distance(adapted(base, tmp_path), reference) < TOLERANCE
    assert distance(load(base), reference) > 0.05


def test_an_update_below_bfloat16_rounding_is_kept(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "available_memory", lambda: loading.WORKING_BYTES)
    base = tiny(dtype="bfloat16")
    reference = with_peft(base, save_peft(base, tmp_path, size=3e-4))
    effect = distance(load(base), reference)
    assert distance(adapted(base, tmp_path), reference) < effect / 100


@pytest.mark.parametrize("bits", [None, 8])
def test_an_mlx_lm_adapter_matches_mlx_lm(tiny, tmp_path, bits):
    base = convert(tiny(), tmp_path / "base", bits=bits).folder
    settings = {"rank": 4, "scale": 7.0, "dropout": 0.0}
    trained = mlx_lm.load(base)[0].freeze()
    linear_to_lora_layers(trained, 1, settings)
    mx.random.seed(0)
    tensors = {
        name: 0.05 * mx.random.normal(tensor.shape)
        for name, tensor in tree_flatten(trained.trainable_parameters())
    }
    mx.save_safetensors(str(tmp_path / "adapters.safetensors"), tensors)
    config = {"fine_tune_type": "lora", "num_layers": 1, "lora_parameters": settings}
    (tmp_path / "adapter_config.json").write_text(json.dumps(config))

    expected = mlx_logprobs(mlx_lm.load(base, adapter_path=tmp_path)[0])
    assert np.abs(mlx_logprobs(adapted(base, tmp_path)) - expected).max() < TOLERANCE
    assert np.abs(mlx_logprobs(load(base)) - expected).max() > 0.05
    edit_json(tmp_path / "adapter_config.json", fine_tune_type="dora")
    with pytest.raises(MlxscoreError, match="fine_tune_type = dora"):
        read_adapter(tmp_path, resolve(base))


def test_switching_adapters_shares_the_base_and_leaves_no_trace(tiny, tmp_path):
    model = load(tiny())
    plain = mlx_logprobs(model)
    a, b = (
        read_adapter(save_peft(tiny(), tmp_path / str(size), size), resolve(tiny()))
        for size in (0.1, 0.2)
    )
    first, other, again = (mlx_logprobs(with_adapter(model, each)) for each in (a, b, a))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)
    assert np.array_equal(mlx_logprobs(model), plain)
    assert a.digest != b.digest

    ours, base = with_adapter(model, a).layers[0].mlp.up_proj.base, model.layers[0].mlp.up_proj
    assert np.shares_memory(np.asarray(ours.weight), np.asarray(base.weight))
    assert not any("base" in name for name in parameters(model))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"use_dora": True}, "use_dora"),
        ({"bias": "all"}, "bias = all"),
        ({"lora_bias": True}, "lora_bias"),
        ({"modules_to_save": ["lm_head"]}, "modules_to_save"),
        ({"init_lora_weights": "pissa"}, "pissa"),
        ({"alora_invocation_tokens": [5]}, "alora_invocation_tokens"),
        ({"peft_type": "IA3"}, "IA3"),
        ({"a_later_feature": True}, "a_later_feature"),
        ({"r": 8}, "has rank 4"),
    ],
)
def test_a_feature_that_would_be_ignored_is_refused_by_name(tiny, tmp_path, changes, cause):
    edit_json(save_peft(tiny(), tmp_path) / "adapter_config.json", **changes)
    with pytest.raises(MlxscoreError, match=cause):
        read_adapter(tmp_path, resolve(tiny()))


def test_a_tensor_that_would_be_ignored_is_refused_by_name(tiny, tmp_path):
    save_peft(tiny(), tmp_path, target_modules=["embed_tokens", "q_proj"])
    with pytest.raises(MlxscoreError, match=r"embed_tokens\.\S+ would be ignored"):
        read_adapter(tmp_path, resolve(tiny()))

    file = save_peft(tiny(), tmp_path) / "adapter_model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    del tensors["base_model.model.model.layers.0.mlp.up_proj.lora_B.weight"]
    save_file(tensors, file)
    with pytest.raises(MlxscoreError, match=r"up_proj\.lora_A\.weight would be ignored"):
        read_adapter(tmp_path, resolve(tiny()))


@pytest.mark.parametrize(
    ("other", "cause"),
    [({"hidden_size": 64}, "maps 160 to 64 features"), ({"num_hidden_layers": 1}, "no linear")],
)
def test_an_adapter_of_another_model_is_refused(tiny, tmp_path, other, cause):
    with pytest.raises(MlxscoreError, match=cause):
        read_adapter(save_peft(tiny(), tmp_path), resolve(tiny(**other)))


def test_an_adapter_given_as_the_model_is_explained(tiny, tmp_path):
    with pytest.raises(MlxscoreError, match="holds an adapter"):
        resolve(save_peft(tiny(), tmp_path))


def test_the_language_part_of_a_multimodal_model_matches_peft(tmp_path):
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "image_size": 32}
    config = transformers.Gemma3Config(
        text_config=FAMILIES["gemma3_text"] | {"vocab_size": 320, "initializer_range": 0.1},
        vision_config=vision | {"num_attention_heads": 1},
        mm_tokens_per_image=4,
    )
    torch.manual_seed(0)
    base = tmp_path / "base"
    transformers.Gemma3ForConditionalGeneration(config).save_pretrained(base)
    assert distance(load(base), load_reference(base)) < TOLERANCE
    save_peft(base, tmp_path, target_modules=r".*language_model.*v_proj")
    assert distance(adapted(base, tmp_path), with_peft(base, tmp_path)) < TOLERANCE
