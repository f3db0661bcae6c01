"""Choosing among options without an answer key, as a judge or a classifier does."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np
import polars as pl
from scipy.special import softmax

from mlxscore.errors import MlxscoreError
from mlxscore.items import Continuation, Orders, option_orders, read_items, read_table
from mlxscore.items.frames import as_jsonl, rows_of, scratch_folder
from mlxscore.items.prompts import Framing, build_opening, build_prompts
from mlxscore.items.rows import items_in, with_others
from mlxscore.items.templates import DEFAULT_OPTION, DEFAULT_PROMPT, Template
from mlxscore.requests import Prompt
from mlxscore.scorer.scorer import Scorer, require_choice

TIE = 1e-6


def choose(
    scorer: Scorer,
    items: Any,
    *,
    prompt: str = DEFAULT_PROMPT,
    labels: Sequence[str] = (),
    orders: Orders = "cyclic",
    continuation: Continuation = "letter",
    chat: bool = False,
    system: str | None = None,
    columns: Mapping[str, str] | None = None,
    **unknown: object,
) -> pl.DataFrame:
    if unknown:
        raise MlxscoreError(f"There is no option {min(unknown)!r}. See `help(scorer.choose)`.")
    require_choice("orders", orders, get_args(Orders))
    require_choice("continuation", continuation, get_args(Continuation))
    template = Template(prompt, DEFAULT_OPTION, continuation, tuple(labels))
    rows = _read(items, columns, template)
    shown = [
        option_orders("identity" if continuation == "text" else orders, k)
        for k in rows["options"].list.len()
    ]
    prompts: list[Prompt] = []
    for id, item, own in zip(rows["id"], items_in(rows, template, "The items"), shown, strict=True):
        opening = build_opening(template.header(item), (), template.space, Framing(chat, system))
        prompts += build_prompts([f"item {id}"] * len(own), opening, [(template, item)], own)
    logprobs = np.array([score.logprob for score in scorer.score_prompts(prompts, chat)])

    sizes = np.cumsum([len(own) * len(own[0]) for own in shown])[:-1]
    judged = [
        _judged(found, np.array(own))
        for found, own in zip(np.split(logprobs, sizes), shown, strict=True)
    ]
    shares, stable = zip(*judged, strict=True)
    return (
        rows.select("id", text="options", probability=pl.Series(shares), stable=pl.Series(stable))
        .with_columns(option=pl.int_ranges(pl.col("text").list.len()))
        .explode("option", "text", "probability")
        .select("id", "option", "text", "probability", "stable")
    )


def _judged(logprobs: np.ndarray, orders: np.ndarray) -> tuple[list[float], bool]:
    """Each option's mean probability, and whether one option wins outright in every order."""
    by_option = np.take_along_axis(logprobs.reshape(orders.shape), orders.argsort(axis=1), axis=1)
    best = by_option >= by_option.max(axis=1, keepdims=True) - TIE
    return softmax(by_option, axis=1).mean(axis=0).tolist(), bool(best.any(axis=0).sum() == 1)


def _read(items: Any, columns: Mapping[str, str] | None, template: Template) -> pl.DataFrame:
    rows = rows_of(read_table(Path(items)).frame if isinstance(items, str | Path) else items)
    if not rows:
        raise MlxscoreError(
            f"Expected items, and got {items!r:.60}. Give a list of dicts with `question` and "
            "`choices`, a frame with those columns, or a file."
        )
    with scratch_folder() as folder:
        # The reader wants a key, which nothing here looks at.
        keyed = [{k: v for k, v in row.items() if str(k).lower() != "answer"} for row in rows]
        (folder / "items.jsonl").write_bytes(as_jsonl([row | {"answer": "A"} for row in keyed]))
        read = read_items("items.jsonl", folder, {**(columns or {}), "answer": "answer"}, "letter")
    numbers = pl.int_range(1, pl.len() + 1).cast(pl.String)
    return with_others(read, template.fields).frame.with_columns(pl.col("id").fill_null(numbers))
