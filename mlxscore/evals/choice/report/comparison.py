"""Several models in one table, and in plain words whether they differ."""

from collections.abc import Iterator

import polars as pl

from mlxscore.evals.choice.report import words
from mlxscore.evals.choice.report.words import Record
from mlxscore.items.text import counted
from mlxscore.plans import Analysis
from mlxscore.report import terminal
from mlxscore.report.formats import count, interval, percent, points

_PLACE = ["benchmark", "condition", "endpoint"]
MAX_SENTENCES = 4  # beyond it, a sentence speaks of all the models on one benchmark


def table(analysis: Analysis) -> terminal.Table:
    differences = analysis.tables["differences"]
    baseline, lines = differences["baseline"][0], []
    for place, rows in _by_place(differences):
        cells = analysis.tables["cells"].filter(**place)
        accuracies = {cell["model"]: _accuracy(cell) for cell in cells.iter_rows(named=True)}
        lines += [
            [f"{where(analysis, place)}, {counted(rows['n'][0], 'item')}"],
            [baseline, accuracies[baseline], "", "", "", ""],
        ]
        lines += [
            [
                *(row["model"], accuracies[row["model"]], _difference(row)),
                *(count(row["gained"]), count(row["lost"]), _verdict(row)),
            ]
            for row in rows.iter_rows(named=True)
        ]
    headers = ["Model", "Accuracy", "Difference", "Gained", "Lost", "Verdict"]
    return terminal.Table(f"Each model against {baseline}", headers, lines)


def findings(analysis: Analysis) -> list[str]:
    """A sentence for each comparison, or for each benchmark where there are many."""
    differences = analysis.tables["differences"]
    stored = differences.filter(endpoint="identity").select(
        *_PLACE[:2], "model", by_identity="detected"
    )
    rows = differences.filter("primary").join(
        stored, on=[*_PLACE[:2], "model"], how="left", maintain_order="left"
    )
    if rows.height <= MAX_SENTENCES:
        return [_sentence(analysis, row) for row in rows.iter_rows(named=True)]
    return [_together(where(analysis, place), own) for place, own in _by_place(rows)]


def note(analysis: Analysis) -> str:
    tests = analysis.tables["differences"]["primary"].sum()
    allowance = f" A verdict allows for the {tests} comparisons (Holm)." if tests > 1 else ""
    return (
        "A difference is paired by item: gained items are right for the model alone, and lost ones "
        f"for the baseline alone.{allowance}"
    )


def where(analysis: Analysis, place: Record) -> str:
    names = dict.fromkeys([place["benchmark"], place["condition"]])
    heading = words.endpoints(analysis.results, place["benchmark"])[place["endpoint"]]
    return f"{', '.join(names)} ({heading.lower()})"


def _by_place(differences: pl.DataFrame) -> Iterator[tuple[Record, pl.DataFrame]]:
    for key, rows in differences.filter("primary").group_by(_PLACE, maintain_order=True):
        yield dict(zip(_PLACE, key, strict=True)), rows


def _accuracy(cell: Record) -> str:
    return "*" * bool(cell["reaches_constant_letter"]) + percent(cell["accuracy"])


def _difference(row: Record) -> str:
    return words.value({**row, "estimate": row["difference"]}, "difference")


def _verdict(row: Record) -> str:
    return ("better" if row["difference"] > 0 else "worse") if row["detected"] else "unclear"


def _sentence(analysis: Analysis, row: Record) -> str:
    model, baseline, place = row["model"], row["baseline"], where(analysis, row)
    if row["detected"]:
        size = percent(abs(row["difference"]))
        text = f"{model} is {_verdict(row)} than {baseline} on {place}, by {size} points"
        if row["survives_orders"] is None:
            return f"{text}."
        if row["survives_orders"]:
            return f"{text}, and under every order."
        span = interval(row["order_min"], row["order_max"], points)
        return f"{text}, but not under every order: one order alone gives anything in {span}."
    text = f"No difference is detected between {model} and {baseline} on {place}."
    if row["endpoint"] == "marginalised" and row["by_identity"]:
        text += " The stored order alone shows one, which does not survive the other orders."
    if row["detectable"] is None:
        return f"{text} There are too few items to tell."
    return f"{text} These items could show one of {percent(row['detectable'])} points or more."


def _together(place: str, rows: pl.DataFrame) -> str:
    detected, unclear = rows.filter("detected"), rows.filter(~pl.col("detected"))
    verdicts = {
        "Better": detected.filter(pl.col("difference") > 0),
        "Worse": detected.filter(pl.col("difference") < 0),
        "Not so under every order": detected.filter(~pl.col("survives_orders")),
        "No difference detected": unclear,
        "One in the stored order alone": unclear.filter("by_identity", endpoint="marginalised"),
    }
    text = " ".join(
        f"{name}: {', '.join(own['model'])}." for name, own in verdicts.items() if own.height
    )
    if sizes := unclear["detectable"].drop_nulls().to_list():
        text += f" These items could show a difference of {words.span(sizes)} points."
    return f"On {place}, against {rows['baseline'][0]}. {text}"
