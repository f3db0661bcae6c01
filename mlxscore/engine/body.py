"""A model's body, made to skip the tokens that a batch has no use for."""

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx.utils import tree_flatten, tree_map
from mlx_lm.models.cache import ConcatenateKVCache, KVCache, make_prompt_cache

from mlxscore.engine.device import Pace
from mlxscore.engine.layers import LINEAR, in_head, intercept, layers_of
from mlxscore.engine.limits import Limits
from mlxscore.engine.tree import Indices, Reads
from mlxscore.requests import TokenIds

# Nothing attends to the last layer's output, so these parts of it are needed only where it is read.
ONLY_AT_READS = {"q_proj", "o_proj", "mlp", "feed_forward"}
WORTH_GATHERING = 0.9  # the share of a batch's tokens below which to pick them out


class Step(NamedTuple):
    """What one batch gives the head."""

    hidden: mx.array  # [distinct nodes of `reads` and then padding, width]
    reads: Reads
    tokens: int  # the distinct tokens that this batch settles


class Selection:
    """A hook that runs a layer on some of a batch's tokens, and copies its results to the rest."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._shape: tuple[int, ...] | None = None

    def choose(self, tokens: Indices, sources: Indices) -> None:
        """`sources` is [rows, length]: for each token, the place in `tokens` of its result."""
        tokens = _padded(tokens, self._limits.at_least(len(tokens), steps=4, smallest=16))
        self._shape = sources.shape if len(tokens) < WORTH_GATHERING * sources.size else None
        self._tokens, self._sources = mx.array(tokens, mx.int32), mx.array(sources, mx.int32)

    def __call__(self, layer: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
        if options or not all(getattr(x, "shape", ())[:-1] == self._shape for x in inputs):
            return layer(*inputs, **options)
        results = layer(*(x.flatten(0, 1)[self._tokens][None] for x in inputs))
        return tree_map(lambda result: result.squeeze(0)[self._sources], results)


class AroundLayer:
    """A hook that queues each layer as it is called, and lets go of what it no longer needs."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self.caches: set[int] = set()  # by id
        self.keeps = True

    def __call__(self, layer: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        own = [each for each in (*args, *kwargs.values()) if id(each) in self.caches]
        if self.keeps:
            result = layer(*args, **kwargs)
            self._pace(result, [getattr(cache, "state", ()) for cache in own])
        else:
            # Kept to the batch's end, each row's state in each layer would take gigabytes.
            spare = {id(cache): fork(cache) for cache in own}
            result = layer(
                *(spare.get(id(each), each) for each in args),
                **{name: spare.get(id(each), each) for name, each in kwargs.items()},
            )
            self._pace(result)
        return result


class Body:
    """Runs mlx-lm's own model code up to the hidden states.

    A `lean` body assumes that the last layer runs once, and that no layer reads another's cache.
    """

    def __init__(
        self, model: nn.Module, forward: Callable[..., Any], limits: Limits, pace: Pace, lean: bool
    ) -> None:
        self._model, self._forward, self._limits, self._lean = model, forward, limits, lean
        self._around, self._at_reads = AroundLayer(pace), Selection(limits)
        self._layers = layers_of(model)
        for layer in self._layers:
            intercept(layer, self._around)
        if lean and self._layers:
            for module in self._layers[-1].modules():
                for name in ONLY_AT_READS & module.keys():
                    if isinstance(module[name], nn.Module):
                        intercept(module[name], self._at_reads)

    def select_tokens(self) -> Selection:
        """Put all weight matmuls under one selection, to be chosen before each batch."""
        selection, head = Selection(self._limits), in_head(self._model)
        for module in token_by_token(self._model):
            if id(module) not in head:
                intercept(module, selection)
        return selection

    def new_caches(self) -> list[Any]:
        return new_caches(self._model)

    def __call__(
        self, tokens: TokenIds, caches: Sequence[Any], reads: Reads, settled: int, keep: bool
    ) -> Step:
        """`tokens` is [rows, length], and a node a place in it. Only `keep` updates the caches."""
        self._around.caches, self._around.keeps = set(map(id, caches)), keep or not self._lean
        # Inside a long context a batch reads nothing; one idle node spares layers an empty input.
        nodes = np.unique(reads.nodes) if reads.nodes.size else np.zeros(1, np.intp)
        sources = np.zeros(tokens.size, np.intp)
        sources[nodes] = np.arange(len(nodes))
        self._at_reads.choose(nodes, sources.reshape(tokens.shape))

        options = {"cache": caches} if caches else {}
        hidden = self._forward(mx.array(tokens, mx.int32), **options).flatten(0, 1)
        nodes = _padded(nodes, self._limits.at_least(len(nodes)))
        return Step(hidden[mx.array(nodes, mx.int32)], reads, settled)


def new_caches(model: nn.Module) -> list[Any]:
    """The model's own caches, but without the spare room that serves generation."""
    caches = make_prompt_cache(model) if layers_of(model) else []
    return [ConcatenateKVCache() if type(cache) is KVCache else cache for cache in caches]


def fork(state: Any, rows: int | None = None) -> Any:
    """A cache of any kind to go on from, repeated for `rows` if given. No array is copied."""
    if isinstance(state, mx.array):
        if rows is None or state.ndim < 2:
            return copy.copy(state)
        return mx.broadcast_to(state, (rows, *state.shape[1:]))
    if isinstance(state, list | tuple):
        return type(state)(fork(part, rows) for part in state)
    if hasattr(state, "__dict__") and not callable(state):
        state = copy.copy(state)
        vars(state).update({name: fork(part, rows) for name, part in vars(state).items()})
    return state


def token_by_token(module: nn.Module) -> Iterator[nn.Module]:
    """The outermost parts with weight matmuls whose result for a token depends on it alone.

    Generation feeds a model one token at a time, so a part that takes no cache can see no other.
    The exception is a convolution, whose caller hands it the cached tokens.
    """
    for _, part in tree_flatten(module.children(), is_leaf=nn.Module.is_module):
        inner = part.modules()
        if not any(isinstance(each, LINEAR) for each in inner):
            continue
        if _takes_cache(part) or any(isinstance(each, nn.Conv1d) for each in inner):
            yield from token_by_token(part)
        else:
            yield part


def _takes_cache(module: nn.Module) -> bool:
    if isinstance(module, LINEAR):  # its signature may be hidden by a kernel that stands in for it
        return False
    parameters = inspect.signature(module.__call__).parameters if callable(module) else ["cache"]
    return any(word in name for name in parameters for word in ("cache", "mask", "args"))


def _padded(indices: Indices, size: int) -> Indices:
    return np.pad(indices, (0, size - len(indices)), "edge")
