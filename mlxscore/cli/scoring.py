"""The commands that score without a design file."""

from pathlib import Path
from typing import Any

import click

import mlxscore
from mlxscore.cli import common


@click.command()
@click.argument(
    "items", nargs=-1, required=True, callback=common.named, metavar="[NAME=]ITEMS|BENCHMARK..."
)
@common.models_option
@common.out_option
@click.option(
    "--as",
    "as_",
    multiple=True,
    callback=common.named,
    metavar="[NAME=]BENCHMARK",
    help="Give files this benchmark's layout, prompt and endpoints. Once, or once for each.",
)
@click.option("--orders", type=click.Choice(["cyclic", "identity", "all"]), default="cyclic")
@click.option(
    "--continuation",
    type=click.Choice(["letter", "letter-text", "text"]),
    help='What is scored: " B", " B. option", or the option alone. By default the letter, or '
    "what the named benchmark scores.",
)
@click.option(
    "--template",
    multiple=True,
    callback=common.named,
    metavar="[NAME=]FILE",
    help="A prompt with {question}, {options} and any column. Several are conditions.",
)
@click.option("--labels", metavar="A,B,C,D", help="What to call the options.")
@common.chat_option
@click.option("--chat-for", multiple=True, metavar="NAME", help="--chat for this model alone.")
@click.option("--system", metavar="TEXT", help="A system prompt.")
@click.option(
    "--system-for",
    multiple=True,
    callback=common.assigned,
    metavar="NAME=TEXT",
    help="A system prompt for this model alone.",
)
@click.option(
    "--adapter",
    "adapters",
    multiple=True,
    callback=common.named,
    metavar="[NAME=]PATH",
    help="A LoRA adapter for the model of this name, or to compare with the only model.",
)
@common.bos_option
@click.option("--shots", type=click.IntRange(0), default=0, metavar="N", help="Solved examples.")
@click.option(
    "--shots-from",
    multiple=True,
    callback=common.named,
    metavar="[NAME=]ITEMS",
    help="Where shots come from.",
)
@click.option(
    "--shots-as",
    type=click.Choice(["turns", "text"]),
    help="In a chat: earlier turns (for named benchmarks), or text in one turn (for files).",
)
@click.option("--limit", type=click.IntRange(1), metavar="N", help="A seeded sample of N items.")
@click.option("--audit", is_flag=True, help="Drop a named benchmark's faulty items too.")
@common.exclude_option
@click.option("--by", multiple=True, metavar="FIELD", help="Group by this column of the items.")
@common.columns_option
@click.option(
    "--answer-format",
    type=click.Choice(["letter", "zero-based", "one-based", "text"]),
    help="How answers are written, where a file is ambiguous.",
)
@common.dtype_option
@common.dry_run_option
def score(
    items: list[Any], models: list[Any], out: Path | None, dry_run: bool, **options: Any
) -> None:
    """Score multiple-choice items under every option order.

    ITEMS is a file, a folder, or hf://datasets/OWNER/NAME[@REVISION]/PATH. Named items are
    conditions, and are paired by id. `mlxscore benchmarks` lists each BENCHMARK.

    \b
    Example:
      mlxscore score -m HuggingFaceTB/SmolLM2-135M en=en.csv pl=pl.csv --out run
    """
    if dry_run:
        from mlxscore.pipeline.commands import plan_score

        common.show_dry_run(plan_score(models, items, **options))
    else:
        common.show_results(mlxscore.score(models, items, common.require_out(out), **options))


@click.command()
def benchmarks() -> None:
    """List the benchmarks that `score` knows by name.

    \b
    Example:
      mlxscore benchmarks
    """
    from mlxscore.evals.choice.report.catalogue import listing

    common.show(listing())


@click.command()
@click.argument("examples")
@click.option("-m", "--model", required=True, metavar="MODEL", help="The base model.")
@common.out_option
@click.option(
    "--adapter",
    "adapters",
    multiple=True,
    callback=common.named,
    metavar="[NAME=]PATH",
    help="A PEFT or mlx-lm LoRA adapter. Repeatable.",
)
@common.chat_option
@common.bos_option
@common.exclude_option
@click.option(
    "--exact-match", is_flag=True, help="Also generate, and match the first fenced block."
)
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


@click.command()
@common.models_option
@click.argument("texts")
@common.out_option
@click.option(
    "--window",
    type=click.IntRange(min=2),
    metavar="N",
    help="The tokens that a model reads at once. By default its context, up to 8,192.",
)
@click.option(
    "--stride",
    type=click.IntRange(min=1),
    metavar="N",
    help="The new tokens that each further window scores. By default a whole window.",
)
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="The first N documents.")
@common.bos_option
@common.columns_option
@common.dtype_option
def perplexity(models: list[Any], texts: str, out: Path | None, **options: Any) -> None:
    """Measure perplexity, and divergence from the first model.

    TEXTS is a text file, a folder of them, a table with a `text` column, or `wikitext`.
    --bos says whether each later window of a document starts with BOS too.

    \b
    Example:
      mlxscore perplexity -m models/smol -m models/smol-4bit wikitext --out run
    """
    common.show_results(mlxscore.perplexity(models, texts, common.require_out(out), **options))


@click.command("lm-eval", context_settings={"ignore_unknown_options": True})
@click.option("-m", "--model", required=True, metavar="MODEL")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def lm_eval(model: str, arguments: tuple[str, ...]) -> None:
    """Run lm-eval's tasks on this engine.

    ARGUMENTS go to `lm-eval run`. Its --model_args takes those of lm-eval's `hf` model, such as
    dtype, peft, revision, max_length, add_bos_token and enable_thinking.

    \b
    Example:
      mlxscore lm-eval -m HuggingFaceTB/SmolLM2-135M --tasks mmlu,wikitext
    """
    from importlib.util import find_spec

    options = (each.partition("=")[0] for each in arguments if each.startswith("--"))
    common.refuse_repeats(option.replace("-", "_").replace("__", "--") for option in options)
    if not find_spec("lm_eval"):
        raise mlxscore.MlxscoreError("lm-eval is not installed. Run `pip install lm-eval`.")
    from mlxscore.harness import run_harness

    run_harness(model, arguments)


COMMANDS = [score, benchmarks, perplexity, likelihood, lm_eval]
