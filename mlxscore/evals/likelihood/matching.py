"""Exact match, as github.com/ajbarea/sphragis registered it."""

from collections.abc import Mapping

import polars as pl

RAW = "exact_match_raw"
# Three backticks, perhaps a language, and a line end open a block. The next three close it.
_BLOCK = r"(?s)```[0-9A-Za-z_.+-]*\n(.*?)```"
OLD_RULE = (
    "Exact match is as this run stored it, by an earlier rule that strips outer whitespace and "
    "keeps fences. Repeat the command that began the run to judge its outputs anew."
)


def matches(reference: pl.Expr) -> dict[str, pl.Expr]:
    """Whether the column `generated` is the reference: its first fenced block, and all of it."""
    generated = pl.col("generated")
    answer = pl.coalesce(generated.str.extract(_BLOCK), generated).str.strip_chars_end("\n")
    return {"exact_match": answer == reference, RAW: generated == reference}


def judged_anew(scores: pl.DataFrame, references: pl.DataFrame, on: list[str]) -> pl.DataFrame:
    """A run that version 1 began holds matches by its rule, beside the text that was generated."""
    joined = scores.join(references.select(*on, "reference"), on=on, how="left")
    return joined.with_columns(**matches(pl.col("reference"))).drop("reference")


def follows_old_rule(tables: Mapping[str, pl.DataFrame]) -> bool:
    """Version 1 stored no references, and without them nothing can be judged anew."""
    return "generated" in tables.get("scores", ()) and "references" not in tables


def unmatchable(examples: pl.DataFrame, source: str) -> list[str]:
    """A note, if some references can match no output."""
    count = examples["reference"].str.ends_with("\n").sum()
    note = (
        f"{count:,} of the references of {source} end in a line break, which exact match drops "
        "from every output, so they cannot match. Remove it from them."
    )
    return [note] if count else []
