"""Setting up the device that MLX runs on."""

import sys
from contextlib import AbstractContextManager, nullcontext

import mlx.core as mx

# MLX keeps freed buffers by size, so batches of varying shapes would grow its cache without end.
CPU_CACHE_BYTES, GPU_CACHE_BYTES = 1 << 28, 1 << 31


def on_gpu() -> bool:
    return mx.default_device() == mx.gpu


def needs_tuned_kernels() -> bool:
    return sys.platform == "linux" and not on_gpu()


def kernels(tuned: bool) -> AbstractContextManager[None]:
    """The block in which to call a model. Leave it before yielding to a caller."""
    if not tuned:
        return nullcontext()
    from mlxscore.engine import cpu  # needs numba, which a Mac does without

    return cpu.tuned_kernels()


def prepare_device() -> None:
    # M5 and CUDA otherwise round the inputs of float32 products. The environment variable would
    # come too late after a caller's own matmul, since MLX reads it once.
    mx.config.update("MLX_ENABLE_TF32", 0)
    mx.set_cache_limit(GPU_CACHE_BYTES if on_gpu() else CPU_CACHE_BYTES)
    if on_gpu() and mx.metal.is_available():
        # Unwired, macOS may page the weights out between batches.
        mx.set_wired_limit(int(mx.device_info()["max_recommended_working_set_size"]))


def drop_stale_buffers() -> None:
    """A cache full of other shapes takes no new buffer, and fresh pages cost ten times as much."""
    if mx.get_cache_memory() > (GPU_CACHE_BYTES if on_gpu() else CPU_CACHE_BYTES) // 2:
        mx.clear_cache()


def device_name() -> str:
    return f"{mx.device_info().get('device_name', 'unknown')} ({'GPU' if on_gpu() else 'CPU'})"
