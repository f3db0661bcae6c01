"""The device that MLX runs on: its settings while a batch is computed, and its pace."""

import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import mlx.core as mx

# MLX keeps freed buffers by size, so batches of varying shapes would grow its cache without end.
CACHE_BYTES = 1 << 30
QUEUED_BYTES = 1 << 29

_earlier_limits: list[int] = []
_limits_lock = threading.RLock()


def on_gpu() -> bool:
    return mx.default_device() == mx.gpu


def needs_tuned_kernels() -> bool:
    return sys.platform == "linux" and not on_gpu()


def float16_pays() -> bool:
    """Whether the device has matrix units that float32 leaves idle: CUDA, and Apple's M5 on."""
    if not on_gpu():
        return False
    if not mx.metal.is_available():
        return True
    generation = str(mx.device_info().get("architecture", "")).removeprefix("applegpu_g")[:2]
    return generation.isdigit() and int(generation) >= 17


@contextmanager
def kernels(tuned: bool, *, tf32: bool = False) -> Iterator[None]:
    """The block in which to call a model and queue its results. Do not yield inside.

    MLX's settings are the whole process's, so they are put back. With `tf32`, M5 and CUDA round
    the inputs of float32 products to 10 bits, as they do by default.
    """
    exactness = mx.config.scoped_update(MLX_ENABLE_TF32=int(tf32))
    with keeping_buffers(), exactness, _tuned_kernels(tuned):
        yield


@contextmanager
def keeping_buffers() -> Iterator[None]:
    """Hold MLX's cache limit, from the first of any overlapping blocks to the last.

    A CPU's default is so low that each batch would start on fresh pages, at a tenth of its time.
    """
    with _limits_lock:
        _earlier_limits.append(mx.set_cache_limit(CACHE_BYTES))
    try:
        yield
    finally:
        with _limits_lock:
            mx.set_cache_limit(_earlier_limits.pop())


def _tuned_kernels(tuned: bool) -> AbstractContextManager[None]:
    if not tuned:
        return nullcontext()
    from mlxscore.engine import cpu  # needs numba, which a Mac does without

    return cpu.tuned_kernels()


class Pace:
    """Queues work on the device, but never far ahead of it.

    MLX allocates a buffer when its operation is queued, and frees it once the device is done. So
    a host that queues a whole batch holds every layer's activations at once.
    """

    def __init__(self) -> None:
        self._ceiling = mx.get_active_memory() + QUEUED_BYTES
        self._previous: Any = None

    def __call__(self, *results: Any) -> None:
        mx.async_eval(results)
        if mx.get_active_memory() > self._ceiling:
            mx.eval(self._previous)  # the device still has `results` to work on
        self._previous = results


def drop_stale_buffers() -> None:
    """A cache full of other shapes takes no new buffer, and fresh pages cost ten times as much."""
    if mx.get_cache_memory() > CACHE_BYTES // 2:
        mx.clear_cache()


def device_name() -> str:
    return f"{mx.device_info().get('device_name', 'unknown')} ({'GPU' if on_gpu() else 'CPU'})"
