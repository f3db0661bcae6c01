"""Options that carry labels of their own, as in `A) Mars`, which would move with them."""

import re
from collections.abc import Sequence

import polars as pl

_LABELLED = re.compile(
    r"""\s*(?:
        [(\[]? (?P<letter>[A-Za-z]) (?: [)\]）、．:] | \.(?![A-Za-z]\.) | \s[-–]\s )  # not A.D.
      | (?P<number>[0-9]{1,2}) \)
      | [(\[]? (?P<ordinal>[0-9]{1,2}) (?: [)\]] | [.:]\s )  # not 1.5 or 1:2
    )\s*(?P<text>\S.*)""",
    re.VERBOSE | re.DOTALL,
)


def without_labels(options: pl.Series) -> pl.Series:
    """Each item's options, bare if all of them are labelled in sequence."""
    written: list[list[str]] = options.to_list()
    found = [_labelled(row) for row in written]
    # `1. Mai` may be a date and `(1) only` a statement, unless the file numbers options as a rule.
    as_a_rule = sum(map(bool, found)) > len(found) / 2
    rows = []
    for row, matches in zip(written, found, strict=True):
        bare = [match["text"] for match in matches]
        if matches and matches[0]["ordinal"]:
            are_labels = as_a_rule and len(set(bare)) == len(bare)
        else:
            are_labels = len(set(bare)) > 1  # not `(a) only`, `(b) only`
        rows.append(bare if are_labels else row)
    return pl.Series(options.name, rows, options.dtype)


def _labelled(options: Sequence[str]) -> list[re.Match[str]]:
    """A match for each option if their labels run A, B, C or 1, 2, 3, and otherwise none."""
    matches = []
    for index, option in enumerate(options):
        match = _LABELLED.fullmatch(option)
        label = match and (match["letter"] or match["number"] or match["ordinal"]).upper()
        if not match or label not in (chr(ord("A") + index), str(index + 1)):
            return []
        matches.append(match)
    return matches
