"""The fastest way to run a model that gives the scores of its plain forward pass."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlxscore.engine.batches import Limits
from mlxscore.engine.device import drop_stale_buffers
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

    @property
    def packs(self) -> bool:
        return isinstance(self.kernel, TreeKernel)

    def run(self, requests: Sequence[Request], top: int = 0) -> Iterator[tuple[Step, Readings]]:
        """Each batch, with its readings queued on the device."""
        drop_stale_buffers()
        for step in self.kernel(requests):
            readings = self.head(step.hidden, step.reads, top)
            mx.async_eval(readings)
            yield step, readings
            drop_stale_buffers()


def choose_route(model: nn.Module, *, pack: bool, leaves: bool, limits: Limits) -> Route:
    """mlx-lm has over a hundred model classes, so each faster route has to prove itself."""
    stock, tuned, normalise_logits = model, model, normalise
    if leaves:
        from mlxscore.engine import cpu  # needs numba, which a Mac does without

        # Stock but for its matmuls, without which a probe of a large model would take a minute.
        stock, tuned = cpu.with_fast_matmul(model), cpu.with_leaves(model)
        normalise_logits = cpu.normalise
    safe = Route(stock, PlainKernel(stock, limits), Head(PassThrough(), normalise_logits))
    expected, tolerance = _probe(safe)
    if tolerance == HALF_TOLERANCE and (parts := _exact_split(stock)):
        # 16-bit logits are too coarse a yardstick: near 100 they come in steps of 0.5.
        safe = Route(stock, PlainKernel(parts[0], limits), Head(parts[1], normalise_logits))
        expected, _ = _probe(safe)

    body, head = split_head(tuned)
    split = Route(tuned, PlainKernel(body, limits), Head(head, normalise_logits))

    def agrees(build: Callable[[], Route], name: str) -> bool:
        try:
            error = np.abs(_probe(build())[0] - expected).max()
        except Exception as failure:  # a class that needs more than we stand in for, in any way
            log.debug("The %s route does not fit this model: %r", name, failure)
            return False
        log.debug("The %s route differs from a plain forward pass by %.1e", name, error)
        return bool(error <= tolerance)

    def packed(limits: Limits) -> Route:
        return replace(split, kernel=TreeKernel(tuned, limits))

    if pack and agrees(lambda: packed(PROBE_LIMITS), "packed"):
        return packed(limits)
    if pack:
        log.info("This model cannot share contexts, so each prompt is scored whole.")
    return split if agrees(lambda: split, "plain") else safe


def _exact_split(model: nn.Module) -> tuple[nn.Module, nn.Module] | None:
    """The body and the head, if one after the other they give the model's very logits."""
    tokens = mx.array([PROBE[0][0]])
    with suppress(Exception):  # a class that does not come apart like this, in any way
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
