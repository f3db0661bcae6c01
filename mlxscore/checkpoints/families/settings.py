"""Settings under the names that mlx-lm reads. Each function gives keys to add to a config."""

from mlxscore.checkpoints.families.family import Config, unsupported


def flat_rope(rope: Config) -> Config:
    """transformers 5 nests what transformers 4, and mlx-lm with it, has at the top."""
    kind = rope["rope_type"]
    scaling = {key: value for key, value in rope.items() if value is not None} | {"type": kind}
    flat = {key: rope[key] for key in ("rope_theta", "partial_rotary_factor") if key in rope}
    return flat | {"rope_scaling": None if kind == "default" else scaling}


def rope_of_full_layers(text: Config) -> Config:
    """For classes from before each kind of layer had a RoPE of its own."""
    ropes = text["rope_parameters"]
    local = ropes.get("sliding_attention") or ropes["full_attention"]
    return flat_rope(ropes["full_attention"]) | {"rope_local_base_freq": local["rope_theta"]}


def head_dim(text: Config) -> Config:
    return {"head_dim": text.get("head_dim") or text["hidden_size"] // text["num_attention_heads"]}


def sliding_period(text: Config) -> Config:
    return {"sliding_window_pattern": _period(text)}


def linear_period(text: Config) -> Config:
    return {"full_attention_interval": _period(text)}


def _period(text: Config) -> int:
    """These classes know only a full layer after every so many of the other kind."""
    full = [kind == "full_attention" for kind in text["layer_types"]]
    period = full.index(True) + 1 if any(full) else None
    if not period or full != [(layer + 1) % period == 0 for layer in range(len(full))]:
        raise unsupported(text, f"layer_types = {text['layer_types']}")
    return period


def gemma4_full_layers(text: Config) -> Config:
    """transformers lists each layer's own sizes, where mlx-lm has one set for the full layers."""
    if "per_layer_config" not in text:  # an older transformers, with mlx-lm's names
        return {}
    own = {int(layer): sizes for layer, sizes in text["per_layer_config"].items()}
    if {key for sizes in own.values() for key in sizes} - {"head_dim", "num_key_value_heads"}:
        raise unsupported(text, f"per_layer_config = {own}")
    full = text | own.get(text["layer_types"].index("full_attention"), {})
    return {
        "global_head_dim": full["head_dim"],
        "num_global_key_value_heads": full["num_key_value_heads"],
    }


def gpt2_context(text: Config) -> Config:
    return {"n_ctx": text["n_positions"]}


def neox_rope(text: Config) -> Config:
    return {"rotary_emb_base": text["rope_theta"], "rotary_pct": text["partial_rotary_factor"]}


def granite_names(text: Config) -> Config:
    names = {"linear_attention": "mamba", "full_attention": "attention"}
    return {
        "layer_types": [names.get(kind, kind) for kind in text["layer_types"]],
        "position_embedding_type": "rope" if text["position_embedding_type"] == "rope" else "nope",
    }


def apertus_norms(text: Config) -> Config:
    return {"mlp_bias": False, "post_norm": False, "qk_norm": True}


def lfm2_sizes(text: Config) -> Config:
    full = [layer for layer, kind in enumerate(text["layer_types"]) if kind == "full_attention"]
    sizes = {"block_dim": text["hidden_size"], "block_ff_dim": text["intermediate_size"]}
    return sizes | {"full_attn_idxs": full}


def mamba2_width(text: Config) -> Config:
    return {"intermediate_size": text["num_heads"] * text["head_dim"]}


def exaone4_pattern(text: Config) -> Config:
    letters = "".join("L" if kind == "sliding_attention" else "G" for kind in text["layer_types"])
    if text["sliding_window"] and "L" not in letters:  # transformers then leaves out all RoPE
        raise unsupported(text, "a sliding_window and no sliding layer")
    return {"sliding_window_pattern": letters if text["sliding_window"] else None}


def no_per_layer_inputs(text: Config) -> Config:
    return {"hidden_size_per_layer_input": 0}


def no_shared_expert(text: Config) -> Config:
    return {"shared_intermediate_size": 0}


def renormalised_experts(text: Config) -> Config:
    return {"norm_topk_prob": True}


def turned_features(text: Config) -> Config:
    return {"rotary_dim": int(text["head_dim"] * text.get("partial_rotary_factor", 1))}


def phimoe_short_contexts(text: Config) -> Config:
    """Its LongRoPE has a scale of its own. Past the original length the libraries disagree."""
    rope = text["rope_parameters"]
    if rope["rope_type"] == "default":
        return {}
    rope = rope | {"attention_factor": rope["short_mscale"]}
    longest = rope["original_max_position_embeddings"]
    return flat_rope(rope) | {"rope_parameters": rope, "max_seq_len": longest}
