"""Choosing a model's routes. mlx-lm has over a hundred classes, so each has to prove itself."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx_lm.models.cache import ArraysCache, ConcatenateKVCache, RotatingKVCache
from numpy.typing import NDArray

from mlxscore.engine.as_rows import as_rows, as_whole_prompts
from mlxscore.engine.as_tree import as_tree
from mlxscore.engine.body import new_caches
from mlxscore.engine.head import Split, no_split, split_at_body, split_at_projection
from mlxscore.engine.layers import embeddings_of, intercept, intercepting, layers_of, working_copy
from mlxscore.engine.limits import Attention, Limits, limits_for
from mlxscore.engine.routes import ATTENTION, Pass, Route
from mlxscore.engine.tree import Paths
from mlxscore.requests import Request

log = logging.getLogger(__name__)

# As a tree these make two batches of two rows, and fork within a row, across rows and across the
# prefix cache. As rows they make a stem, two rows that share tokens, and a row of its own. Every
# row has over 8 tokens, since Metal has another attention kernel for fewer.
STEM = [3, 15, 27, 4, 36, 8, 13, 29, 45, 14, 7, 22, 31, 9, 40, 18]
PROBE = [
    ([*STEM, 5, 17, 24], [33, 6, 41, 12, 26, 38, 20, 39]),
    ([*STEM, 5, 17, 24, 33], [10, 44, 21, 35, 16, 28, 46]),
    (STEM[:14], [*STEM[14:], 11, 30, 43, 19, 25, 37, 23, 42, 34, 32]),
]
PROBE_LIMITS = Limits(tokens=22, row_length=11)
FULL_LAYERS = 3
KEY_CACHES = {ConcatenateKVCache, RotatingKVCache}
TOLERANCE = 1e-3  # a token; a wrong mask or position is off by about 1


class Probe:
    """Holds routes against plain forward passes, each when it is first asked for."""

    def __init__(self, model: nn.Module, tuned: bool, limits: Limits | None) -> None:
        self._model = model
        # Spread out the ids: the first ones are often untrained, which magnifies rounding.
        stride = min((len(table.weight) for table in embeddings_of(model)), default=0) / 50
        self._paths = Paths(
            [
                Request(*(np.array(np.multiply(ids, stride), np.int32) for ids in pair))
                for pair in PROBE
            ]
        )
        vocabulary, self._attention = _look_at(model)
        limits = limits or limits_for(model, self._attention, tuned)
        self._unsplit = Route(as_whole_prompts, no_split, False, limits, vocabulary, tuned)
        self._split = _split_for(model, vocabulary)
        self.failures: list[str] = []  # why a route that should have fitted does not

    @cached_property
    def tree(self) -> Route | None:
        if self._attention.by_hand or not self._attention.keys_only:
            return None
        return self._first_to_agree("tree", [self._route(as_tree, lean=True)])

    @cached_property
    def rows(self) -> Route | None:
        return self._first_to_agree("row", [self._route(as_rows, lean) for lean in (True, False)])

    @cached_property
    def whole(self) -> Route:
        route = self._route(as_whole_prompts, lean=False)
        return self._first_to_agree("plain", [route]) or self._unsplit

    def _route(self, layout: Callable[..., Any], lean: bool) -> Route:
        return replace(self._unsplit, layout=layout, split=self._split, lean=lean)

    def _first_to_agree(self, name: str, routes: list[Route]) -> Route | None:
        expected = self._expected
        for route in routes:
            try:
                error = np.abs(self._logprobs(replace(route, limits=PROBE_LIMITS)) - expected).max()
            except Exception as failure:  # a class that needs more than we stand in for, in any way
                log.debug("The %s route failed.", name, exc_info=True)
                reason = f"raised {type(failure).__name__}: {str(failure)[:120]}"
            else:
                if error <= TOLERANCE:
                    return route
                reason = f"differs from a plain forward pass by {error:.1e}"
        self.failures.append(f"the {name} route {reason}")
        log.warning("Scoring takes a slower way with this model: %s", self.failures[-1])
        return None

    @cached_property
    def _expected(self) -> NDArray[np.float32]:
        return self._logprobs(self._unsplit)

    def _logprobs(self, route: Route) -> NDArray[np.float32]:
        """Request by request. Activations are float32, since 16-bit rounding would hide faults."""
        model = working_copy(self._model)
        for module in model.modules():
            if hasattr(module, "switches_at"):  # or LongRoPE might switch within the probe
                module.set_long(False)
        for table in embeddings_of(model):
            intercept(table, lambda look_up, ids: look_up(ids).astype(mx.float32))
        for mlp in _repeated_mlps(model):
            intercept(mlp, lambda _, x: mx.zeros_like(x))
        steps, readings = zip(*Pass(route, model, self._paths).readings(), strict=True)
        order = np.argsort(np.concatenate([step.reads.requests for step in steps]), kind="stable")
        return np.concatenate([each.logprobs for each in readings])[order]


def _repeated_mlps(model: nn.Module) -> list[nn.Module]:
    """The plain ones between the first layers and the last, which the probe does without.

    They hold most of the weights and mix no tokens, so they would show nothing new.
    """
    mlps = [layer.get("mlp") for layer in layers_of(model)]
    return [
        mlp
        for mlp in mlps[FULL_LAYERS:-1]
        if type(mlp) is type(mlps[-1]) and set(mlp or ()) == {"gate_proj", "up_proj", "down_proj"}
    ]


def _look_at(model: nn.Module) -> tuple[int, Attention]:
    """The vocabulary's size, and how the model attends. MLX is lazy, so nothing is computed."""
    key_bytes, biased = [], []
    handed: list[int] = []

    def record(attend: Callable[..., Any], *qkv: mx.array, mask: Any = None, **rest: Any) -> Any:
        key_bytes.append(sum(4 * part.shape[1] * part.shape[3] for part in qkv[1:]))
        biased.append(isinstance(mask, mx.array) and mask.dtype != mx.bool_)
        return attend(*qkv, mask=mask, **rest)

    def note_caches(layer: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        handed.extend(id(each) for each in (*args, *kwargs.values()) if type(each) in KEY_CACHES)
        return layer(*args, **kwargs)

    model = working_copy(model)
    for layer in layers_of(model):
        intercept(layer, note_caches)
    with intercepting(*ATTENTION, record):
        logits = _sketch(model, model)
    kinds = {type(cache) for cache in new_caches(model)}
    return logits.shape[-1], Attention(
        key_bytes=max(key_bytes, default=0),
        by_hand=any(biased) or not (key_bytes or kinds == {ArraysCache}),
        keys_only=kinds <= KEY_CACHES and len(set(handed)) == len(handed),
    )


def _split_for(model: nn.Module, vocabulary: int) -> Split:
    """The first split that leaves the making of logits to the head."""
    splits: list[Split] = [split_at_body, partial(split_at_projection, skip_layers=True)]
    for split in (*splits, split_at_projection):
        with suppress(Exception):  # a class that does not come apart like this, in any way
            body, head = split(working_copy(model))
            hidden = _sketch(body, model)
            narrower = hidden.shape[-1] != vocabulary or split is not split_at_body
            if narrower and head(hidden).shape[-1] == vocabulary:
                return split
    return no_split


def _sketch(forward: Callable[..., mx.array], model: nn.Module) -> mx.array:
    caches = new_caches(model)
    return forward(mx.zeros((1, 1), mx.int32), **{"cache": caches} if caches else {})
