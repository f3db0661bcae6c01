"""Checking and timing the user's own device, in lines that fit into a bug report."""

import platform
import time
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

import mlx.core as mx
import numpy as np
import psutil

from mlxscore.engine import Engine, distinct_tokens
from mlxscore.requests import Request
from mlxscore.scorer.scorer import load
from mlxscore.scorer.verification import TOLERANCE, Verification

PACKAGES = ("mlxscore", "mlx", "mlx-lm", "transformers", "numpy")
TOKENS = 3_000  # distinct ones in each timing: fewer would time the start and not the work


def examine(model: str, checked: Verification) -> Iterator[tuple[str, str]]:
    """Labelled facts, as they become known. None names a user, a host or a folder."""
    yield "versions", ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    system = f"{platform.platform(terse=True)}, {platform.machine()}"
    yield "system", f"{system}, Python {platform.python_version()}"
    yield "device", f"{checked.device}, {psutil.virtual_memory().total / 2**30:.0f} GB"
    yield "model", Path(model).name if Path(model).exists() else model
    yield "route", checked.route
    for other, difference in checked.differences.items():
        yield "exactness", f"{difference:.1e} a token from {other}"
    yield "verdict", f"{'within' if checked.passed else 'BEYOND'} {TOLERANCE:.0e}"

    scorer = load(model)
    engine, limit = scorer.engine, scorer.model.context_length
    mx.reset_peak_memory()
    for name, requests in _workloads(scorer.model.vocabulary_rows, limit).items():
        exact, rate = _timed(engine, requests, fast=False)
        yield name, f"{rate:,.0f} tokens/s in float32, first pass"
        if engine.fast_pays:
            found, rate = _timed(engine, requests, fast=True)
            yield name, f"{rate:,.0f} tokens/s mixed, at most {np.abs(found - exact).max():.1e} off"
    yield "peak memory", f"{mx.get_peak_memory() / 2**30:.1f} GB in MLX"


def _workloads(vocabulary: int, context_length: int) -> dict[str, list[Request]]:
    """Random ids, in the shapes of questions under four orders and of running text."""
    rng = np.random.default_rng(0)

    def ids(count: int) -> np.ndarray:
        return rng.integers(vocabulary, size=min(count, context_length // 2), dtype=np.int32)

    passages = [ids(120) for _ in range(TOKENS // 240 + 1)]
    return {
        "four orders": [
            Request(np.concatenate([passage, ids(30)]), ids(1))
            for passage in passages
            for _ in range(4)
        ],
        "long texts": [Request(ids(1), ids(750)) for _ in range(TOKENS // 750)],
    }


def _timed(engine: Engine, requests: Sequence[Request], fast: bool) -> tuple[np.ndarray, float]:
    """Each request's score a token, and the distinct tokens a second."""
    start = time.perf_counter()
    scores = engine.score(requests, fast=fast)
    rate = distinct_tokens(requests) / (time.perf_counter() - start)
    return np.array([score.logprob / score.tokens for score in scores]), rate
