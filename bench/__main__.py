"""Times mlxscore beside its peers, and prints Markdown. See docs/performance.md."""

import platform
import sys
import tempfile
import time
from ctypes.util import find_library
from functools import partial
from importlib.metadata import version
from pathlib import Path

import click

from bench.bound import best_matmul_rate, work_counter
from bench.contenders import CONTENDERS, MIXED, MLX_LM, OURS, Setting
from bench.race import Race
from bench.turns import in_own_process
from bench.workloads import MODELS, WORKLOADS, build_prompts, enough_prompts, find_model
from mlxscore.engine import device_name
from mlxscore.engine.device import on_gpu

MAIN = ["belebele", "mmlu", "mmlu-5-shot", "long-text"]
# The distinct tokens of a workload. With fewer, a time is mostly noise and fixed costs.
CPU_TOKENS, GPU_TOKENS = 3_000, 50_000
PEERS = [name for name in CONTENDERS if name != OURS]


@click.command(context_settings={"show_default": True})
@click.option("--rest", is_flag=True, help="The workloads that the quick run leaves out.")
@click.option(
    "--model", "sizes", type=click.Choice(list(MODELS)), multiple=True, default=["small", "large"]
)
@click.option("--workload", "names", type=click.Choice(list(WORKLOADS)), multiple=True)
@click.option("--without", type=click.Choice(PEERS), multiple=True, help="A peer to leave out.")
@click.option("--alone", is_flag=True, help="Leave out every peer.")
@click.option("--items", default=1, help="The fewest items of a workload.")
@click.option(
    "--tokens",
    type=click.IntRange(min=CPU_TOKENS),
    default=GPU_TOKENS if on_gpu() else CPU_TOKENS,
    help="The fewest distinct tokens of a workload.",
)
@click.option("--batch-size", type=int, help="lm-eval's; by default its best up to 256.")
@click.option("--rounds", default=5, help="The most turns that a contender takes.")
@click.option("--minutes", default=14.0, help="After the first round, turns must end by then.")
@click.option("--seed", default=0, help="Chooses the items.")
def main(rest, sizes, names, without, alone, items, tokens, batch_size, rounds, minutes, seed):
    deadline = time.monotonic() + 60 * minutes
    left_out = {*(PEERS if alone else without), *_pointless()}
    contenders = [name for name in CONTENDERS if name not in left_out]
    with tempfile.TemporaryDirectory() as folder:
        scratch, races = Path(folder), []
        for size in sizes:
            model, path = find_model(size, scratch)
            count = work_counter(path)
            for group in _groups(names or _workloads(size, rest)):
                builders = {name: partial(build_prompts, name, seed, scratch) for name in group}
                prompts = {n: enough_prompts(b, count, items, tokens) for n, b in builders.items()}
                work = {name: count(each) for name, each in prompts.items()}
                races.append(Race(model, Setting(path, on_gpu()), prompts, work, contenders))

        rates = [in_own_process(best_matmul_rate)]
        _first_round(races, batch_size)
        for _ in range(rounds - 1):
            for race in races:
                for contender in race.worth_repeating():
                    if time.monotonic() + race.turn_seconds[contender] < deadline:
                        race.turn(contender)
        rates.append(in_own_process(best_matmul_rate))

        versions = ", ".join(f"{name} {version(name)}" for name in ("mlx", "torch", "lm-eval"))
        print(f"{device_name()}, {platform.system()} {platform.machine()}; {versions}.")
        print(f"Best float32 matmul: {max(rates) / 1e9:,.0f} GFLOP/s.")
        for race in races:
            print(f"\n{race.table(max(rates))}")


def _pointless() -> list[str]:
    """On a CPU mixed is float32, and MLX's reference BLAS takes hours in one unstoppable call."""
    if on_gpu():
        return []
    return [MIXED, MLX_LM] if sys.platform == "linux" and not find_library("openblas") else [MIXED]


def _workloads(size: str, rest: bool) -> list[str]:
    quick = MAIN[:2] if size == "large" and not on_gpu() else MAIN
    return [name for name in WORKLOADS if name not in quick] if rest else quick


def _groups(names: list[str]) -> list[list[str]]:
    """A GPU plans each shape once a process, so there a first pass needs a process of its own."""
    return [[name] for name in names] if on_gpu() else [names]


def _first_round(races: list[Race], batch_size: int | None) -> None:
    """On a CPU the search for a batch size is slow, so the first race's holds for the others."""
    for race in races:
        for contender in race.contenders:
            if CONTENDERS[contender].has_batch_size:
                known = None if on_gpu() else races[0].batch_sizes.get(contender)
                size = batch_size or known or race.best_batch_size(contender)
                race.batch_sizes[contender] = min(size, race.largest_batch_size())
            race.turn(contender)


if __name__ == "__main__":
    main()
