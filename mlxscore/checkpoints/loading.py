"""Reading a checkpoint's weights into memory, at the precision that scoring runs in."""

import os
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import psutil

from mlxscore.checkpoints.architecture import parameters
from mlxscore.checkpoints.checkpoint import Checkpoint
from mlxscore.errors import MlxscoreError

DTYPES = {"float32": mx.float32, "bfloat16": mx.bfloat16, "float16": mx.float16}
WORKING_BYTES = 1_500_000_000  # kept free for activations and the prefix cache
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
MAX_STREAMS = 4


def load_model(checkpoint: Checkpoint, dtype: str = "float32") -> nn.Module:
    """A plain mlx-lm module tree whose activations have this dtype."""
    model = _fitted_to_memory(checkpoint, dtype)
    # A few at a time and the largest first, so that the peak is hardly above the final size.
    under_way: deque[mx.array] = deque(maxlen=len(_streams()) + 1)
    for _, tensor in _largest_first(model):
        mx.async_eval(tensor)
        under_way.append(tensor)
        mx.eval(under_way[0] if len(under_way) == under_way.maxlen else [])
    mx.eval(model.state)  # with RoPE's tables, which are no parameters
    mx.clear_cache()
    return model


def require_memory(checkpoint: Checkpoint, dtype: str = "float32") -> None:
    """Refuse a model that `load_model` could not fit, without reading its weights."""
    _fitted_to_memory(checkpoint, dtype)


def available_memory() -> int:
    """What other programs leave free, within the limits of the device and the container."""
    mx.clear_cache()
    device = mx.device_info()
    if "free_memory" in device:  # CUDA, whose memory is not the host's
        return int(device["free_memory"])
    limits = [device.get("max_recommended_working_set_size")]  # Metal's
    with suppress(OSError, ValueError):  # no container, or its limit reads "max"
        limits.append(int(CONTAINER_LIMIT.read_text()))
    left = [int(limit) - mx.get_active_memory() for limit in limits if limit]
    return min([int(psutil.virtual_memory().available), *left])


def named_dtype(dtype: str) -> mx.Dtype:
    if dtype not in DTYPES:
        raise MlxscoreError(f"There is no dtype {dtype!r}. Choose from {', '.join(DTYPES)}.")
    return DTYPES[dtype]


def cast(
    model: nn.Module,
    dtype: str,
    keep: frozenset[str] = frozenset(),
    streams: Sequence[Any] = (None,),
) -> nn.Module:
    """Lazily give this dtype to the floating-point parameters, other than those in `keep`."""
    may_narrow = getattr(model, "cast_predicate", lambda name: True)  # routers, decay rates
    stream = cycle(streams)
    changed = [
        (name, tensor.astype(named_dtype(dtype), stream=next(stream)))
        for name, tensor in _largest_first(model)
        if mx.issubdtype(tensor.dtype, mx.floating)
        and name not in keep
        and (dtype == "float32" or may_narrow(name))
    ]
    return model.load_weights(changed, strict=False)


def _fitted_to_memory(checkpoint: Checkpoint, dtype: str) -> nn.Module:
    from mlx_lm.utils import dequantize_model

    available = available_memory()
    # MLX's quantised matmul on a CPU is a hundred times slower than a dense one.
    unpack = "quantization" in checkpoint.config and mx.default_device() == mx.cpu
    with mx.stream(_streams()[0]):
        model = cast(checkpoint.lazy_model(), dtype, streams=_streams())
        if unpack:
            model = cast(dequantize_model(model), dtype)
        if _size(model) + WORKING_BYTES > available:
            model = cast_sparingly(checkpoint.lazy_model(), dtype)
    if _size(model) > available:
        raise MlxscoreError(
            f"{checkpoint.source} needs {_size(model) / 1e9:.1f} GB for its weights, and "
            f"{available / 1e9:.1f} GB of memory is free. Close other programs, or make a smaller "
            "copy with `mlxscore convert --bits 8`."
        )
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


def _largest_first(model: nn.Module) -> list[tuple[str, mx.array]]:
    return sorted(parameters(model).items(), key=lambda named: -named[1].size)


@cache
def _streams() -> list[Any]:
    """Where weights are prepared. Metal's work times out if it waits on a slow disk.

    On a CPU most of the time goes on touching fresh pages, which cores can do side by side.
    """
    if mx.cuda.is_available() and mx.default_device() == mx.gpu:
        return [mx.gpu]
    cores = min(os.cpu_count() or 1, MAX_STREAMS)
    return [mx.new_thread_local_stream(mx.cpu) for _ in range(cores)]
