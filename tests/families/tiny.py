"""A tiny random checkpoint of any family, and what torch makes of it."""

import copy
import json
import pkgutil
from dataclasses import fields
from pathlib import Path

import mlx_lm.models
import torch
import transformers
import yaml
from mlx_lm.utils import MODEL_REMAPPING
from transformers import CONFIG_MAPPING
from transformers.models.auto import modeling_auto

SIZES = yaml.safe_load(Path(__file__).with_name("tiny.yaml").read_text())
CAUSAL = modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
MULTIMODAL = modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
# transformers saves a text-only fine-tune under these types, which mlx-lm knows by other names.
RENAMED = {"gemma3n_text", "ministral", "qwen3_5_moe_text", "qwen3_5_text"}
IN_MLX_LM = {module.name for module in pkgutil.iter_modules(mlx_lm.models.__path__)}
IN_BOTH_LIBRARIES = sorted(
    (IN_MLX_LM | MODEL_REMAPPING.keys() | RENAMED)
    & (CAUSAL.keys() | MULTIMODAL.keys())
    - {"gemma3n"}  # its towers need timm: see `test_layouts.py`
    - {"muse_spark"}  # mlx-lm runs it only on Metal
)


def tiny_config(family, **settings):
    """A config.json with little but sizes in it. `settings` are for the language model."""
    own = copy.deepcopy(SIZES["families"].get(family, {}) | settings)
    outer = {"model_type": family} | own.pop("outer", {})
    if "text_config" not in CONFIG_MAPPING[family].sub_configs:
        return _shrunk(CONFIG_MAPPING[family], SIZES["every family"]) | own | outer
    default = CONFIG_MAPPING[family]()
    text = CONFIG_MAPPING[own["model_type"]] if "model_type" in own else type(default.text_config)
    parts = {"text_config": _shrunk(text, SIZES["every family"]) | own}
    if default.vision_config:
        parts["vision_config"] = _shrunk(type(default.vision_config), SIZES["vision towers"])
    return parts | outer


def _shrunk(config_class, sizes):
    names = {field.name for field in fields(config_class)}
    renamed = {key: config_class.attribute_map.get(key, key) for key in sizes}
    small = {name: sizes[key] for key, name in renamed.items() if {key, name} & names}
    return small | {"model_type": config_class.model_type}


def save_checkpoint(folder, config):
    """Saves bfloat16 weights as transformers does, and returns the same model in float32."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    parsed = transformers.AutoConfig.from_pretrained(folder)
    causal = parsed.model_type in CAUSAL and "text_config" not in config
    auto = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForImageTextToText
    torch.manual_seed(0)
    model = auto.from_config(parsed, attn_implementation="eager").eval()  # sdpa has no soft cap
    # The usual 0.02 gives almost uniform attention, which hides a wrong position or mask.
    narrow = {}
    for name, tensor in (state := model.state_dict()).items():
        if tensor.is_floating_point() and tensor.data_ptr() not in narrow:  # tied ones only once
            narrow[tensor.data_ptr()] = (tensor + 0.1 * torch.randn_like(tensor)).bfloat16()
            tensor.copy_(narrow[tensor.data_ptr()])
        state[name] = narrow.get(tensor.data_ptr(), tensor)
    model.save_pretrained(folder, state_dict=state)
    return model
