"""All contenders on one model: who takes a turn when, and the table of what they measured."""

import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import numpy as np

from bench.contenders import CONTENDERS, OURS, REFERENCE, Prompts
from bench.floor import count_work
from bench.turns import Timing, in_own_process, take_turn
from bench.workloads import label

BATCH_SIZES = (1, 4, 16)
# A peer is stopped at this many times our time. Without 16-bit hardware, bfloat16 takes 50.
EXACT_PATIENCE, INEXACT_PATIENCE = 20, 4


@dataclass
class Race:
    name: str
    folder: Path
    workloads: dict[str, Prompts]
    contenders: list[str]  # ours first
    batch_size: int | None = None  # lm-eval's
    timings: dict[tuple[str, str], list[Timing]] = field(default_factory=dict)
    turn_seconds: dict[str, float] = field(default_factory=dict)

    def find_batch_size(self) -> int:
        name, prompts = next(iter(self.workloads.items()))

        def seconds(size: int) -> float:
            turn = take_turn, "lm-eval float32", self.folder, size, {name: prompts}, {}
            return in_own_process(*turn)[name].seconds

        return min(BATCH_SIZES, key=seconds)

    def turn(self, contender: str) -> None:
        print(f"{self.name}: {contender}", file=sys.stderr)
        patience = EXACT_PATIENCE if CONTENDERS[contender].exact else INEXACT_PATIENCE
        ours = {} if contender in (OURS, REFERENCE) else self.workloads
        limits = {name: patience * self.seconds(OURS, name) for name in ours}
        start = time.monotonic()
        turn = take_turn, contender, self.folder, self.batch_size, self.workloads, limits
        for name, timing in in_own_process(*turn).items():
            self.timings.setdefault((contender, name), []).append(timing)
        self.turn_seconds[contender] = time.monotonic() - start

    def seconds(self, contender: str, workload: str) -> float:
        return median(timing.seconds for timing in self.timings[contender, workload])

    def worth_repeating(self) -> list[str]:
        """Ours, and the fastest exact and inexact peers among those that were never stopped."""
        totals = {
            peer: sum(self.seconds(peer, name) for name in self.workloads)
            for peer in self.contenders[1:]
            if all(self.timings[peer, name][0].logprobs for name in self.workloads)
        }
        fastest = {CONTENDERS[peer].exact: peer for peer in sorted(totals, key=totals.get)[::-1]}
        return [OURS, *fastest.values()]

    def table(self, matmul_rate: float) -> str:
        lines = [
            f"### {self.name}\n",
            "| Workload | Scorer | Seconds (range) | Runs | Times ours | Error | Changed |",
            "|---|---|--:|--:|--:|--:|--:|",
        ]
        lines += [self._row(each, name) for name in self.workloads for each in self.contenders]
        lines += [
            "\n| Workload | Prompts | Distinct tokens | Tokens/s | Share of floor | Peak memory |",
            "|---|--:|--:|--:|--:|--:|",
        ]
        for name, work in count_work(self.folder, self.workloads).items():
            seconds, peak = self.seconds(OURS, name), self.timings[OURS, name][0].peak_bytes
            lines.append(
                f"| {label(name)} | {len(self.workloads[name])} | {work.tokens:,} "
                f"| {work.tokens / seconds:,.0f} | {work.flops / matmul_rate / seconds:.0%} "
                f"| {peak / 1e9:.2f} GB |"
            )
        return "\n".join(lines)

    def _row(self, contender: str, workload: str) -> str:
        timings = self.timings[contender, workload]
        seconds, each = self.seconds(contender, workload), [t.seconds for t in timings]
        ratio, logprobs = seconds / self.seconds(OURS, workload), timings[0].logprobs
        if logprobs is None:
            cells = [f"stopped at {seconds:.1f}", len(each), f"over {ratio:.1f}", "", ""]
        else:
            spread = f" ({min(each):.1f} to {max(each):.1f})" if len(each) > 1 else ""
            errors = self._errors(logprobs, workload)
            cells = [f"{seconds:.1f}{spread}", len(each), f"{ratio:.1f}", *errors]
        return "| " + " | ".join(map(str, [label(workload), contender, *cells])) + " |"

    def _errors(self, logprobs: list[float], workload: str) -> tuple[str, str]:
        """The largest difference of a score from the reference's, and the predictions changed."""
        if REFERENCE not in self.contenders:
            return "", ""
        expected = self.timings[REFERENCE, workload][0].logprobs
        found, right = np.reshape([logprobs, expected], (2, len(self.workloads[workload]), -1))
        changed = (found.argmax(1) != right.argmax(1)).sum()
        return f"{np.abs(found - right).max():.0e}", f"{changed} of {len(right)}"
