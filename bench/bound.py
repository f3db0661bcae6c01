"""The bound: the weight FLOPs of the distinct tokens, at the machine's best float32 matmul rate."""

import timeit
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.contenders import Prompts, switch_off_tf32

SHAPES = [(4096, 4096, 4096), (2048, 1536, 8960)]


class Work(NamedTuple):
    tokens: int
    flops: int
    logit_bytes: int  # of the longest prompt, for a scorer that keeps them all


def work_counter(folder: Path) -> Callable[[Prompts], Work]:
    """Counts every layer at every distinct token, and the head at the positions that are read."""
    import mlx.nn as nn

    from mlxscore.engine.tree import Paths, Tree
    from mlxscore.plans import ModelSpec
    from mlxscore.requests import Encoding, Prompt
    from mlxscore.scorer.model import open_model

    model = open_model(ModelSpec(path=str(folder)))
    network, vocabulary = model.checkpoint.lazy_model(), model.checkpoint.vocabulary_rows
    modules = [module for layer in network.layers for module in layer.modules()]
    layers = sum(module.weight.size for module in modules if isinstance(module, nn.Linear))
    head = max(each.weight.size for each in network.modules() if isinstance(each, nn.Embedding))

    def work(prompts: Prompts) -> Work:
        paths = Paths(model.encode([Prompt("", c, tuple(t)) for c, t in prompts], Encoding()))
        tokens, reads = paths.nodes, len(np.unique(Tree(paths).reads.nodes))
        longest = int(paths.lengths.max())
        return Work(tokens, 2 * (layers * tokens + head * reads), 4 * vocabulary * longest)

    return work


def best_matmul_rate() -> float:
    """In FLOP/s: MLX's on a GPU, else numpy's on all cores."""
    import mlx.core as mx

    from mlxscore.engine.device import on_gpu

    switch_off_tf32()

    def rate(rows: int, inner: int, columns: int) -> float:
        rng = np.random.default_rng(0)
        x, w = (rng.random((n, inner), np.float32) for n in (rows, columns))
        if on_gpu():
            x, w = mx.array(x), mx.array(w)
            times = timeit.repeat(lambda: mx.eval(x @ w.T), number=1, repeat=20)
        else:
            out = np.ones((rows, columns), np.float32)
            times = timeit.repeat(lambda: np.matmul(x, w.T, out=out), number=1, repeat=4)
        return 2 * rows * inner * columns / min(times)

    return max(rate(*shape) for shape in SHAPES)
