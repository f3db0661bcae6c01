"""One config that means the same to transformers and to mlx-lm, or a refusal.

mlx-lm drops the keys that it does not know and has defaults of its own. So transformers reads the
config, and everything that it settles is spelled out under the names that mlx-lm looks for.
"""

import copy
from pathlib import Path
from typing import Any

from mlxscore.checkpoints.families import (
    FAMILIES,
    Config,
    Family,
    family_of,
    text_part,
    unsupported,
)
from mlxscore.checkpoints.families.settings import flat_rope
from mlxscore.errors import MlxscoreError
from mlxscore.storage import read_json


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
    if (foreign := written.get("quantization_config")) and "quantization" not in written:
        method = foreign.get("quant_method")
        if (method, written.get("model_type")) != ("mxfp4", "gpt_oss"):
            raise MlxscoreError(
                f"{folder} is quantised with {method}, and mlxscore reads only MLX's "
                "quantisation and gpt-oss's MXFP4. Pass the unquantised model."
            )
        written["quantization"] = {"group_size": 32, "bits": 4, "mode": "mxfp4"}
    if reason := _entry(written).refused:
        raise MlxscoreError(
            f"mlxscore cannot score {written['model_type']} models: {reason}. "
            "Score this one with transformers instead."
        )
    model_classes(written)
    try:
        return _spelled_out(written)
    except MlxscoreError:
        raise
    except Exception as error:  # transformers' validators share no narrower class
        raise MlxscoreError(f"{path} is not a valid config: {error}") from None


def in_transformers(config: Config) -> bool:
    from transformers import CONFIG_MAPPING

    return config["model_type"] in CONFIG_MAPPING


def model_classes(config: Config) -> tuple[Any, Any]:
    """mlx-lm's model class for this config, and the dataclass of its arguments."""
    from mlx_lm.utils import _get_classes

    try:
        model, arguments = _get_classes(
            config | {"model_type": _entry(config).built_as or config["model_type"]}
        )
    except (AttributeError, KeyError, ValueError):
        raise MlxscoreError(
            f"mlx-lm has no language model of type {config.get('model_type')!r}. "
            "Check `model_type` in config.json, and pass a causal language model."
        ) from None
    return model, arguments


def for_mlx_lm(config: Config) -> Config:
    """A copy to build mlx-lm's class from, which it may change as it likes."""
    config = copy.deepcopy(config)
    text = text_part(config)
    one_rope = "rope_type" in (text.get("rope_parameters") or {})
    if one_rope and set(text.get("layer_types") or ()) == {"sliding_attention"}:
        text["layer_types"] = None  # mlx-lm needs a full layer; `correct_windows` sees to these
    if family_of(config).needs_head:
        text["tie_word_embeddings"] = False
    if _entry(config).built_as:  # perhaps as the language model of a multimodal class
        config["text_config"] = dict(text)
    return config


def context_length(config: Config, has_windows: bool) -> int:
    """`has_windows` says whether mlx-lm's own class has sliding windows."""
    text = text_part(config)
    limits = [text.get("max_position_embeddings"), text.get("max_seq_len")]
    if not (has_windows or in_transformers(config)):  # nothing says which layers should have one
        limits.append(text.get("sliding_window"))  # a window hides nothing until it is full
    return min(filter(None, limits), default=2**31 - 1)


def _entry(config: Config) -> Family:
    return FAMILIES.get(str(config.get("model_type")), Family())


def _spelled_out(written: Config) -> Config:
    if not in_transformers(written):
        return written
    if written["model_type"] == "mistral" and "layer_types" in written:  # as AutoConfig does
        config = _parsed(written | {"model_type": "ministral"}) | {"model_type": "mistral"}
    else:
        config = _parsed(written)
    text = text_part(config)
    if (held := _entry(config).holds) and text["model_type"] not in held:
        raise unsupported(config, f"a {text['model_type']} language model")
    for settings in family_of(config).settings:
        text |= settings(text)
    return config


def _parsed(written: Config) -> Config:
    from transformers import CONFIG_MAPPING

    config_class = CONFIG_MAPPING[written["model_type"]]
    written = config_class._decode_special_floats(written)  # how it saves an infinity
    derived = {  # transformers refuses a config that has one of these
        alias
        for alias, key in config_class.attribute_map.items()
        if getattr(getattr(config_class, key, None), "fset", True) is None
    }
    written = {key: value for key, value in written.items() if key not in derived}
    parsed = config_class.from_dict(copy.deepcopy(written))
    aliases = {
        key: getattr(parsed, key, None) for key in parsed.attribute_map if key not in derived
    }
    config: Config = written | aliases | parsed.to_dict()
    if text := config.get("text_config"):
        text = _parsed((written.get("text_config") or {}) | text)
        return config | {"text_config": text, "vocab_size": text["vocab_size"]}
    for key in ("sliding_window", "layer_types"):
        if key in config and key not in aliases and not hasattr(config_class, key):
            config[key] = None  # a stray key, which mlx-lm might obey
    if "rope_theta" in (rope := config.get("rope_parameters") or {}):
        config |= flat_rope(rope)
    return config
