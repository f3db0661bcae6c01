"""What `mlxscore demo` runs: a quiz asked in two ways, or a small registered study."""

import shlex
from dataclasses import replace
from pathlib import Path

import polars as pl

from mlxscore.evals.arguments import Source, by_name
from mlxscore.evals.choice.design import Design
from mlxscore.pipeline.analysis import Results
from mlxscore.pipeline.designs import parse_design, plan_design, read_design
from mlxscore.pipeline.locks import freeze_for
from mlxscore.pipeline.registering import DATA
from mlxscore.pipeline.scoring import check_out, score_plan
from mlxscore.report import terminal
from mlxscore.report.formats import interval, percent

MODEL = "HuggingFaceTB/SmolLM2-135M"


def quiz(out: Source, model: str) -> Results:
    check_out(out)
    source = {"sources": {"quiz": str(DATA / "demo" / "quiz.csv")}}
    design = Design.model_validate(
        {
            "models": {name: {"path": path} for name, path in by_name(model).items()},
            "benchmarks": {"letters": source, "text": source | {"continuation": "text"}},
            "conditions": {"quiz": {"language": "quiz", "template": "en"}},
        }
    )
    results = score_plan(plan_design(design), Path(out))
    return replace(results, summary=_finding(results, next(iter(design.models))))


def study(out: Source, model: str) -> Results:
    """Frozen, and then run."""
    check_out(out)
    path = DATA / "demo" / "design.toml"
    location = str(Path(model).resolve()) if Path(model).exists() else model
    models = {Path(location).name: {"path": location, "role": "base"}}
    stated = read_design(path).model_dump(exclude_unset=True) | {"models": models}
    planned, registration = freeze_for(Path(out), parse_design(stated, path), path)
    return score_plan(planned, Path(out), registration)


def next_steps(out: Source) -> str:
    return (
        "Try next:\n"
        f"  mlxscore show {shlex.quote(str(out))} q01\n"
        f"  mlxscore score -m {MODEL} -m {MODEL}-Instruct \\\n"
        "    arc-easy --limit 200 --out runs/arc\n"
        "  mlxscore demo --study"
    )


def _finding(results: Results, model: str) -> terminal.Stack:
    """Every statement is read from the run, so it holds for whichever model was given."""
    tables = results.tables
    orders, slots = (tables[name].filter(benchmark="letters") for name in ("orders", "slots"))
    letters, text = (
        results.cells.filter(benchmark=benchmark, endpoint=endpoint).row(0, named=True)
        for benchmark, endpoint in (("letters", "marginalised"), ("text", "identity"))
    )
    rows = [
        [f"order {order}", percent(accuracy), *map(percent, slots.filter(order=order)["share"])]
        for order, accuracy in orders["order", "accuracy"].rows()
    ]
    headers = ["Options in", "Accuracy", *(f"Says {letter}" for letter in "ABCD")]
    liked, share = slots.group_by("letter").agg(pl.mean("share")).sort("share", "letter").row(-1)

    def told(cell: dict[str, float]) -> str:
        place = "above chance" if cell["low"] > 0.25 else "not clearly above chance"
        return (
            f"{percent(cell['accuracy'])}% {interval(cell['low'], cell['high'], percent)}, {place}"
        )

    return terminal.stack(
        f"{model} on {text['n']} model-written questions with four options each.",
        terminal.Table("Asked for the letter of the answer (percent)", headers, rows),
        f"The order alone moves its accuracy from {percent(min(orders['accuracy']))}% to "
        f"{percent(max(orders['accuracy']))}%. It says {liked} {percent(share, 0)}% of the time, "
        "though each letter is right equally often.",
        f"By letter, over all four orders: {told(letters)}.\n"
        f"By the options' own text: {told(text)}.",
    )
