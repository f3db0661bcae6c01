"""Choosing how to run a model, and turning its batches into finished scores."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import mlx.nn as nn
import numpy as np
from numpy.typing import NDArray

from mlxscore.engine.device import (
    float16_pays,
    keeping_buffers,
    kernels,
    needs_tuned_kernels,
    on_gpu,
)
from mlxscore.engine.layers import working_copy
from mlxscore.engine.limits import Limits
from mlxscore.engine.probe import Probe
from mlxscore.engine.routes import Pass, Route
from mlxscore.engine.tree import Indices, Paths
from mlxscore.requests import Request, Score

UNBRANCHED = 1.1  # paths with at most this many tokens for each distinct one need no tree


class TokenScores(NamedTuple):
    """One request's scores, with a row for each token of its continuation."""

    logprobs: NDArray[np.float32]  # [tokens]
    is_greedy: NDArray[np.bool_]  # [tokens]
    top_ids: NDArray[np.uint32]  # [tokens, top], the most likely first
    top_logprobs: NDArray[np.float32]  # [tokens, top]


@dataclass(frozen=True)
class Scored:
    """The requests that one batch finished."""

    indices: Indices
    logprobs: NDArray[np.float64]
    is_greedy: NDArray[np.bool_]
    tokens: int  # the batch's distinct tokens; over a call they add up to `distinct_tokens`
    per_token: Sequence[TokenScores] = ()  # one for each of `indices`, if asked for


class NonFiniteScore(ArithmeticError):
    def __init__(self, index: int) -> None:
        super().__init__(f"request {index} has no finite score")
        self.index = index


