"""Every family that the tests hold against transformers, and what it needs to match."""

from dataclasses import replace

from mlxscore.checkpoints.families import layers, settings, tensors
from mlxscore.checkpoints.families.family import Family

RIGHT_AS_THEY_ARE = """
    cohere dots1 ernie4_5 exaone gemma2 glm4 gptj granite granitemoe helium hunyuan_v1_dense
    internlm3 iquestcoder laguna lfm2_moe llama mellum ministral3 mistral mistral4 mixtral
    olmo2 olmoe phi phi3 qwen2 qwen2_5_vl qwen2_moe qwen2_vl qwen3 qwen3_vl seed_oss
    smollm3 stablelm
"""

GELUS = ("gelu", "gelu_pytorch_tanh")
BIASES = ("attention_bias", "mamba_proj_bias", "mlp_bias", "projectors_bias")
ONE_EXPERT = {"num_experts_per_tok": (1,)}  # mlx-lm then leaves its weight unnormalised
LONGROPE = {"rope_type": ("longrope",)}  # mlx-lm's forgets that these interleave their pairs

ROUTED = Family(never=ONE_EXPERT)
DEEPSEEK = Family(never=ONE_EXPERT | LONGROPE)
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
MAMBA = Family(layers=(layers.configured_epsilon,), handles=("layer_norm_epsilon",))
MISTRAL3 = Family(holds=("llama", "ministral", "ministral3", "mistral", "mistral4"))
QWEN3_5 = Family(settings=(settings.linear_period,))
QWEN3_5_MOE = replace(QWEN3_5, tensors=(tensors.fuse_experts,))

FAMILIES = dict.fromkeys(RIGHT_AS_THEY_ARE.split(), Family()) | {
    "afmoe": ROUTED,
    "apertus": Family(settings=(settings.apertus_norms,)),
    "cohere2": Family(settings=(settings.sliding_period,)),
    "dbrx": Family(only={"ffn_act_fn": ({"name": "silu"},), "moe_normalize_expert_weights": (1,)}),
    "deepseek_v2": Family(layers=(layers.interleaved_rope,)),
    "deepseek_v3": DEEPSEEK,
    "deepseek_v32": DEEPSEEK,
    "ernie4_5_moe": Family(tensors=(tensors.keep_routing_bias,), layers=(layers.softmax_routing,)),
    "exaone4": Family(settings=(settings.head_dim, settings.exaone4_pattern)),
    "exaone_moe": ROUTED,
    "falcon_h1": Family(
        settings=(settings.head_dim,),
        tensors=(tensors.widen_matrices,),
        layers=(layers.key_multiplier, layers.grouped_norm),
        adapter_rows=tensors.fold_multipliers,
        # mlx-lm folds the multipliers into the matrices, and misses the values and the biases.
        only={"attention_in_multiplier": (1,)} | dict.fromkeys(BIASES, (False,)),
    ),
    "falcon_mamba": MAMBA,
    "gemma": Family(layers=(layers.approximate_gelu,), only={"hidden_act": GELUS}),
    "gemma3": GEMMA3,
    "gemma3_text": GEMMA3,
    "gemma3n": GEMMA3N,
    "gemma3n_text": replace(GEMMA3N, built_as="gemma3n"),
    "gemma4": GEMMA4,
    "gemma4_text": GEMMA4,
    "gemma4_unified": replace(GEMMA4, settings=(*GEMMA4.settings, settings.no_per_layer_inputs)),
    "glm": Family(layers=(layers.partial_rope,), handles=("partial_rotary_factor",)),
    "glm4_moe": replace(ROUTED, settings=(settings.head_dim,)),
    "glm4_moe_lite": replace(DEEPSEEK, layers=(layers.latent_epsilon,)),
    "glm_moe_dsa": DEEPSEEK,
    "gpt2": Family(settings=(settings.gpt2_context,)),
    "gpt_bigcode": Family(
        layers=(layers.configured_gelu,),
        only={"activation_function": GELUS, "multi_query": (True,)},
    ),
    "gpt_neox": Family(
        settings=(settings.neox_rope,),
        layers=(layers.configured_gelu,),
        handles=("partial_rotary_factor",),
        only={"hidden_act": GELUS},
    ),
    "gpt_oss": Family(tensors=(tensors.transpose_dense_experts,)),
    "granitemoehybrid": Family(settings=(settings.granite_names,), layers=(layers.grouped_norm,)),
    "jamba": Family(layers=(layers.softmax_routing,)),
    "kimi_k25": replace(
        DEEPSEEK, tensors=(tensors.renamed({r"l\.blocks\.": "l.layers.", r"^model\.mm_": "mm_"}),)
    ),
    "kimi_linear": replace(
        ROUTED,
        layers=(layers.latent_epsilon,),
        tensors=(tensors.renamed({r"block_sparse_moe(\.\w+_proj)": r"mlp\1"}),),
    ),
    "lfm2": Family(settings=(settings.lfm2_sizes,)),
    # mlx-lm has 1e-6 in the norm of queries and keys, where the published models have 1e-5.
    "llama4": Family(only={"rms_norm_eps": (1e-5, 1e-6)}, never=LONGROPE),
    "llava": MISTRAL3,
    "longcat_flash": Family(never=LONGROPE),
    "mamba": MAMBA,
    "mamba2": Family(
        settings=(settings.mamba2_width,), layers=(layers.grouped_norm, layers.configured_epsilon)
    ),
    "mimo_v2_flash": replace(ROUTED, layers=(layers.inclusive_window, layers.partial_rope)),
    "minicpm3": Family(needs_head=True, only={"rope_type": ("longrope",)}),
    "minimax_m2": Family(
        settings=(settings.turned_features, settings.no_shared_expert),
        handles=("partial_rotary_factor",),
    ),
    "minimax_m3_vl": Family(settings=(settings.turned_features,)),
    "ministral": Family(built_as="mistral"),
    "mistral3": MISTRAL3,
    "muse_glimmer": Family(
        tensors=(tensors.renamed({r"^model\.vision": "vision"}),),
        only={"hidden_activation": ("silu",)},
    ),
    "nemotron": Family(only={"hidden_act": ("relu2",)}),
    "nemotron_h": ROUTED,
    "olmo": Family(refused="mlx-lm runs them only through a package of their own"),
    "olmo3": Family(settings=(settings.rope_of_full_layers,)),
    "olmo_hybrid": Family(
        tensors=(
            tensors.renamed(
                {
                    r"\.attention_layer_norm": ".input_layernorm",
                    r"\.feedforward_layer_norm": ".post_attention_layernorm",
                }
            ),
        )
    ),
    "phimoe": Family(
        settings=(settings.phimoe_short_contexts,),
        only={"num_experts_per_tok": (2,), "rope_type": ("default", "longrope")},
    ),
    "qwen3_5": QWEN3_5,
    "qwen3_5_moe": QWEN3_5_MOE,
    "qwen3_5_moe_text": replace(QWEN3_5_MOE, built_as="qwen3_5_moe"),
    "qwen3_5_text": replace(QWEN3_5, built_as="qwen3_5"),
    "qwen3_moe": Family(settings=(settings.head_dim,)),
    "qwen3_next": QWEN3_5,
    "qwen3_vl_moe": Family(
        settings=(settings.renormalised_experts,), tensors=(tensors.transpose_fused_experts,)
    ),
    "recurrent_gemma": Family(layers=(layers.configured_epsilon,)),
    "solar_open": ROUTED,
    "starcoder2": Family(layers=(layers.configured_gelu,), only={"hidden_act": GELUS}),
}
