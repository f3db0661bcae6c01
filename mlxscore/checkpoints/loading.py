"""Reading a checkpoint's weights into memory, at the precision that scoring runs in."""

from contextlib import suppress
from pathlib import Path

import mlx.core as mx
import mlx.nn as nn
import psutil

from mlxscore.checkpoints.architecture import parameters
from mlxscore.checkpoints.checkpoint import Checkpoint
from mlxscore.errors import MlxscoreError

DTYPES = {"float32": mx.float32, "bfloat16": mx.bfloat16, "float16": mx.float16}
WORKING_BYTES = 1_500_000_000  # kept free for activations and the prefix cache
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def load_model(checkpoint: Checkpoint, dtype: str = "float32") -> nn.Module:
    """A plain mlx-lm module tree whose activations have this dtype."""
    model = _fitted_to_memory(checkpoint, dtype)
    # One at a time and the largest first, so that no stored copy adds to the final size.
    for tensor in sorted(parameters(model).values(), key=lambda tensor: -tensor.nbytes):
        mx.eval(tensor)
    mx.clear_cache()
    return model


def require_memory(checkpoint: Checkpoint, dtype: str = "float32") -> None:
    """Refuse a model that `load_model` could not fit, without reading its weights."""
    _fitted_to_memory(checkpoint, dtype)


def available_memory() -> int:
    mx.clear_cache()
    if working_set := mx.device_info().get("max_recommended_working_set_size"):
        return int(working_set) - mx.get_active_memory()
    available = int(psutil.virtual_memory().available)
    with suppress(OSError, ValueError):  # no container, or its limit reads "max"
        return min(available, int(CONTAINER_LIMIT.read_text()) - mx.get_active_memory())
    return available


def named_dtype(dtype: str) -> mx.Dtype:
    if dtype not in DTYPES:
        raise MlxscoreError(f"There is no dtype {dtype!r}. Choose from {', '.join(DTYPES)}.")
    return DTYPES[dtype]


def cast(model: nn.Module, dtype: str, keep: frozenset[str] = frozenset()) -> nn.Module:
    """Lazily give this dtype to the floating-point parameters, other than those in `keep`."""
    may_narrow = getattr(model, "cast_predicate", lambda name: True)  # routers, decay rates
    changed = [
        (name, tensor.astype(named_dtype(dtype)))
        for name, tensor in parameters(model).items()
        if mx.issubdtype(tensor.dtype, mx.floating)
        and name not in keep
        and (dtype == "float32" or may_narrow(name))
    ]
    return model.load_weights(changed, strict=False)


def _fitted_to_memory(checkpoint: Checkpoint, dtype: str) -> nn.Module:
    available = available_memory()
    model = _fast(checkpoint, dtype)
    if _size(model) + WORKING_BYTES > available:
        model = cast_sparingly(checkpoint.lazy_model(), dtype)
    if _size(model) > available:
        raise MlxscoreError(
            f"{checkpoint.source} needs {_size(model) / 1e9:.1f} GB for its weights, and "
            f"{available / 1e9:.1f} GB of memory is free. Close other programs, or make a smaller "
            "copy with `mlxscore convert --bits 8`."
        )
    return model


def _fast(checkpoint: Checkpoint, dtype: str) -> nn.Module:
    from mlx_lm.utils import dequantize_model

    model = cast(checkpoint.lazy_model(), dtype)
    if "quantization" in checkpoint.config and mx.default_device() == mx.cpu:
        # MLX's quantised matmul on a CPU is a hundred times slower than a dense one.
        return cast(dequantize_model(model), dtype)
    return model


def cast_sparingly(model: nn.Module, dtype: str) -> nn.Module:
    """Linear layers keep their stored matrices, which a float32 input widens in each call."""
    matrices = frozenset(
        f"{path}.weight"
        for path, layer in model.named_modules()
        if "weight" in layer and layer.weight.ndim > 1 and not isinstance(layer, nn.Embedding)
    )
    return cast(model, dtype, keep=matrices if dtype == "float32" else frozenset())


def _size(model: nn.Module) -> int:
    return sum(tensor.nbytes for tensor in parameters(model).values())