class Engine:
    """Scores token ids under an mlx-lm model, as it is at each call, and leaves it so.

    With `fast`, a call runs its matmuls and attention in float16. A score that overflows is then
    NaN, as may be others of its batch. Otherwise a score that is not finite is an error.
    """

    def __init__(
        self,
        model: nn.Module,
        *,
        pack: bool = True,
        tuned: bool | None = None,
        limits: Limits | None = None,
    ) -> None:
        """Without `pack`, no tokens are shared. By default, `tuned` kernels run where they help."""
        self._model = model
        self._tuned = needs_tuned_kernels() if tuned is None else tuned
        self._probe = probe = Probe(model, self._tuned, limits)
        self._tree = probe.tree if pack else None
        self._packs = pack and bool(self._tree or probe.rows)

    def on(self, model: nn.Module) -> "Engine":
        """This engine for a model with the same layers, which so need not be probed again."""
        engine = copy(self)
        engine._model = model
        return engine

    @property
    def model(self) -> nn.Module:
        """The whole model, to call as mlx-lm does, inside `kernels()`."""
        return working_copy(self._model)

    def kernels(self) -> AbstractContextManager[None]:
        return kernels(self._tuned)

    @property
    def packs(self) -> bool:
        """Whether tokens that requests share go through the weights only once."""
        return self._packs

    @property
    def fast_pays(self) -> bool:
        """Whether `fast` is worth its error on this device. It never is on a CPU."""
        return float16_pays()

    @property
    def route(self) -> str:
        """How the model is run, in a few plain words, and why if a faster way failed."""
        shape = "as a tree" if self._tree else "in rows"
        sharing = f"shared tokens once, {shape}" if self._packs else "each prompt whole"
        where = "tuned CPU kernels" if self._tuned else "the kernels of MLX"
        return "; ".join([f"{sharing}, on {where}", *self._probe.failures])

    def score(self, requests: Sequence[Request], *, fast: bool = False) -> list[Score]:
        scores = {
            index: Score(logprob, len(requests[index].continuation), is_greedy)
            for batch in self.stream(requests, fast=fast)
            for index, logprob, is_greedy in zip(
                batch.indices.tolist(),
                batch.logprobs.tolist(),
                batch.is_greedy.tolist(),
                strict=True,
            )
        }
        return [scores[index] for index in range(len(requests))]

    def score_tokens(
        self, requests: Sequence[Request], *, top: int = 0, fast: bool = False
    ) -> list[TokenScores]:
        """Each continuation token's score, and the `top` most likely tokens in its place."""
        scores = {
            index: each
            for batch in self.stream(requests, per_token=True, top=top, fast=fast)
            for index, each in zip(batch.indices.tolist(), batch.per_token, strict=True)
        }
        return [scores[index] for index in range(len(requests))]

    def stream(
        self,
        requests: Sequence[Request],
        *,
        per_token: bool = False,
        top: int = 0,
        fast: bool = False,
    ) -> Iterator[Scored]:
        """Scores as they finish, batch by batch, in an order of the engine's choosing."""
        # Here, and in no inner generator: a traceback would keep that one, and its limit, alive.
        with keeping_buffers():
            yield from self._stream(requests, per_token, top, fast)

    def _stream(
        self, requests: Sequence[Request], per_token: bool, top: int, fast: bool
    ) -> Iterator[Scored]:
        paths = Paths.of(requests)
        left = paths.nodes
        totals = np.zeros(len(requests))
        is_greedy = np.ones(len(requests), bool)
        unread = np.array([len(request.continuation) for request in requests])
        pieces: dict[int, list[TokenScores]] = defaultdict(list)

        for owners, read, tokens in self._read(paths, top, fast):
            np.add.at(totals, owners, read.logprobs)
            np.logical_and.at(is_greedy, owners, read.is_greedy)
            np.subtract.at(unread, owners, 1)
            touched = np.unique(owners)
            if not fast:
                self._refuse_non_finite(requests, touched[~np.isfinite(totals[touched])])
            done = touched[unread[touched] == 0]
            detail = []
            if per_token:
                for index in touched.tolist():
                    pieces[index].append(TokenScores(*(part[owners == index] for part in read)))
                detail = [_joined(pieces.pop(index)) for index in done.tolist()]
            tokens = min(tokens, left)  # passes may repeat each other's tokens
            left -= tokens
            yield Scored(done, totals[done], is_greedy[done], tokens, detail)

    def passes(
        self, paths: Paths, *, fast: bool = False, model: nn.Module | None = None
    ) -> Iterator[tuple[Indices, Pass]]:
        """Each pass that these paths need, with the indices of its requests.

        `model` is a changed copy of `self.model`, to run in its place.
        """
        model = self.model if model is None else model
        # LongRoPE turns every position of a long request differently, so it shares with no short.
        switches = [module for module in model.modules() if hasattr(module, "switches_at")]
        is_long = np.zeros(len(paths.requests), bool)
        if switches:
            lengths = [len(context) + len(rest) - 1 for context, rest in paths.requests]
            is_long = np.greater(lengths, switches[0].switches_at)
        for long in np.unique(is_long).tolist():
            for switch in switches:
                switch.set_long(long)
            indices, part = np.flatnonzero(is_long == long), paths
            if len(indices) < len(is_long):
                part = Paths([paths.requests[index] for index in indices.tolist()])
            yield indices, Pass(self._route_for(part), model, part, fast)

    def _route_for(self, paths: Paths) -> Route:
        if self._tree and paths.lengths.sum() > UNBRANCHED * paths.nodes:
            return self._tree
        return (self._packs and (self._probe.rows or self._tree)) or self._probe.whole

    def _read(
        self, paths: Paths, top: int = 0, fast: bool = False
    ) -> Iterator[tuple[Indices, TokenScores, int]]:
        """For each batch: its reads' requests, their scores, and the tokens that it settles."""
        for indices, each in self.passes(paths, fast=fast):
            results = each.readings(top)
            if on_gpu():
                # Queue the next batch before waiting for this one, so that the GPU never idles.
                results = (result for result, _ in pairwise(chain(results, [None])) if result)
            for step, readings in results:
                read = TokenScores(*map(np.array, readings))
                yield indices[step.reads.requests], read, step.tokens

    def _refuse_non_finite(self, requests: Sequence[Request], suspects: Indices) -> None:
        """A NaN crosses the mask into other branches, so the culprit is one that fails alone."""
        for index in suspects.tolist():
            alone = self._read(Paths([requests[index]]))
            if not all(np.isfinite(read.logprobs).all() for _, read, _ in alone):
                raise NonFiniteScore(index)
        if suspects.size:
            raise NonFiniteScore(int(suspects[0]))


def _joined(pieces: Sequence[TokenScores]) -> TokenScores:
    return TokenScores(*map(np.concatenate, zip(*pieces, strict=True)))
