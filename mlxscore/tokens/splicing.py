"""The ids of a longer text from those of its start, by encoding only the end of that again."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlxscore.requests import TokenIds
from mlxscore.tokens.control import ControlTokens

_LAST_WORD_BACKWARDS = re.compile(r"\s*\S*\s*")


class Splice(NamedTuple):
    """The longer text's ids are the first `kept` of its start's, then `added`."""

    kept: int
    added: TokenIds


def splice(
    control: ControlTokens,
    starts: Sequence[str],
    start_ids: Sequence[TokenIds],
    endings: Sequence[tuple[str, ...]],
) -> list[list[Splice]]:
    """How each of a start's endings changes its ids."""
    # Prompts mostly end alike ("\nAnswer:" and a letter), so few tails are left to encode.
    tails = [(_last_word(start), ends) for start, ends in zip(starts, endings, strict=True)]
    distinct = list(dict.fromkeys(tails))
    texts = [tail + ending for tail, ends in distinct for ending in ("", *ends)]
    encoded = iter(control.encode(texts))
    changes = {}
    for tail, ends in distinct:
        alone = next(encoded)
        splices = [_compare(alone, next(encoded)) for _ in ends]
        changes[tail, ends] = alone, splices, min((kept for kept, _ in splices), default=0)

    spliced = []
    for start, ids, (tail, ends) in zip(starts, start_ids, tails, strict=True):
        alone, splices, unchanged = changes[tail, ends]
        skipped = len(ids) - len(alone)
        # A token that no ending changes anchors the splice: merges cannot reach across it. From
        # there on, the tail alone must be cut as it is within the whole start.
        anchored = alone[unchanged - 1 :].tobytes()
        if tail == start or (unchanged and ids.tobytes().endswith(anchored)):
            spliced.append([Splice(skipped + kept, added) for kept, added in splices])
        else:
            wholes = control.encode([start + ending for ending in ends])
            spliced.append([_compare(ids, whole) for whole in wholes])
    return spliced


def _last_word(text: str) -> str:
    """With the whitespace around it, since pre-tokenizers start afresh at whitespace."""
    match = _LAST_WORD_BACKWARDS.match(text[::-1])
    return match[0][::-1] if match else text


def _compare(start: TokenIds, whole: TokenIds) -> Splice:
    length = min(len(start), len(whole))
    differences = np.flatnonzero(start[:length] != whole[:length])
    kept = int(differences[0]) if len(differences) else length
    return Splice(kept, whole[kept:])
