"""A route is one way to run a model. Running it sets up a working copy, and yields its batches."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import mlx.core as mx
import mlx.nn as nn

from mlxscore.engine.attention import FAST_SINES_UP_TO, in_pieces, precise_rope
from mlxscore.engine.body import Body, Step
from mlxscore.engine.device import Pace, drop_stale_buffers, kernels, on_gpu
from mlxscore.engine.float16 import Float16
from mlxscore.engine.head import Head, Readings, Split, normalise, widen_in_blocks
from mlxscore.engine.layers import intercepting, working_copy
from mlxscore.engine.limits import Limits
from mlxscore.engine.tree import Paths

ATTENTION = (mx.fast, "scaled_dot_product_attention")

Result = TypeVar("Result")


@dataclass(frozen=True)
class Route:
    layout: Callable[[Body, Paths, Limits], Iterator[Step]]
    split: Split
    lean: bool  # see `Body`
    limits: Limits
    vocabulary: int
    tuned: bool  # whether it runs on the tuned CPU kernels


class Pass:
    """One pass over some paths. It copies the model's modules anew, so sees its latest weights."""

    def __init__(self, route: Route, model: nn.Module, paths: Paths, fast: bool = False) -> None:
        model = working_copy(model)
        self._route, self._pace = route, Pace()
        self._float16 = Float16(emulated=route.tuned) if fast else None
        self._far = paths.lengths.max() > FAST_SINES_UP_TO
        normalise_logits = normalise
        if route.tuned:
            from mlxscore.engine import cpu  # needs numba, which a Mac does without

            normalise_logits = cpu.normalise
        else:
            widen_in_blocks(model, self._pace)
        if self._float16:
            self._float16.apply_to(model)

        body, head = route.split(model)
        self.head = Head(head, route.vocabulary, normalise_logits, self._pace)
        self._steps = route.layout(
            Body(model, body, route.limits, self._pace, route.lean), paths, route.limits
        )

    @contextmanager
    def computing(self) -> Iterator[None]:
        """The block in which to take a step or call the head. Do not yield inside."""
        with ExitStack() as stack:
            stack.enter_context(kernels(self._route.tuned, tf32=self._float16 is not None))
            if not self._route.tuned:
                stack.enter_context(intercepting(*ATTENTION, partial(in_pieces, self._pace)))
            if self._float16:
                stack.enter_context(intercepting(*ATTENTION, self._float16.attend))
            elif self._far and on_gpu():
                stack.enter_context(intercepting(mx.fast, "rope", precise_rope))
            yield

    def readings(self, top: int = 0) -> Iterator[tuple[Step, Readings]]:
        def read(step: Step) -> Readings:
            hidden = self._float16.rounded(step.hidden) if self._float16 else step.hidden
            return self.head(hidden, step.reads, top)

        return self.batches(read)

    def batches(self, finish: Callable[[Step], Result]) -> Iterator[tuple[Step, Result]]:
        """Each batch, with what `finish` makes of it queued on the device."""
        while True:
            if not self._route.limits.few_shapes:
                drop_stale_buffers()
            with self.computing():
                if (step := next(self._steps, None)) is None:
                    return
                mx.async_eval(result := finish(step))
            yield step, result
