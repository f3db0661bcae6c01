"""One config that means the same to transformers and to mlx-lm, or a refusal.

mlx-lm drops the keys that it does not know and has defaults of its own. So transformers reads the
config, and everything that it settles is spelled out under the names that mlx-lm looks for.
"""

import copy
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from mlxscore.errors import MlxscoreError
from mlxscore.storage import read_json

Config = dict[str, Any]

# These change the arithmetic but no tensor's shape. A class of mlx-lm that does not read one
# computes with the value that transformers has as its default.
ARITHMETIC = (
    "activation_function",
    "alibi",
    "attn_logit_softcapping",
    "clip_qkv",
    "final_logit_softcapping",
    "hidden_act",
    "hidden_activation",
    "layer_norm_eps",
    "norm_topk_prob",
    "partial_rotary_factor",
    "rms_norm_eps",
    "rope_scaling",
    "rope_theta",
    "scale_attn_by_inverse_layer_idx",
    "scale_attn_weights",
    "use_bidirectional_attention",
    "use_parallel_residual",
)
NEOX_NAMES = {"rotary_emb_base": "rope_theta", "rotary_pct": "partial_rotary_factor"}
SYNONYMS = {"swish": "silu", "gelu_new": "gelu_pytorch_tanh", "gelu_fast": "gelu_pytorch_tanh"}


def read_config(folder: Path) -> Config:
    path = folder / "config.json"
    if (folder / "adapter_config.json").exists():  # transformers would apply it unasked
        raise MlxscoreError(
            f"{folder} holds an adapter. Keep model and adapter in separate folders, "
            "and pass the adapter with --adapter."
        )
    written = read_json(path)
    if "model_file" in written:
        raise MlxscoreError(
            f"{path} asks to run {written['model_file']}, and mlxscore runs no code from a "
            "checkpoint. Use a model whose architecture mlx-lm has."
        )
    if written.get("quantization_config") and "quantization" not in written:
        raise MlxscoreError(
            f"{folder} is quantised with {written['quantization_config'].get('quant_method')}, "
            "and mlxscore reads only MLX's quantisation. Pass the unquantised model."
        )
    model_classes(written)
    try:
        config = _spelled_out(written)
    except MlxscoreError:
        raise
    except Exception as error:  # transformers' validators share no narrower class
        raise MlxscoreError(f"{path} is not a valid config: {error}") from None
    _refuse_unread_options(text_part(config))
    return config


def text_part(config: Config) -> Config:
    """The language model's own settings, which a multimodal config nests."""
    return config.get("text_config") or config


def model_classes(config: Config) -> tuple[Any, Any]:
    """mlx-lm's model class for this config, and the dataclass of its arguments."""
    from mlx_lm.utils import _get_classes

    try:
        model, arguments = _get_classes(config)
    except (AttributeError, KeyError, ValueError):
        raise MlxscoreError(
            f"mlx-lm has no language model of type {config.get('model_type')!r}. "
            "Check `model_type` in config.json, and pass a causal language model."
        ) from None
    return model, arguments


def context_length(config: Config, sliding: Sequence[bool]) -> int:
    """The most tokens on which mlx-lm computes what transformers does.

    `sliding` says which layers have a sliding window in mlx-lm's class.
    """
    text = text_part(config)
    limits = [text.get("max_position_embeddings"), text.get("max_seq_len")]
    kinds = text.get("layer_types") or []
    if any(sliding):
        # Some classes follow a pattern of their own, and not the config's list.
        mismatches = {("sliding_attention", False), ("full_attention", True)}
        if mismatches & set(zip(kinds, sliding, strict=False)):
            raise unsupported(text, f"layer_types = {kinds}")
    elif not kinds or "sliding_attention" in kinds:
        limits.append(text.get("sliding_window"))  # a window hides nothing until it is full
    if rope := _longrope(text):
        limits.append(rope["original_max_position_embeddings"])
    return min(filter(None, limits), default=2**31 - 1)


def for_short_contexts(config: Config) -> Config:
    """mlx-lm takes LongRoPE's long factors always, transformers only past the original length."""
    if rope := _longrope(config):
        return config | {"rope_scaling": rope | {"long_factor": rope["short_factor"]}}
    return config


