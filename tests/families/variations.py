"""Other values for each setting of a family, found from its config class in transformers."""

import copy
import re
from dataclasses import fields

from transformers import CONFIG_MAPPING, PreTrainedConfig

from tests.families.tiny import tiny_config

# Settings that a forward pass in evaluation never sees, or that only size a tensor.
LEFT_ALONE = re.compile(
    r"dropout|pdrop|init|token_id|use_cache|^output_|loss|^summary_|^mtp_|rope_parameters"
    r"|(vocab|hidden|intermediate|state)_size|^num_(hidden_)?layers|^n_(embd|layer|positions)$"
)
WHERE_UNSET = {  # for a setting that is None or zero
    "window": 12,
    "clip|cap": 1.5,
    "head_dim": 32,
    "bidirectional": True,
    "position_embedding_type": "rope",
    "n_inner|latent_size|lora_rank": 32,
    "dense|shared_layers": 2,
}
ORIGINAL = {"original_max_position_embeddings": 16}
YARN = {"rope_type": "yarn", "factor": 4.0} | ORIGINAL
ROPES = {
    "theta": {"rope_theta": 300.0},
    "partial": {"partial_rotary_factor": 0.75},
    "linear": {"rope_type": "linear", "factor": 4.0},
    "dynamic": {"rope_type": "dynamic", "factor": 4.0},
    "llama3": {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1, "high_freq_factor": 4}
    | ORIGINAL,
    "yarn": YARN | {"truncate": False, "beta_slow": 0.1, "attention_factor": 1.3},
    "yarn-mscale": YARN | {"mscale": 0.7, "mscale_all_dim": 1.3},
    "longrope": {"rope_type": "longrope", "factor": 4.0} | ORIGINAL,
}


def variations(family):
    """Each variation's name, and the settings that make it."""
    config = copy.deepcopy(tiny_config(family))
    text = CONFIG_MAPPING[family].from_dict(config).get_text_config()
    values = text.to_dict()
    general = {field.name for field in fields(PreTrainedConfig)}
    found = {"plain": {}, "is_causal=False": {"is_causal": False}}
    for field in fields(text):
        if field.name in values.keys() - general and not LEFT_ALONE.search(field.name):
            for index, other in enumerate(_other_values(field.name, values[field.name])):
                label = index if isinstance(other, list | dict) else other
                found[f"{field.name}={label}"] = {field.name: other}
    if "use_sliding_window" in values:
        window = {"use_sliding_window": True, "sliding_window": 12, "max_window_layers": 2}
        found["use_sliding_window=True"] = window
    if "text_config" in config:
        for tied in (True, False):
            flag = {"tie_word_embeddings": tied}
            found[f"tied={tied}"] = flag | {"outer": tiny_config(family) | flag}
            del found[f"tied={tied}"]["outer"]["text_config"]
    if rope := values.get("rope_parameters"):
        width = values.get("qk_rope_head_dim") or values.get("head_dim") or 16
        for name, change in ROPES.items():
            found[f"rope={name}"] = {"rope_parameters": _changed_rope(rope, change, width)}
            found[f"rope={name}"] |= {key: 16 for key in ORIGINAL if key in values}
    return found


def _other_values(key, value):
    match value:
        case bool():
            return [not value]
        case None | 0:
            return [other for words, other in WHERE_UNSET.items() if re.search(words, key)][:1]
        case float() if "eps" in key or "_min" in key:
            return [0.05]
        case int() | float() if re.search("cap|clip|limit", key):
            return [type(value)(1), None]
        case float():
            return [value * 0.6]
        case int() if "window" in key and value > 100:
            return [12]
        case int():
            return [value // 2 if value > 1 else 2]
        case str() if "act" in key:
            return [other for other in ("gelu", "gelu_fast", "relu") if other != value]
        case str() if key == "topk_method":
            return ["group_limited_greedy"]
        case [float() | int(), *_] if key == "time_step_limit":
            return [[0.05, 0.3]]
        case [float(), *_]:
            return [[0.6 * each + 0.05 * index for index, each in enumerate(value)]]
        case [*_] if len(set(value)) > 1:
            return [value[1:] + value[:1], [value[0]] * len(value)]
        case ["full_attention", *rest]:
            return [["sliding_attention", *rest]]
        case ["sparse", *rest]:
            return [["dense", *rest]]
        case dict():
            return [
                value | {name: other}
                for name in sorted(value.keys() - vars(PreTrainedConfig()).keys())
                if not LEFT_ALONE.search(name)
                for other in _other_values(name, value[name])
            ]
    return []


def _changed_rope(rope, change, width):
    if "rope_type" not in rope:  # one for each kind of layer
        return {kind: _changed_rope(each, change, width) for kind, each in rope.items()}
    rope = {key: value for key, value in rope.items() if key != "type"} | change
    if rope["rope_type"] == "longrope":
        pairs = range(int(width * rope.get("partial_rotary_factor", 1)) // 2)
        rope["short_factor"] = [1 + pair / 10 for pair in pairs]
        rope["long_factor"] = [1.0 + 3 * pair for pair in pairs]
    return rope
