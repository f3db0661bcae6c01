"""The two ways to run a model's body over requests: packed in a token tree, or plainly batched."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlxscore.engine.batches import Limits, cut
from mlxscore.engine.cache import Layout, TreeCache, TreePositions
from mlxscore.engine.head import split_head
from mlxscore.engine.tree import Path, Reads, build_tree, collect_reads, paths
from mlxscore.requests import Request


class Step(NamedTuple):
    """What one batch gives the head."""

    hidden: mx.array  # [distinct nodes of `reads`, width]
    reads: Reads
    tokens: int  # the distinct tokens that this batch settles


class TreeKernel:
    """Runs an unmodified mlx-lm body on each distinct token once."""

    def __init__(self, model: nn.Module, limits: Limits) -> None:
        self._limits = limits
        self._body, head = split_head(model)
        self._layers = head.layers
        for module in self._body.modules():
            if "rope" in module:
                module.rope = TreeRope(module.rope)

        # Nothing attends to the last layer's output: only its keys and values need every token.
        self._pruned = []
        for module in self._layers[-1].modules():
            for name in {"q_proj", "o_proj", "mlp"} & module.keys():
                module[name] = AtReads(module[name])
                self._pruned.append(module[name])

    def __call__(self, requests: Sequence[Request]) -> Iterator[Step]:
        tree = build_tree(requests)
        caches = [TreeCache() for _ in self._layers]
        left = len(tree.tokens)
        for batch in cut(tree, self._limits):
            layout, nodes = Layout(batch), _distinct_nodes(batch.reads)
            for cache in caches:
                cache.layout = layout
            for module in self._pruned:
                module.nodes = nodes
            hidden = self._body(mx.array(batch.tokens), cache=caches)  # [rows, length, width]
            yield Step(hidden.flatten(0, 1)[nodes], batch.reads, min(left, batch.tokens.size))
            left -= batch.tokens.size


class TreeRope(nn.Module):
    """RoPE takes one offset per batch row, so each token becomes a row."""

    def __init__(self, rope: nn.Module) -> None:
        super().__init__()
        self.inner = rope

    def __call__(self, x: mx.array, offset: TreePositions) -> Any:
        rows, heads, length, size = x.shape
        folded = x.transpose(0, 2, 1, 3).reshape(rows * length, heads, 1, size)
        rotated = self.inner(folded, offset=offset.of_tokens)
        return rotated.reshape(rows, length, heads, size).transpose(0, 2, 1, 3)


class AtReads(nn.Module):
    """Applies a layer that works token by token at `nodes`, and leaves zeros elsewhere."""

    nodes: mx.array

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.inner = layer

    def __call__(self, x: mx.array) -> mx.array:
        rows, length, _ = x.shape
        wanted = self.inner(x.flatten(0, 1)[self.nodes][None])[0]
        out = mx.zeros((rows * length, wanted.shape[-1]), wanted.dtype)
        out[self.nodes] = wanted
        return out.reshape(rows, length, -1)


class PlainKernel:
    """Runs whole inputs side by side. Padding goes on the right, where no causal model sees it."""

    def __init__(self, body: nn.Module, limits: Limits) -> None:
        self._body, self._limits = body, limits

    def __call__(self, requests: Sequence[Request]) -> Iterator[Step]:
        longest_first = sorted(paths(requests), key=lambda path: -len(path.tokens))
        start = 0
        while start < len(longest_first):
            rows = max(1, self._limits.tokens // len(longest_first[start].tokens))
            yield self._run(longest_first[start : start + rows], requests)
            start += rows

    def _run(self, batch: Sequence[Path], requests: Sequence[Request]) -> Step:
        length = len(batch[0].tokens)
        tokens = np.stack([np.pad(path.tokens, (0, length - len(path.tokens))) for path in batch])
        nodes = {
            index: row * length + np.arange(len(requests[index].context) - 1, len(path.tokens))
            for row, path in enumerate(batch)
            for index in path.requests
        }
        reads = collect_reads(requests, nodes)
        hidden = self._body(mx.array(tokens)).flatten(0, 1)[_distinct_nodes(reads)]
        return Step(hidden, reads, sum(len(path.tokens) - path.shared for path in batch))


def _distinct_nodes(reads: Reads) -> mx.array:
    """Inside a long context a batch reads nothing; one idle node spares layers an empty input."""
    return mx.array(np.unique(reads.nodes) if reads.nodes.size else [0], mx.int32)
