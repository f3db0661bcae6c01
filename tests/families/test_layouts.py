"""Published files that differ from what transformers saves, adapters, and converted copies."""

import json

import mlx.nn as nn
import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from mlxscore.checkpoints import convert, load_model, read_adapter, resolve, with_adapter
from mlxscore.errors import MlxscoreError
from mlxscore.reference import load_reference
from tests.checkpoints.helpers import (
    TOLERANCE,
    distance,
    edit_json,
    load,
    mlx_logprobs,
    torch_logprobs,
)
from tests.families.cases import CHECKED, PUBLISHED, config_of, error_of, seeded_part
from tests.families.tiny import save_checkpoint
from tests.tiny_models import tiny_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")


def test_gemma3n_under_its_multimodal_names(tmp_path):
    reference = save_checkpoint(tmp_path, text := config_of("gemma3n_text"))
    file = tmp_path / "model.safetensors"
    nested = {f"model.language_{name}": each.clone() for name, each in load_file(file).items()}
    save_file(nested | {"model.audio_tower.weight": torch.ones(2)}, file)
    config = {"model_type": "gemma3n", "text_config": text}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert error_of(tmp_path, reference) < TOLERANCE


def test_qwen2_vl_with_a_flat_config(tmp_path):
    reference = save_checkpoint(tmp_path, config := config_of("qwen2_5_vl"))
    flat = config.pop("text_config") | config | {"rope_theta": 1e6}
    flat["rope_scaling"] = {
        "type": "mrope",
        "mrope_section": flat.pop("rope_parameters")["mrope_section"],
    }
    (tmp_path / "config.json").write_text(json.dumps(flat))
    assert error_of(tmp_path, reference) < TOLERANCE


def test_gpt_oss_in_mxfp4(tmp_path):
    reference = save_checkpoint(tmp_path, config_of("gpt-oss"))
    file = tmp_path / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    for name in [name for name in tensors if name.endswith(("up_proj", "down_proj"))]:
        experts, inputs, outputs = tensors.pop(name).shape
        shape = (experts, outputs, inputs // 32)
        blocks = tensors[f"{name}_blocks"] = torch.randint(256, (*shape, 16), dtype=torch.uint8)
        scales = tensors[f"{name}_scales"] = torch.randint(120, 123, shape, dtype=torch.uint8)
        reference.get_parameter(name).data = convert_moe_packed_tensors(blocks, scales).float()
    save_file(tensors, file)
    edit_json(tmp_path / "config.json", quantization_config={"quant_method": "mxfp4"})
    assert error_of(tmp_path, reference) < TOLERANCE


def test_a_wrapper_around_a_language_model_that_mlx_lm_would_mistake_is_refused(tmp_path):
    config = config_of("llava", model_type="helium")  # Llama's tensors, and another RoPE
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(MlxscoreError, match="a helium language model"):
        resolve(tmp_path)


def adapted_by_peft(model, folder, targets):
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=4, target_modules=targets))
    for name, parameter in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.1)
    adapted.save_pretrained(folder, save_embedding_layers=False)
    return adapted.eval()


@pytest.mark.parametrize(
    ("name", "trained_as", "targets"),
    [
        ("Pythia", "Pythia", ["query_key_value", "dense_4h_to_h"]),
        ("qwen3_5", "qwen3_5_text", ["q_proj", "in_proj_qkv", "down_proj"]),
        ("Nemotron-H", "Nemotron-H", ["q_proj", "in_proj", "up_proj"]),
        ("Gemma 3", "Gemma 3", ["q_proj"]),  # the vision tower has one too
        ("Falcon-H1 34B", "Falcon-H1 34B", ["k_proj", "o_proj", "in_proj", "gate_proj"]),
    ],
)
def test_an_adapter_under_the_names_of_torch_matches_peft(name, trained_as, targets, tmp_path):
    base = save_checkpoint(tmp_path / "base", config_of(name))
    if trained_as != name:
        base = AutoModelForCausalLM.from_pretrained(tmp_path / "base", dtype=torch.float32)
    reference = adapted_by_peft(base, tmp_path, targets)
    model = load(tmp_path / "base")
    adapter = read_adapter(tmp_path, resolve(tmp_path / "base"))
    assert distance(with_adapter(model, adapter), reference) < TOLERANCE
    assert distance(model, reference) > 0.05


@pytest.mark.parametrize("family", seeded_part(CHECKED, 4, "adapted"))
def test_an_adapter_of_any_family_matches_peft_on_the_layers_that_it_may_have(family, tmp_path):
    base = save_checkpoint(tmp_path / "base", config_of(family))
    checkpoint = resolve(tmp_path / "base")
    ours = {
        path.rpartition("layers.")[2]
        for path, layer in checkpoint.lazy_model().named_modules()
        if isinstance(layer, nn.Linear)
    }
    targets = [
        path
        for path, layer in base.named_modules()
        if isinstance(layer, torch.nn.Linear)
        and path.rpartition("layers.")[2] in ours
        and not path.endswith(("dt_proj", "classifier", "router"))  # torch does not just call these
    ]
    try:
        reference = adapted_by_peft(base, tmp_path, targets)
        adapter = read_adapter(tmp_path, checkpoint)
    except (MlxscoreError, ValueError):  # by us, or by PEFT
        return
    assert distance(with_adapter(load_model(checkpoint), adapter), reference) < TOLERANCE


@pytest.mark.parametrize("name", seeded_part([*PUBLISHED, *CHECKED], 5, "converted"))
def test_a_converted_copy_scores_alike(name, tmp_path):
    reference = save_checkpoint(tmp_path / "source", config_of(name))
    tiny_tokenizer().save_pretrained(tmp_path / "source")
    convert(tmp_path / "source", tmp_path / "dense")
    assert error_of(tmp_path / "dense", reference) < TOLERANCE
    convert(tmp_path / "source", tmp_path / "small", bits=8)
    errors = mlx_logprobs(load(tmp_path / "small")) - torch_logprobs(reference)
    assert np.median(np.abs(errors)) < 0.1  # not the largest: rounding may choose another expert


def test_the_reference_reads_a_model_that_is_only_multimodal(tmp_path):
    save_checkpoint(tmp_path, config_of("Mistral Small 3.1"))
    assert error_of(tmp_path, load_reference(tmp_path)) < TOLERANCE
