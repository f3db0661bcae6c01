"""Choosing how to run a model, and turning its batches into finished scores."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx.utils import tree_flatten
from numpy.typing import NDArray

from mlxscore.engine.batches import Limits
from mlxscore.engine.device import kernels, needs_tuned_kernels, on_gpu, prepare_device
from mlxscore.engine.routes import choose_route
from mlxscore.engine.tree import Indices
from mlxscore.requests import Request, Score

SMALL_MODEL_BYTES = 1 << 31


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
    """Scores token ids under an mlx-lm model, which it leaves as it is."""

    def __init__(
        self,
        model: nn.Module,
        *,
        pack: bool = True,
        tuned: bool | None = None,
        limits: Limits | None = None,
    ) -> None:
        """`tuned` turns the tuned CPU kernels on or off; by default they run where they help."""
        prepare_device()
        tuned = needs_tuned_kernels() if tuned is None else tuned
        limits = limits or _limits_for(model, tuned)
        self._tuned = tuned
        self._route = choose_route(model, pack=pack, tuned=tuned, limits=limits)

    @property
    def model(self) -> nn.Module:
        """The whole model, to call as mlx-lm does, inside `kernels()`."""
        return self._route.model

    def kernels(self) -> AbstractContextManager[None]:
        return kernels(self._tuned)

    @property
    def packs(self) -> bool:
        return self._route.packs

    @property
    def route(self) -> str:
        """How the model is run, in a few plain words."""
        sharing = "shared tokens once, as a tree" if self.packs else "each prompt whole"
        return f"{sharing}, on {'tuned CPU kernels' if self._tuned else 'the kernels of MLX'}"

    def score(self, requests: Sequence[Request]) -> list[Score]:
        scores = {
            index: Score(logprob, len(requests[index].continuation), is_greedy)
            for batch in self.stream(requests)
            for index, logprob, is_greedy in zip(
                batch.indices.tolist(),
                batch.logprobs.tolist(),
                batch.is_greedy.tolist(),
                strict=True,
            )
        }
        return [scores[index] for index in range(len(requests))]

    def score_tokens(self, requests: Sequence[Request], *, top: int = 0) -> list[TokenScores]:
        """Each continuation token's score, and the `top` most likely tokens in its place."""
        scores = {
            index: each
            for batch in self.stream(requests, per_token=True, top=top)
            for index, each in zip(batch.indices.tolist(), batch.per_token, strict=True)
        }
        return [scores[index] for index in range(len(requests))]

    def stream(
        self, requests: Sequence[Request], *, per_token: bool = False, top: int = 0
    ) -> Iterator[Scored]:
        """Scores as they finish, batch by batch, in an order of the engine's choosing."""
        if not requests:
            return
        totals = np.zeros(len(requests))
        is_greedy = np.ones(len(requests), bool)
        unread = np.array([len(request.continuation) for request in requests])

        pieces: dict[int, list[TokenScores]] = defaultdict(list)

        results = self._route.run(requests, top)
        if on_gpu():
            # Queue the next batch before waiting for this one, so that the GPU never idles.
            results = (result for result, _ in pairwise(chain(results, [None])) if result)
        for step, readings in results:
            owners, read = step.reads.requests, TokenScores(*map(np.array, readings))
            np.add.at(totals, owners, read.logprobs)
            np.logical_and.at(is_greedy, owners, read.is_greedy)
            np.subtract.at(unread, owners, 1)
            touched = np.unique(owners)
            self._refuse_non_finite(requests, touched[~np.isfinite(totals[touched])])
            done = touched[unread[touched] == 0]
            detail = []
            if per_token:
                for index in touched.tolist():
                    pieces[index].append(TokenScores(*(part[owners == index] for part in read)))
                detail = [_joined(pieces.pop(index)) for index in done.tolist()]
            yield Scored(done, totals[done], is_greedy[done], step.tokens, detail)

    def _refuse_non_finite(self, requests: Sequence[Request], suspects: Indices) -> None:
        """A NaN crosses the mask into other branches, so the culprit is one that fails alone."""
        for index in suspects.tolist():
            alone = self._route.run([requests[index]])
            if not all(mx.isfinite(readings.logprobs).all() for _, readings in alone):
                raise NonFiniteScore(index)
        if suspects.size:
            raise NonFiniteScore(int(suspects[0]))


def _joined(pieces: Sequence[TokenScores]) -> TokenScores:
    return TokenScores(*map(np.concatenate, zip(*pieces, strict=True)))


def _limits_for(model: nn.Module, tuned: bool) -> Limits:
    small = sum(each.nbytes for _, each in tree_flatten(model.parameters())) < SMALL_MODEL_BYTES
    return Limits(
        # Small matrices need more tokens to reach full speed, and leave the memory for them.
        tokens=Limits.tokens * (2 if small else 1),
        # Tuned attention skips masked keys, so longer rows cost it nothing, and gather less.
        row_length=Limits.row_length * (4 if tuned else 1),
    )
