"""What all kernels share: numpy views of MLX arrays, and one thread per core."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from typing import Any

import mlx.core as mx
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Floats = NDArray[np.float32]

SMALL_FLOATS = 1 << 16  # work on fewer is done before another thread could wake
ROWS_AT_ONCE = 64

_per_thread = threading.local()


def view(array: mx.array) -> Floats:
    return np.asarray(array if array.dtype == mx.float32 else array.astype(mx.float32))


def rows_of(array: mx.array) -> Floats:
    return np.ascontiguousarray(view(array)).reshape(-1, array.shape[-1])


def output(*shape: int) -> tuple[mx.array, Floats]:
    """A new MLX array, and the view through which to fill it."""
    # Any operation of MLX, even a reshape, costs a trip to its thread when it is viewed.
    is_small = math.prod(shape) <= SMALL_FLOATS
    array = mx.array(np.empty(shape, np.float32)) if is_small else mx.zeros(shape)
    return array, np.asarray(array)


def output_rows(x: mx.array, width: int) -> tuple[mx.array, Floats]:
    """As `output`, with `width` numbers for each row of `x`, and the view in two dimensions."""
    array, out = output(*x.shape[:-1], width)
    return array, out.reshape(-1, width)


def scratch(name: str, *shape: int) -> Floats:
    """This thread's buffer of that name. Fresh pages in each call cost a tenth of the time."""
    size = math.prod(shape)
    buffers: dict[str, Floats] = vars(_per_thread)
    if len(buffers.get(name, ())) < size:
        buffers[name] = np.empty(size, np.float32)
    return buffers[name][:size].reshape(shape)


def spread(work: Callable[[slice], object], count: int, floats: int) -> None:
    """Run `work` on one stretch of `range(count)` per core; `floats` is what it touches in all."""
    pool, cores, _ = _workers()
    parts = min(cores, count) if floats > SMALL_FLOATS else 1
    first, *rest = (slice(*ends) for ends in pairwise(count * i // parts for i in range(parts + 1)))

    def quietly(part: slice) -> None:
        with np.errstate(all="ignore"):  # the engine reports scores that are not finite
            work(part)

    others = [pool.submit(quietly, part) for part in rest]
    try:
        quietly(first)
    finally:
        wait(others)
    for other in others:
        other.result()


def in_blocks(rows: slice) -> Iterator[slice]:
    """A few rows at a time, so that a copy of them stays in the core's cache."""
    for start in range(rows.start, rows.stop, ROWS_AT_ONCE):
        yield slice(start, min(start + ROWS_AT_ONCE, rows.stop))


def one_blas_thread() -> Any:
    """BLAS's own threads spin between calls, and would take the cores from the other kernels."""
    return _workers()[2].limit(limits=1)


@cache
def _workers() -> tuple[ThreadPoolExecutor, int, ThreadpoolController]:
    """As many threads as BLAS would use, which honours CPU affinity and OMP_NUM_THREADS."""
    blas = ThreadpoolController().select(user_api="blas")
    cores = max((library.num_threads for library in blas.lib_controllers), default=1)
    return ThreadPoolExecutor(cores, "mlxscore"), cores, blas
