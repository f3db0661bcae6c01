"""The refusal of any setting that matters to transformers and that mlx-lm never reads."""

import copy
import re
from collections import ChainMap
from dataclasses import fields, is_dataclass
from typing import Any

import mlx.nn as nn

from mlxscore.checkpoints.families.family import Config, Family, unsupported

# A forward pass in evaluation gives the same result whatever these are.
WITHOUT_EFFECT = re.compile(
    r"dropout|pdrop|jitter_noise|loss|init|token_id|^_|^output_(attentions|hidden|router)"
    r"|^summary_|^mtp_|^num_(nextn|mtp)|^use_(cache|mamba|associative)|_in_fp32$|_dtype$"
    r"|^(mamba_)?chunk_size|^time_step_(min|max|floor|scale)|^linear_(a_log|dt)_m"
    r"|^(pretraining_tp|rescale_prenorm_residual|num_logits_to_keep|reorder_and_upcast_attn"
    r"|is_decoder|moe_shared_expert_overlap|model_max_length)$"
)
# These add a tensor or decide its shape, so a model that differs in them does not fit.
SHOWN_BY_TENSORS = re.compile(
    r"(^|_)(bias|head_dim|intermediate_size|expand)$"
    r"|^(tie_word_embeddings|num_key_value_heads|n_inner|lru_width|qk_layernorm)$"
)
# What `rope.py`, `windows.py` and the context's limit take care of.
HANDLED = {
    "max_position_embeddings",
    "max_seq_len",
    "max_window_layers",
    "original_max_position_embeddings",
    "rope_parameters",
    "rope_scaling",
    "rope_theta",
    "sliding_window",
    "use_sliding_window",
}
ATTENTION = {"full_attention", "sliding_attention"}
SYNONYMS = {"swish": "silu", "gelu_new": "gelu_pytorch_tanh", "gelu_fast": "gelu_pytorch_tanh"}


def refuse_unread(model: nn.Module, text: Config, family: Family) -> None:
    """Given only the keys that are read, transformers must arrive at the same settings.

    So a key that is unknown here is refused unless it has its default.
    """
    from transformers import CONFIG_MAPPING, PreTrainedConfig

    read = _read_by(model) | HANDLED | {*family.handles, *family.only}
    read |= {field.name for field in fields(PreTrainedConfig)} | {"model_type"}
    read |= {key for key in text if WITHOUT_EFFECT.search(key) or SHOWN_BY_TENSORS.search(key)}
    if set(text.get("layer_types") or ()) <= ATTENTION:
        read.add("layer_types")
    config_class = CONFIG_MAPPING[text["model_type"]]
    for alias, key in config_class.attribute_map.items():
        if read & {alias, key}:
            read |= {alias, key}

    kept = {key: value for key, value in text.items() if key in read}
    assumed = config_class.from_dict(copy.deepcopy(kept)).to_dict()
    assumed = {"per_layer_config": None, "is_causal": True} | assumed
    if "rope_parameters" not in _read_by(model):
        default = getattr(config_class(), "rope_parameters", None) or {}
        assumed["partial_rotary_factor"] = default.get("partial_rotary_factor", 1.0)
    allowed = {key: (value,) for key, value in assumed.items() if key not in read}
    allowed |= family.only
    nested = (each for each in text.values() if isinstance(each, dict))
    for key, value in ChainMap(text, *nested).items():
        is_allowed = key not in allowed or _plain(value) in map(_plain, allowed[key])
        if not is_allowed or value in family.never.get(key, ()):
            raise unsupported(text, f"{key} = {value}")


def _read_by(model: nn.Module) -> set[str]:
    """The fields of the dataclasses that mlx-lm built the model from."""
    held = (value for module in model.modules() for value in vars(module).values())
    return {field.name for value in held if is_dataclass(value) for field in fields(value)}


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return SYNONYMS.get(value, value)
    return list(value) if isinstance(value, tuple) else value or None
