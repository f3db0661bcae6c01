"""Whether `mixed` runs in float16 on this device, and scoring that survives its overflows."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from mlxscore.engine import Engine, NonFiniteScore, Scored
from mlxscore.engine.device import float16_pays
from mlxscore.plans import Dtype
from mlxscore.requests import Request

log = logging.getLogger(__name__)

FORCE = "MLXSCORE_FORCE_MIXED"


def runs_fast(dtype: Dtype) -> bool:
    return dtype == "mixed" and (float16_pays() or os.environ.get(FORCE) == "1")


def tell_precision(dtype: Dtype) -> None:
    """Say so if `mixed` would pay here and is not asked for, or the other way round."""
    if dtype == "float32" and float16_pays():
        log.info("Float32 leaves this device's matrix units idle. The dtype `mixed` uses them.")
    if dtype == "mixed" and not runs_fast(dtype):
        log.warning("Float16 is no faster on this device, so `mixed` runs as float32.")


def finite_scores(
    engine: Engine,
    requests: Sequence[Request],
    fast: bool,
    per_token: bool = False,
    top: int = 0,
) -> Iterator[Scored]:
    """As `Engine.stream`, but what overflows float16 comes last, scored again in float32."""
    overflowed: list[int] = []
    for done in engine.stream(requests, per_token=per_token, top=top, fast=fast):
        finite = np.isfinite(done.logprobs)
        overflowed += done.indices[~finite].tolist()
        yield Scored(
            done.indices[finite],
            done.logprobs[finite],
            done.is_greedy[finite],
            done.tokens,
            list(compress(done.per_token, finite)),
        )
    if not overflowed:
        return
    again = [requests[index] for index in overflowed]
    try:
        for done in engine.stream(again, per_token=per_token, top=top):
            yield replace(done, indices=np.take(overflowed, done.indices), tokens=0)
    except NonFiniteScore as error:
        raise NonFiniteScore(overflowed[error.index]) from None
