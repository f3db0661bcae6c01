"""The floor: the weight FLOPs of the distinct tokens, at the machine's best float32 matmul rate."""

import timeit
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.contenders import Prompts

SHAPES = [(4096, 4096, 4096), (2048, 1536, 8960)]


class Work(NamedTuple):
    tokens: int
    flops: int


def count_work(folder: Path, workloads: dict[str, Prompts]) -> dict[str, Work]:
    """Every layer at every distinct token, and the head at the positions that are read."""
    from mlxscore.engine.tree import build_tree
    from mlxscore.plans import ModelSpec
    from mlxscore.requests import Encoding, Prompt
    from mlxscore.scorer.model import open_model

    model = open_model(ModelSpec(path=str(folder)))
    sizes = {name: each.size for name, each in model.checkpoint.tensors().items() if each.ndim == 2}
    layers = sum(size for name, size in sizes.items() if ".layers." in name)
    head = sizes["model.embed_tokens.weight"]

    def work(prompts: Prompts) -> Work:
        tree = build_tree(model.encode([Prompt("", c, tuple(t)) for c, t in prompts], Encoding()))
        tokens, reads = len(tree.tokens), len(np.unique(tree.reads.nodes))
        return Work(tokens, 2 * (layers * tokens + head * reads))

    return {name: work(prompts) for name, prompts in workloads.items()}


def best_matmul_rate() -> float:
    """In FLOP/s: MLX's on a GPU, else numpy's on all cores."""
    import mlx.core as mx

    from mlxscore.engine.device import on_gpu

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
