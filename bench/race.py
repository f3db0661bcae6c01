"""All contenders on one model: who takes a turn when, and the table of what they measured."""

import sys
import time
from dataclasses import dataclass, field
from statistics import median

import numpy as np
import psutil

from bench.bound import Work
from bench.contenders import CONTENDERS, MIXED, OURS, REFERENCE, Prompts, Setting
from bench.turns import Timing, in_own_process, take_turn
from bench.workloads import label

CPU_BATCH_SIZES, GPU_BATCH_SIZES = (1, 4, 16, 64, 256), (1, 4, 16, 32, 64, 128, 256)
LOGIT_COPIES = 3  # that lm-eval holds of a batch
# A peer is stopped at this many times our time. Without 16-bit hardware, bfloat16 takes 50.
EXACT_PATIENCE, INEXACT_PATIENCE = 20, 4


@dataclass
class Race:
    """Workloads that a contender runs one after the other in one process."""

    name: str
    setting: Setting
    workloads: dict[str, Prompts]
    work: dict[str, Work]
    contenders: list[str]  # ours first
    batch_sizes: dict[str, int] = field(default_factory=dict)  # by contender
    timings: dict[tuple[str, str], list[Timing]] = field(default_factory=dict)
    turn_seconds: dict[str, float] = field(default_factory=dict)

    def best_batch_size(self, contender: str) -> int:
        """On the first workload. A size is given up once it is behind the best so far."""
        name, prompts = next(iter(self.workloads.items()))
        best, limit = 1, self._limits(contender)[name]
        for size in GPU_BATCH_SIZES if self.setting.gpu else CPU_BATCH_SIZES:
            if size > self.largest_batch_size():
                break
            setting = self.setting._replace(batch_size=size)
            try:
                turn = in_own_process(take_turn, contender, setting, {name: prompts}, {name: limit})
            except RuntimeError as error:
                if "out of memory" not in str(error):
                    raise
                break
            if turn[name].logprobs:
                best, limit = size, turn[name].seconds
            if size >= len(prompts):
                break
        return best

    def largest_batch_size(self) -> int:
        """A full GPU raises an error, but on a CPU the system would kill some process."""
        if self.setting.gpu:
            return GPU_BATCH_SIZES[-1]
        each = LOGIT_COPIES * max(work.logit_bytes for work in self.work.values())
        return max(1, psutil.virtual_memory().available // 2 // each)

    def turn(self, contender: str) -> None:
        print(f"{self.name}: {contender}", file=sys.stderr)
        setting = self.setting._replace(batch_size=self.batch_sizes.get(contender, 1))
        start = time.monotonic()
        turn = take_turn, contender, setting, self.workloads, self._limits(contender)
        for name, timing in in_own_process(*turn).items():
            self.timings.setdefault((contender, name), []).append(timing)
        self.turn_seconds[contender] = time.monotonic() - start

    def _limits(self, contender: str) -> dict[str, float]:
        emulated = not CONTENDERS[contender].exact and not self.setting.gpu
        patience = INEXACT_PATIENCE if emulated else EXACT_PATIENCE
        limited = {} if contender in (OURS, MIXED, REFERENCE) else self.workloads
        return {name: patience * self.seconds(OURS, name) for name in limited}

    def seconds(self, contender: str, workload: str) -> float:
        return median(timing.seconds for timing in self.timings[contender, workload])

    def worth_repeating(self) -> list[str]:
        """Ours, and the fastest exact and inexact peers among those that were never stopped."""
        ours = [each for each in self.contenders if each in (OURS, MIXED)]
        totals = {
            peer: sum(self.seconds(peer, name) for name in self.workloads)
            for peer in self.contenders[len(ours) :]
            if all(self.timings[peer, name][0].logprobs for name in self.workloads)
        }
        fastest = {CONTENDERS[peer].exact: peer for peer in sorted(totals, key=totals.get)[::-1]}
        return [*ours, *fastest.values()]

    def table(self, matmul_rate: float) -> str:
        lines = [
            f"### {self.name}\n",
            "| Workload | Scorer | Seconds (range) | Runs | Times ours | Error | Changed |",
            "|---|---|--:|--:|--:|--:|--:|",
        ]
        lines += [self._row(each, name) for name in self.workloads for each in self.contenders]
        lines += [
            "\n| Workload | Prompts | Distinct tokens | Tokens/s | Share of bound | Peak memory |",
            "|---|--:|--:|--:|--:|--:|",
        ]
        for name, work in self.work.items():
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
        if size := self.batch_sizes.get(contender):
            contender += f", batches of {size}"
        return "| " + " | ".join(map(str, [label(workload), contender, *cells])) + " |"

    def _errors(self, logprobs: list[float], workload: str) -> tuple[str, str]:
        """The largest difference of a score from the reference's, and the predictions changed."""
        if REFERENCE not in self.contenders:
            return "", ""
        expected = self.timings[REFERENCE, workload][0].logprobs
        found, right = np.reshape([logprobs, expected], (2, len(self.workloads[workload]), -1))
        changed = (found.argmax(1) != right.argmax(1)).sum()
        return f"{np.abs(found - right).max():.0e}", f"{changed} of {len(right)}"
