"""LoRA adapters from PEFT or mlx-lm: reading them, and applying them unfused."""

import copy
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_unflatten

from mlxscore.checkpoints.architecture import require_runnable
from mlxscore.checkpoints.checkpoint import Checkpoint
from mlxscore.checkpoints.families import Config, family_of
from mlxscore.checkpoints.sources import locate
from mlxscore.checkpoints.weights import Tensors, open_tensors, remembered_digest
from mlxscore.errors import MlxscoreError
from mlxscore.storage import json_digest, read_json

CONFIG = "adapter_config.json"
PEFT_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
MLX_WEIGHTS = ("adapters.safetensors",)

# Any other PEFT setting must be off, so that a feature added to PEFT later is refused too.
PEFT_APPLIED = {"alpha_pattern", "lora_alpha", "r", "rank_pattern", "use_rslora"}
PEFT_SHOWN_BY_TENSORS = {
    "ensure_weight_tying",
    "exclude_modules",
    "fan_in_fan_out",  # the layout of the base's matrix; the adapter's own is the same either way
    "layers_pattern",
    "layers_to_transform",
    "target_modules",
}
PEFT_WITHOUT_EFFECT = {
    "auto_mapping",
    "base_model_name_or_path",
    "eva_config",
    "inference_mode",
    "lora_dropout",
    "megatron_core",
    "peft_version",
    "qalora_group_size",
    "revision",
}
PEFT_CHOICES = {
    "bias": ("none",),
    "init_lora_weights": (True, "gaussian", "eva", "orthogonal"),  # the others change the base
    "peft_type": ("LORA",),
    "task_type": ("CAUSAL_LM",),
}
# transformers and mlx-lm nest the same layers differently, and name two of them otherwise.
WRAPPERS = {"backbone", "gpt_neox", "language_model", "model", "transformer"}
SYNONYMS = {"h": "layers", "embed_out": "lm_head"}
TOWERS = re.compile(r"(embed_)?(vision|visual|audio)|multi_modal_projector")  # never see text


class Update(NamedTuple):
    """What a layer adds to its output: `scale * up(down(x))`."""

    down: mx.array  # [rank, inputs]
    up: mx.array  # [outputs, rank]
    scale: float


@dataclass(frozen=True)
class Adapter:
    source: str
    digest: str
    updates: dict[str, Update]  # by the layer's path in the model


class LoraLinear(nn.Module):
    """A layer and its update, kept apart: fused into 16-bit weights, a small update is lost."""

    def __init__(self, base: nn.Module, update: Update) -> None:
        super().__init__()
        self.base = base
        self.down = _linear(update.down.astype(mx.float32))
        self.up = _linear(update.up.astype(mx.float32) * update.scale)

    def __call__(self, x: mx.array) -> mx.array:
        y: mx.array = self.base(x) + self.up(self.down(x.astype(mx.float32)))
        return y.astype(x.dtype)


def read_adapter(source: str | Path, checkpoint: Checkpoint, root: Path = Path()) -> Adapter:
    """Refuses an adapter that does not fit the checkpoint, or that would be applied in part."""
    files = (CONFIG, PEFT_WEIGHTS[0], *MLX_WEIGHTS)
    folder, _ = locate(source, None, root, files, pickles=PEFT_WEIGHTS[1:])
    config = read_json(folder / CONFIG)
    names, read = (PEFT_WEIGHTS, _peft) if "peft_type" in config else (MLX_WEIGHTS, _mlx_lm)
    file = next((folder / name for name in names if (folder / name).exists()), None)
    if not file:
        raise MlxscoreError(f"{folder} lacks {names[0]}. Copy or save the adapter again.")
    model = checkpoint.lazy_model()
    try:
        updates = _placed(read(config, open_tensors([file])), model)
    except (ValueError, re.error) as error:
        raise MlxscoreError(
            f"Cannot apply the adapter {source} to {checkpoint.source}: {error}. Check that it was "
            "trained on this model; if so, merge the two in float32 and score the result."
        ) from None
    if read is _peft and (fit := family_of(checkpoint.config).adapter_rows):
        updates = {path: u._replace(up=fit(model, path, u.up)) for path, u in updates.items()}
    require_runnable(_wrapped(model, updates), f"{checkpoint.source} under the adapter {source}")
    digest = json_digest([remembered_digest(folder / CONFIG), remembered_digest(file)])
    return Adapter(str(source), digest, updates)


