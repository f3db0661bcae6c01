"""Times mlxscore beside its peers, and prints Markdown. See docs/performance.md."""

import platform
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import click

from bench.contenders import CONTENDERS, OURS
from bench.floor import best_matmul_rate
from bench.race import Race
from bench.turns import in_own_process
from bench.workloads import WORKLOADS, build_prompts, find_model
from mlxscore.engine import device_name
from mlxscore.engine.device import on_gpu

# Items by model and workload, sized for two CPU cores.
QUICK = {
    "small": {"belebele": 4, "mmlu": 6, "mmlu-5-shot": 4, "mmlu-letter-text": 2},
    "large": {"belebele": 2, "mmlu": 2},
}
REST = {size: {name: 3 for name in WORKLOADS if name not in QUICK[size]} for size in QUICK}
GPU_SCALE = 8
PEERS = [name for name in CONTENDERS if name != OURS]


@click.command(context_settings={"show_default": True})
@click.option("--rest", is_flag=True, help="The workloads that the quick run leaves out.")
@click.option("--model", "sizes", type=click.Choice(list(QUICK)), multiple=True)
@click.option("--workload", "names", type=click.Choice(list(WORKLOADS)), multiple=True)
@click.option("--without", type=click.Choice(PEERS), multiple=True, help="A peer to leave out.")
@click.option("--items", type=int, help="Items a workload.")
@click.option("--batch-size", type=int, help="lm-eval's; by default the best of 1, 4 and 16.")
@click.option("--rounds", default=5, help="The most turns that a contender takes.")
@click.option("--minutes", default=14.0, help="After the first round, turns must end by then.")
@click.option("--seed", default=0, help="Chooses the items.")
def main(rest, sizes, names, without, items, batch_size, rounds, minutes, seed):
    deadline = time.monotonic() + 60 * minutes
    contenders = [name for name in CONTENDERS if name not in without]
    with tempfile.TemporaryDirectory() as folder:
        scratch, races = Path(folder), []
        for size in sizes or QUICK:
            counts = dict.fromkeys(names, 3) or (REST if rest else QUICK)[size]
            scale = GPU_SCALE if on_gpu() else 1
            workloads = {
                name: build_prompts(name, items or scale * count, seed, scratch)
                for name, count in counts.items()
            }
            races.append(Race(*find_model(size, scratch), workloads, contenders))

        rates = [in_own_process(best_matmul_rate)]
        if any(CONTENDERS[name].has_batch_size for name in contenders):
            batch_size = batch_size or races[0].find_batch_size()
        for race in races:
            race.batch_size = batch_size
            for contender in contenders:
                race.turn(contender)
        for _ in range(rounds - 1):
            for race in races:
                for contender in race.worth_repeating():
                    if time.monotonic() + race.turn_seconds[contender] < deadline:
                        race.turn(contender)
        rates.append(in_own_process(best_matmul_rate))

        versions = ", ".join(f"{name} {version(name)}" for name in ("mlx", "torch", "lm-eval"))
        print(f"{device_name()}, {platform.system()} {platform.machine()}; {versions}.")
        print(f"Best float32 matmul: {max(rates) / 1e9:,.0f} GFLOP/s.")
        if batch_size:
            print(f"lm-eval's batch size: {batch_size}.")
        for race in races:
            print(f"\n{race.table(max(rates))}")


if __name__ == "__main__":
    main()