def unsupported(config: Config, setting: str) -> MlxscoreError:
    return MlxscoreError(
        f"This {config['model_type']} model has {setting}, which mlx-lm does not compute, so its "
        "scores would be wrong. Score it with transformers instead."
    )


def _longrope(config: Config) -> Config | None:
    rope = config.get("rope_scaling") or {}
    return rope if rope.get("rope_type") == "longrope" else None


def _spelled_out(written: Config) -> Config:
    from transformers import CONFIG_MAPPING

    if written["model_type"] not in CONFIG_MAPPING:
        return written
    parsed = CONFIG_MAPPING[written["model_type"]].from_dict(copy.deepcopy(written))
    aliases = {alias: getattr(parsed, alias, None) for alias in parsed.attribute_map}
    config: Config = written | aliases | parsed.to_dict()
    if text := config.get("text_config"):
        text = _spelled_out(text)
        return config | {"text_config": text, "vocab_size": text["vocab_size"]}
    if not hasattr(type(parsed), "sliding_window") and "sliding_window" in config:
        config |= {"sliding_window": None, "layer_types": None}  # stray: transformers has none here
    if config["model_type"] == "gpt2":
        return config | {"n_ctx": config["n_positions"]}
    if config["model_type"] == "gemma3_text":
        return config | _gemma3_layers(config)
    if "rope_theta" in (rope := config.get("rope_parameters") or {}):
        config |= _flat_rope(config, rope)
    if config["model_type"] == "gpt_neox":
        config |= {neox: config[usual] for neox, usual in NEOX_NAMES.items()}
    return config


def _flat_rope(config: Config, rope: Config) -> Config:
    """transformers 5 nests what transformers 4, and mlx-lm with it, has at the top."""
    kind = rope["rope_type"]
    if rope.get("attention_factor") is not None:
        raise unsupported(config, "a RoPE attention_factor")
    if not rope.get("truncate", True):
        raise unsupported(config, "YaRN with truncate = false")
    scaling = {key: value for key, value in rope.items() if value is not None} | {"type": kind}
    if not (scaling.get("mscale") and scaling.get("mscale_all_dim")):
        scaling.pop("mscale", None)  # transformers reads it only as one of the pair
    flat = {key: rope[key] for key in ("rope_theta", "partial_rotary_factor") if key in rope}
    return flat | {"rope_scaling": None if kind == "default" else scaling}


def _gemma3_layers(config: Config) -> Config:
    """mlx-lm knows only a full layer after every so many sliding ones, whose RoPE is unscaled."""
    full = [kind == "full_attention" for kind in config["layer_types"]]
    period = full.index(True) + 1 if any(full) else None
    if not period or full != [(layer + 1) % period == 0 for layer in range(len(full))]:
        raise unsupported(config, f"layer_types = {config['layer_types']}")
    ropes = config["rope_parameters"]
    local = ropes.get("sliding_attention") or ropes["full_attention"]
    if period > 1 and local["rope_type"] != "default":
        raise unsupported(config, f"{local['rope_type']} RoPE in its sliding layers")
    return _flat_rope(config, ropes["full_attention"]) | {
        "rope_local_base_freq": local["rope_theta"],
        "sliding_window_pattern": period,
    }


def _refuse_unread_options(config: Config) -> None:
    from transformers import CONFIG_MAPPING

    try:
        read = {
            NEOX_NAMES.get(field.name, field.name) for field in fields(model_classes(config)[1])
        }
    except MlxscoreError:  # the text part of a multimodal model may have no class of its own
        return
    if config["model_type"] not in CONFIG_MAPPING:
        return
    if "rope_parameters" in read:
        read |= {"partial_rotary_factor", "rope_scaling", "rope_theta"}
    defaults = CONFIG_MAPPING[config["model_type"]]().to_dict()
    if "rope_theta" in (rope := defaults.get("rope_parameters") or {}):
        defaults |= {"rope_scaling": None} | rope
    for key in ARITHMETIC:
        if key in defaults and key not in read:
            value, default = config.get(key), defaults[key]
            if SYNONYMS.get(str(value), value or None) != SYNONYMS.get(default, default or None):
                raise unsupported(config, f"{key} = {value}")
