"""All that mlxscore corrects in mlx-lm or assumes of it, by family.

The table lists every family that the tests hold against transformers. RoPE, sliding windows and
unread settings are dealt with for all of them alike, in `rope.py`, `windows.py` and `unread.py`.
"""

from dataclasses import replace

from mlxscore.checkpoints.families import layers, settings, tensors
from mlxscore.checkpoints.families.family import Config, Family, text_part, unsupported

__all__ = ["FAMILIES", "Config", "Family", "family_of", "text_part", "unsupported"]

GELUS = ("gelu", "gelu_pytorch_tanh")
GEMMA3 = Family(
    settings=(settings.rope_of_full_layers, settings.sliding_period),
    layers=(layers.exact_embedding_scale,),
)
GEMMA3N = Family(
    settings=(settings.rope_of_full_layers,),
    tensors=(tensors.complete_gemma3n,),
    layers=(layers.gemma3n_body,),
)
GEMMA4 = Family(
    settings=(settings.gemma4_full_layers,),
    handles=("per_layer_config",),
    only={"use_bidirectional_attention": (None, "vision")},
)
QWEN3_5 = Family(settings=(settings.linear_period,))
QWEN3_5_MOE = replace(QWEN3_5, tensors=(tensors.fuse_experts,))
MISTRAL3 = Family(holds=("llama", "ministral", "ministral3", "mistral", "mistral4"))

FAMILIES = {
    "apertus": Family(settings=(settings.apertus_norms,)),
    "cohere2": Family(settings=(settings.sliding_period,)),
    "ernie4_5_moe": Family(tensors=(tensors.keep_routing_bias,), layers=(layers.softmax_routing,)),
    "exaone4": Family(settings=(settings.head_dim, settings.exaone4_pattern)),
    "falcon_h1": Family(
        settings=(settings.head_dim,),
        tensors=(tensors.widen_matrices,),
        layers=(layers.key_multiplier, layers.grouped_norm),
        # mlx-lm folds the multipliers into the matrices, and misses the values and the biases.
        only={"attention_in_multiplier": (1.0,)}
        | dict.fromkeys(
            ("attention_bias", "mamba_proj_bias", "mlp_bias", "projectors_bias"), (False,)
        ),
    ),
    "gemma": Family(layers=(layers.approximate_gelu,)),
    "gemma3": GEMMA3,
    "gemma3_text": GEMMA3,
    "gemma3n": GEMMA3N,
    "gemma3n_text": replace(GEMMA3N, built_as="gemma3n"),
    "gemma4": GEMMA4,
    "gemma4_text": GEMMA4,
    "gemma4_unified": replace(GEMMA4, settings=(*GEMMA4.settings, settings.no_per_layer_inputs)),
    "glm": Family(layers=(layers.partial_rope,), handles=("partial_rotary_factor",)),
    "glm4_moe": Family(settings=(settings.head_dim,)),
    "gpt2": Family(settings=(settings.gpt2_context,)),
    "gpt_bigcode": Family(layers=(layers.configured_gelu,), only={"activation_function": GELUS}),
    "gpt_neox": Family(
        settings=(settings.neox_rope,),
        layers=(layers.configured_gelu,),
        handles=("partial_rotary_factor",),
        only={"hidden_act": GELUS},
    ),
    "gpt_oss": Family(tensors=(tensors.transpose_dense_experts,)),
    "granitemoehybrid": Family(settings=(settings.granite_names,), layers=(layers.grouped_norm,)),
    "jamba": Family(layers=(layers.softmax_routing,)),
    "lfm2": Family(settings=(settings.lfm2_sizes,)),
    "llava": MISTRAL3,
    "mamba2": Family(
        settings=(settings.mamba2_width,), layers=(layers.grouped_norm, layers.configured_epsilon)
    ),
    "minimax_m2": Family(settings=(settings.minimax_sizes,), handles=("partial_rotary_factor",)),
    "ministral": Family(built_as="mistral"),
    "mistral3": MISTRAL3,
    "olmo": Family(refused="mlx-lm runs them only through a package of their own"),
    "olmo3": Family(settings=(settings.rope_of_full_layers,)),
    "qwen3_5": QWEN3_5,
    "qwen3_5_moe": QWEN3_5_MOE,
    "qwen3_5_moe_text": replace(QWEN3_5_MOE, built_as="qwen3_5_moe"),
    "qwen3_5_text": replace(QWEN3_5, built_as="qwen3_5"),
    "qwen3_moe": Family(settings=(settings.head_dim,)),
    "qwen3_next": QWEN3_5,
    "qwen3_vl_moe": Family(settings=(settings.renormalised_experts,)),
    "starcoder2": Family(layers=(layers.configured_gelu,), only={"hidden_act": GELUS}),
}


def family_of(config: Config) -> Family:
    """The entry that governs this config's language model."""
    family = FAMILIES.get(config["model_type"], Family())
    if family.holds:
        return FAMILIES.get(text_part(config)["model_type"], Family())
    return family
