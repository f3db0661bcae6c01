"""Tensors in the layout that mlx-lm's `sanitize` expects. Each function edits them lazily."""

import re
from collections.abc import Callable

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_flatten

from mlxscore.checkpoints.weights import Tensors

ROUTING_BIAS = "e_score_correction_bias"


def widen_matrices(tensors: Tensors, model: nn.Module) -> None:
    """For a `sanitize` that folds multipliers into them, and would round the products."""
    for name, tensor in tensors.items():
        if mx.issubdtype(tensor.dtype, mx.floating):
            tensors[name] = tensor.astype(mx.float32)


def fuse_experts(tensors: Tensors, model: nn.Module) -> None:
    """transformers saves a tensor for each expert, where the published models have two in all."""
    first = ".0.down_proj.weight"
    for experts in [name.removesuffix(first) for name in tensors if name.endswith(first)]:
        count = sum(name.startswith(f"{experts}.") for name in tensors) // 3
        gate, up, down = (
            mx.stack([tensors.pop(f"{experts}.{index}.{part}.weight") for index in range(count)])
            for part in ("gate_proj", "up_proj", "down_proj")
        )
        tensors[f"{experts}.gate_up_proj"] = mx.concatenate([gate, up], axis=1)
        tensors[f"{experts}.down_proj"] = down


def transpose_dense_experts(tensors: Tensors, model: nn.Module) -> None:
    """gpt-oss: mlx-lm knows only the MXFP4 layout, which has outputs before inputs."""
    for name in [name for name in tensors if re.search(r"experts\.(gate_up|down)_proj$", name)]:
        tensors[f"{name}.weight"] = tensors.pop(name).swapaxes(1, 2)


def complete_gemma3n(tensors: Tensors, model: nn.Module) -> None:
    """mlx-lm wants the multimodal names, and projections that the last layers never use."""
    for name in [name for name in tensors if not re.search("language_model|vision|audio", name)]:
        tensors[name.replace("model.", "model.language_model.", 1)] = tensors.pop(name)
    for path, layer in model.named_modules():
        if getattr(layer, "is_kv_shared_layer", False) and "k_proj" in layer:
            for name, unused in tree_flatten(layer.parameters()):
                if name.startswith(("k_", "v_")):
                    tensors.setdefault(f"{path}.{name}", mx.zeros_like(unused))


def keep_routing_bias(tensors: Tensors, model: nn.Module) -> Tensors:
    """ERNIE: `sanitize` drops it, and mlx-lm's blocks have no place for it."""
    kept = {}
    for path, block in model.named_modules():
        for name in (f"{path}.moe_statics.{ROUTING_BIAS}", f"{path}.{ROUTING_BIAS}"):
            if "switch_mlp" in block and name in tensors:
                block[ROUTING_BIAS] = kept[f"{path}.{ROUTING_BIAS}"] = tensors.pop(name)
    return kept


def transpose_fused_experts(tensors: Tensors, model: nn.Module) -> None:
    """Qwen3-VL: mlx-lm knows only the published layout, and transformers 5 saves its transpose."""
    width = model.language_model.args.hidden_size
    for down in [name for name in tensors if name.endswith("experts.down_proj")]:
        gate_up = down.replace("down_proj", "gate_up_proj")
        if (tensors[down].shape[2], tensors[gate_up].shape[1]) != (width, width):
            tensors |= {name: tensors[name].swapaxes(1, 2) for name in (down, gate_up)}


def renamed(names: dict[str, str]) -> Callable[[Tensors, nn.Module], None]:
    """For names that transformers saves and mlx-lm does not know: each pattern's replacement."""

    def rename(tensors: Tensors, model: nn.Module) -> None:
        for pattern, replacement in names.items():
            for name in list(tensors):
                tensors[re.sub(pattern, replacement, name)] = tensors.pop(name)

    return rename


def fold_multipliers(model: nn.Module, path: str, rows: mx.array) -> mx.array:
    """Falcon-H1: an adapter's rows need the multipliers that `sanitize` gave the layer's own."""
    unconverted = {"model.layers.0.mamba.conv1d.weight": mx.zeros((1, 1, 2))}
    name = f"{path}.weight"
    folded: mx.array = model.sanitize(unconverted | {name: rows.astype(mx.float32)})[name]
    return folded