def with_adapter(model: nn.Module, adapter: Adapter) -> nn.Module:
    """A new module tree over the same weights. `model` stays as it is."""
    adapted = _wrapped(model, adapter.updates)
    mx.eval(adapted.parameters())
    return adapted


def _wrapped(model: nn.Module, updates: dict[str, Update]) -> nn.Module:
    adapted = copy.deepcopy(model)  # copies of MLX arrays share their memory
    layers = dict(adapted.named_modules())
    wrapped = {path: LoraLinear(layers[path], update) for path, update in updates.items()}
    adapted.update_modules(tree_unflatten(list(wrapped.items())))
    return adapted.eval()


def _peft(config: Config, tensors: Tensors) -> dict[str, Update]:
    free = PEFT_APPLIED | PEFT_SHOWN_BY_TENSORS | PEFT_WITHOUT_EFFECT
    for key, value in config.items():
        if value and key not in free and value not in PEFT_CHOICES.get(key, ()):
            raise ValueError(f"{key} = {value} is not supported")
    updates = {}
    for name, (down, up) in _pairs(tensors, ".lora_A.weight", ".lora_B.weight").items():
        path = name.removeprefix("base_model.model.")
        rank = _by_pattern(config.get("rank_pattern"), path, config.get("r", 8))
        alpha = _by_pattern(config.get("alpha_pattern"), path, config.get("lora_alpha", 8))
        if down.shape[0] != rank:
            raise ValueError(f"{path} has rank {down.shape[0]}, and {CONFIG} says {rank}")
        updates[path] = Update(down, up, alpha / (rank**0.5 if config.get("use_rslora") else rank))
    return updates


def _by_pattern(patterns: dict[str, float] | None, path: str, default: float) -> float:
    """As in PEFT, the first pattern that matches the end of the path decides."""
    for pattern, value in (patterns or {}).items():
        if re.fullmatch(rf"(.*\.)?({pattern})", path):
            return value
    return default


def _mlx_lm(config: Config, tensors: Tensors) -> dict[str, Update]:
    if (kind := config.get("fine_tune_type", "lora")) != "lora":
        raise ValueError(f"fine_tune_type = {kind} is not supported")
    if (scale := config.get("lora_parameters", {}).get("scale")) is None:
        raise ValueError(f"{CONFIG} has no lora_parameters.scale")
    pairs = _pairs(tensors, ".lora_a", ".lora_b")
    return {path: Update(down.T, up.T, scale) for path, (down, up) in pairs.items()}


def _pairs(tensors: Tensors, down: str, up: str) -> dict[str, tuple[mx.array, mx.array]]:
    paths = sorted(name.removesuffix(down) for name in tensors if name.endswith(down))
    pairs = {
        path: (tensors.pop(path + down), tensors.pop(path + up))
        for path in paths
        if path + up in tensors
    }
    if tensors:
        raise ValueError(f"its tensor {min(tensors)} would be ignored")
    if not pairs:
        raise ValueError("it has no tensors")
    return pairs


def _placed(updates: dict[str, Update], model: nn.Module) -> dict[str, Update]:
    """The language model's updates, by the paths that their layers have in mlx-lm."""
    layers = {
        _bare(path): (path, layer)
        for path, layer in model.named_modules()
        if isinstance(layer, nn.Linear | nn.QuantizedLinear)
    }
    placed = {}
    for name, update in updates.items():
        if TOWERS.match(_bare(name)):
            continue
        if _bare(name) not in layers:
            raise ValueError(f"the model has no linear layer {name}")
        path, layer = layers[_bare(name)]
        _require_fit(path, layer, update)
        placed[path] = update
    if not placed:
        raise ValueError("it changes no layer of the language model")
    return placed


def _bare(path: str) -> str:
    return ".".join(SYNONYMS.get(part, part) for part in path.split(".") if part not in WRAPPERS)


def _require_fit(path: str, layer: nn.Module, update: Update) -> None:
    outputs, inputs = layer.weight.shape
    if isinstance(layer, nn.QuantizedLinear):
        inputs = inputs * 32 // layer.bits
    rank = update.down.shape[0]
    if (update.down.shape, update.up.shape) != ((rank, inputs), (outputs, rank)):
        raise ValueError(
            f"{path} maps {inputs} to {outputs} features, and the adapter "
            f"{update.down.shape[-1]} to {update.up.shape[0]}"
        )


def _linear(weight: mx.array) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=False)
    layer.weight = mx.contiguous(weight)
    return layer
