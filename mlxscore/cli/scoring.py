"""The commands that score without a design file."""

from pathlib import Path
from typing import Any

import click

import mlxscore
from mlxscore.cli import common


@click.command()
@click.option("--out", type=common.FOLDER, default="mlxscore-demo", metavar="DIR")
@click.option("-m", "--model", metavar="MODEL", help="In place of SmolLM2-135M.")
def demo(out: Path, model: str | None) -> None:
    """Run a small English/Polish study to its outcome and report.

    \b
    Example:
      mlxscore demo --out runs/demo
    """
    from mlxscore.pipeline import designed

    common.show_results(designed.demo(out, model))


@click.command()
@click.argument("items", nargs=-1, required=True, metavar="[NAME=]ITEMS...")
@click.option(
    "-m",
    "--model",
    "models",
    multiple=True,
    required=True,
    metavar="MODEL",
    help="A Hub id, a Hugging Face folder or an MLX folder. Repeatable.",
)
@common.out_option
@click.option("--orders", type=click.Choice(["cyclic", "identity", "all"]), default="cyclic")
@click.option(
    "--continuation",
    type=click.Choice(["letter", "letter-text", "text"]),
    default="letter",
    help='What is scored: " B", " B. option", or the option alone.',
)
@click.option(
    "--template", type=common.FILE, help="A prompt with {passage}, {question} and {options}."
)
@common.chat_option
@click.option("--shots", type=click.IntRange(0), default=0, metavar="N", help="Solved examples.")
@click.option("--shots-from", multiple=True, metavar="[NAME=]ITEMS", help="Where shots come from.")
@click.option(
    "--limit", type=click.IntRange(1), metavar="N", help="A seeded sample of N sound pairs."
)
@common.columns_option
@click.option(
    "--answer-format",
    type=click.Choice(["letter", "zero-based", "one-based", "text"]),
    help="How answers are written, where a file is ambiguous.",
)
@common.dtype_option
@common.dry_run_option
def score(
    items: tuple[str, ...], models: tuple[str, ...], out: Path | None, dry_run: bool, **options: Any
) -> None:
    """Score multiple-choice items under every option order.

    ITEMS is a file, a folder, or hf://datasets/OWNER/NAME[@REVISION]/PATH. Named items are
    conditions, and are paired by id.

    \b
    Example:
      mlxscore score -m HuggingFaceTB/SmolLM2-135M en=en.csv pl=pl.csv --out run
    """
    if dry_run:
        from mlxscore.pipeline.commands import plan_score

        common.show_dry_run(plan_score(models, items, **options))
    else:
        common.show_results(mlxscore.score(models, items, common.require_out(out), **options))


def _adapters(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    def named(value: str) -> tuple[str, str]:
        name, equals, path = value.partition("=")
        if equals and not Path(value).exists():
            return name, path
        return Path(value).resolve().name, value

    return common.by_name(map(named, values))


@click.command()
@click.argument("examples")
@click.option("-m", "--model", required=True, metavar="MODEL", help="The base model.")
@common.out_option
@click.option(
    "--adapter",
    "adapters",
    multiple=True,
    callback=_adapters,
    metavar="[NAME=]PATH",
    help="A PEFT or mlx-lm LoRA adapter. Repeatable.",
)
@common.chat_option
@click.option("--exact-match", is_flag=True, help="Also generate greedily, and compare.")
@common.columns_option
@common.dtype_option
def likelihood(model: str, examples: str, out: Path | None, **options: Any) -> None:
    """Score references under a base model and its LoRA adapters.

    EXAMPLES has `prompt` and `reference`, and optionally `id` and `change_id`.

    \b
    Example:
      mlxscore likelihood -m base held-out.jsonl --adapter tuned=lora --out run
    """
    common.show_results(mlxscore.likelihood(model, examples, common.require_out(out), **options))


@click.command("lm-eval", context_settings={"ignore_unknown_options": True})
@click.option("-m", "--model", required=True, metavar="MODEL")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def lm_eval(model: str, arguments: tuple[str, ...]) -> None:
    """Run lm-eval's likelihood and perplexity tasks on this engine.

    ARGUMENTS go to `lm-eval run`. Its --model_args takes dtype, adapter, revision, max_length and
    add_bos_token.

    \b
    Example:
      mlxscore lm-eval -m HuggingFaceTB/SmolLM2-135M --tasks mmlu,wikitext
    """
    from importlib.util import find_spec

    if not find_spec("lm_eval"):
        raise mlxscore.MlxscoreError("lm-eval is not installed. Run `pip install lm-eval`.")
    from mlxscore.harness import run_harness

    run_harness(model, arguments)


COMMANDS = [demo, score, likelihood, lm_eval]
