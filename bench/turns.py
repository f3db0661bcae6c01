"""One contender's turn at a model's workloads, in a fresh process."""

import multiprocessing
import os
import resource
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

from bench.contenders import CONTENDERS, Prompts, Setting


@dataclass(frozen=True)
class Timing:
    seconds: float
    logprobs: list[float] | None  # None if it was stopped at its time limit
    peak_bytes: int


def in_own_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def take_turn(
    contender: str,
    setting: Setting,
    workloads: dict[str, Prompts],
    limits: dict[str, float],
) -> dict[str, Timing]:
    """Times are of first passes, from text to scores. Only loading and one short pair go before."""
    os.environ |= {"TQDM_DISABLE": "1", "TRANSFORMERS_VERBOSITY": "error"}
    score = CONTENDERS[contender].load(setting)
    score([("The capital of Poland is", " Warsaw")])
    signal.signal(signal.SIGALRM, _stop)

    timings = {}
    for name, prompts in workloads.items():
        pairs = [(context, each) for context, continuations in prompts for each in continuations]
        start = time.perf_counter()
        try:
            signal.setitimer(signal.ITIMER_REAL, limits.get(name, 0))
            logprobs = score(pairs)
            signal.setitimer(signal.ITIMER_REAL, 0)
        except TimeoutError:
            logprobs = None
        timings[name] = Timing(time.perf_counter() - start, logprobs, _peak_bytes())
    return timings


def _stop(*_: object) -> None:
    raise TimeoutError


def _peak_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if sys.platform == "linux":
        return peak * 1024
    import mlx.core as mx

    return max(peak, mx.get_peak_memory())  # macOS does not count Metal's buffers as resident
