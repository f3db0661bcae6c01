"""The fastest way to run a model that gives the scores of its plain forward pass."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlxscore.engine.batches import Limits
from mlxscore.engine.device import drop_stale_buffers, kernels
from mlxscore.engine.head import Head, PassThrough, Readings, normalise, split_head
from mlxscore.engine.kernel import PlainKernel, Step, TreeKernel
from mlxscore.requests import Request

log = logging.getLogger(__name__)

# The probe's 20 nodes fill a batch of three rows and one of two, and fork within a row, across
# rows and across the prefix cache.
PROBE = [
    ([3, 5, 7, 4, 6], [8, 3, 9, 5, 4]),
    ([3, 5, 7, 8, 9], [4, 7, 6, 3]),
    ([3, 5, 9, 6, 3], [7, 8, 5, 6]),
]
PROBE_LIMITS = Limits(tokens=12, row_length=4)
FLOAT32_TOLERANCE, HALF_TOLERANCE = 1e-3, 0.3  # a token; a wrong mask or position is off by ~1


@dataclass(frozen=True)
class Route:
    model: nn.Module  # whole, for generation
    kernel: Callable[[Sequence[Request]], Iterator[Step]]
    head: Head
    tuned: bool  # whether it runs on the tuned CPU kernels

    @property
    def packs(self) -> bool:
        return isinstance(self.kernel, TreeKernel)

    def run(self, requests: Sequence[Request], top: int = 0) -> Iterator[tuple[Step, Readings]]:
        """Each batch, with its readings queued on the device."""
        steps = self.kernel(requests)
        while True:
            drop_stale_buffers()
            with kernels(self.tuned):
                if (step := next(steps, None)) is None:
                    return
                readings = self.head(step.hidden, step.reads, top)
            mx.async_eval(readings)
            yield step, readings


def choose_route(model: nn.Module, *, pack: bool, tuned: bool, limits: Limits) -> Route:
    """mlx-lm has over a hundred model classes, so each faster route has to prove itself."""
    normalise_logits = normalise
    if tuned:
        from mlxscore.engine import cpu  # needs numba, which a Mac does without

        normalise_logits = cpu.normalise
    safe = Route(model, PlainKernel(model, limits), Head(PassThrough(), normalise_logits), tuned)
    expected, tolerance = _probe(safe)
    if tolerance == HALF_TOLERANCE and (parts := _exact_split(model, tuned)):
        # 16-bit logits are too coarse a yardstick: near 100 they come in steps of 0.5.
        safe = Route(model, PlainKernel(parts[0], limits), Head(parts[1], normalise_logits), tuned)
        expected, _ = _probe(safe)

    body, head = split_head(model)
    split = Route(model, PlainKernel(body, limits), Head(head, normalise_logits), tuned)

    def agrees(build: Callable[[], Route], name: str) -> bool:
        try:
            error = np.abs(_probe(build())[0] - expected).max()
        except Exception as failure:  # a class that needs more than we stand in for, in any way
            log.debug("The %s route does not fit this model: %r", name, failure)
            return False
        log.debug("The %s route differs from a plain forward pass by %.1e", name, error)
        return bool(error <= tolerance)

    def packed(limits: Limits) -> Route:
        return replace(split, kernel=TreeKernel(model, limits))

    if pack and agrees(lambda: packed(PROBE_LIMITS), "packed"):
        return packed(limits)
    if pack:
        log.info("This model cannot share contexts, so each prompt is scored whole.")
    return split if agrees(lambda: split, "plain") else safe


def _exact_split(model: nn.Module, tuned: bool) -> tuple[nn.Module, nn.Module] | None:
    """The body and the head, if one after the other they give the model's very logits."""
    tokens = mx.array([PROBE[0][0]])
    with (
        kernels(tuned),
        suppress(Exception),
    ):  # a class that does not come apart like this, in any way
        body, head = split_head(model)
        if mx.array_equal(head(body(tokens)), model(tokens)):
            return body, head
    return None


def _probe(route: Route) -> tuple[np.ndarray, float]:
    """The probe's token log-probabilities, request by request, and how closely to match them."""
    # Spread out the ids: the first ones are often untrained, which magnifies rounding.
    tables = [module for module in route.model.modules() if hasattr(type(module), "as_linear")]
    stride = max(1, min((len(table.weight) for table in tables), default=0) // 50)
    requests = [Request(*(stride * np.array(ids, np.int32) for ids in pair)) for pair in PROBE]
    steps, readings = zip(*route.run(requests), strict=True)
    logprobs = [each.logprobs for each in readings]
    order = np.argsort(np.concatenate([step.reads.requests for step in steps]), kind="stable")
    exact = steps[0].hidden.dtype == mx.float32
    return np.concatenate(logprobs)[order], FLOAT32_TOLERANCE if exact else HALF_TOLERANCE
