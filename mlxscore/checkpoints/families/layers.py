"""Layers that mlx-lm computes otherwise than transformers. Each function edits one built model."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn

from mlxscore.checkpoints.families.family import Config
from mlxscore.checkpoints.families.rope import rope_of_layer
from mlxscore.checkpoints.families.tensors import ROUTING_BIAS
from mlxscore.gelu_mlp import GeluMLP


def _modules_with(model: nn.Module, child: str) -> list[nn.Module]:
    return [module for module in model.modules() if child in module]


class GatedGeluMLP(nn.Module):
    def __call__(self, x: mx.array) -> Any:
        return self.down_proj(nn.gelu_approx(self.gate_proj(x)) * self.up_proj(x))


def configured_gelu(model: nn.Module, text: Config) -> None:
    """mlx-lm has the exact GELU or the approximate one, whichever the config names."""
    for first, second in (("c_fc", "c_proj"), ("dense_h_to_4h", "dense_4h_to_h")):
        for mlp in _modules_with(model, first):
            mlp.__class__ = GeluMLP
            mlp.first, mlp.second = first, second
            mlp.exact = text.get("activation_function", text.get("hidden_act")) == "gelu"


def approximate_gelu(model: nn.Module, text: Config) -> None:
    """Gemma: mlx-lm has the exact one."""
    if text["hidden_act"] != "gelu":
        for mlp in _modules_with(model, "gate_proj"):
            mlp.__class__ = GatedGeluMLP


def exact_embedding_scale(model: nn.Module, text: Config) -> None:
    """Gemma 3: mlx-lm rounds it to bfloat16, whatever the activations' dtype."""
    from mlxscore.checkpoints.families.gemma import Gemma3Model

    for body in _modules_with(model, "embed_tokens"):
        body.__class__ = Gemma3Model


def gemma3n_body(model: nn.Module, text: Config) -> None:
    """mlx-lm shares keys and values only if given a cache, and makes NaN of a zero embedding."""
    from mlxscore.checkpoints.families.gemma import Gemma3nModel

    for body in _modules_with(model, "embed_tokens"):
        body.__class__ = Gemma3nModel
        body.config.altup_coef_clip = None  # transformers clips only in training


class GroupedGatedNorm(nn.Module):
    def __call__(self, x: mx.array, gate: mx.array) -> mx.array:
        gate = nn.silu(gate)
        groups = mx.unflatten(x if self.gates_last else x * gate, -1, (self.groups, -1))
        normed: mx.array = mx.fast.rms_norm(groups, None, self.eps).flatten(-2) * self.weight
        return normed * gate if self.gates_last else normed


def grouped_norm(model: nn.Module, text: Config) -> None:
    """Mamba 2 normalises each group of heads apart, and mlx-lm all of them together."""
    for mixer in _modules_with(model, "conv1d"):
        if mixer.n_groups > 1 and (norm := mixer.get("norm")):
            norm.__class__ = GroupedGatedNorm
            norm.groups, norm.gates_last = mixer.n_groups, text.get("mamba_norm_before_gate")
            norm.eps = text.get("layer_norm_epsilon") or text["rms_norm_eps"]


def configured_epsilon(model: nn.Module, text: Config) -> None:
    """mlx-lm leaves some norms at MLX's default."""
    for norm in model.modules():
        if type(norm).__name__ == "RMSNorm":
            norm.eps = text.get("layer_norm_epsilon") or text["rms_norm_eps"]


def key_multiplier(model: nn.Module, text: Config) -> None:
    """Falcon-H1: mlx-lm drops it. It goes into the scale, so converted weights are mended too."""
    for attention in _modules_with(model, "k_proj"):
        attention.scale *= text["key_multiplier"]


def partial_rope(model: nn.Module, text: Config) -> None:
    """mlx-lm turns the whole of each head, or a share that it reads from another key."""
    for index, layer in enumerate(model.layers):
        share = rope_of_layer(text, index).get("partial_rotary_factor", 1)
        layer.self_attn.rope.dims = int(text["head_dim"] * share)


class SoftmaxRouted(nn.Module):
    def __call__(self, x: mx.array) -> mx.array:
        router = self.router if "router" in self else self.gate
        weights = mx.softmax(router(x).astype(mx.float32), axis=-1)
        ranking = -(weights + self.get(ROUTING_BIAS, 0))
        chosen = mx.argpartition(ranking, self.top_k - 1, axis=-1)[..., : self.top_k]
        weights = mx.take_along_axis(weights, chosen, axis=-1)
        if self.renormalises:
            weights = weights / weights.sum(-1, keepdims=True)
        y: mx.array = (self.switch_mlp(x, chosen) * weights[..., None]).sum(-2).astype(x.dtype)
        return y + self.shared_experts(x) if "shared_experts" in self else y


def softmax_routing(model: nn.Module, text: Config) -> None:
    """mlx-lm renormalises Jamba's chosen experts, and chooses ERNIE's without their bias."""
    for block in _modules_with(model, "switch_mlp"):
        block.__class__, block.top_k = SoftmaxRouted, text["num_experts_per_tok"]
        block.renormalises = text["model_type"] != "jamba"


def interleaved_rope(model: nn.Module, text: Config) -> None:
    """DeepSeek-V2: a plain RoPE in place of its own class, for `correct_rope` to scale."""
    for attention in _modules_with(model, "rope"):
        attention.rope = nn.RoPE(text["qk_rope_head_dim"], traditional=True)


def latent_epsilon(model: nn.Module, text: Config) -> None:
    """transformers gives the norms inside latent attention 1e-6, whatever the config says."""
    for name in ("q_a_layernorm", "kv_a_layernorm"):
        for attention in _modules_with(model, name):
            attention[name].eps = 1e-6


def inclusive_window(model: nn.Module, text: Config) -> None:
    """MiMo: `sliding_window_size` counts the tokens before the one that attends."""
    model.args.sliding_window_size = model.model.sliding_window_size = text["sliding_window"]
