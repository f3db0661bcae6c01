"""The ids of a longer text from those of its start, by encoding only the end of that again."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from tokenizers.models import BPE

from mlxscore.requests import TokenIds
from mlxscore.tokens.tokenizer import Tokenizer

_LAST_WORD_BACKWARDS = re.compile(r".*?[^\W_]\s+", re.DOTALL)


class Splice(NamedTuple):
    """The longer text's ids are its start's less the last `dropped`, then `added`."""

    dropped: int
    added: TokenIds


def encode_shared(tokenizer: Tokenizer, texts: Sequence[str], levels: int = 3) -> list[TokenIds]:
    """What `control.encode` gives, encoding only once the lines that texts start with alike.

    The levels find, in turn, a question under all its orders, a passage, and a few-shot header.
    """
    if not levels or not isinstance(tokenizer.backend.model, BPE):
        return tokenizer.control.encode(texts)
    ordered = sorted(set(texts))
    shared = [0, *(_shared_lines(*neighbours) for neighbours in pairwise(ordered)), 0]
    endings: dict[str, tuple[str, ...]] = {}
    for text, lengths in zip(ordered, pairwise(shared), strict=True):
        start = text[: max(lengths)]
        endings[start] = (*endings.get(start, ()), text[len(start) :])
    starts = list(endings)
    start_ids = encode_shared(tokenizer, starts, levels - 1)
    splices = splice(tokenizer, starts, start_ids, list(endings.values()))
    encoded = {
        start + ending: np.concatenate([ids[: len(ids) - dropped], added])
        for start, ids, joins in zip(starts, start_ids, splices, strict=True)
        for ending, (dropped, added) in zip(endings[start], joins, strict=True)
    }
    return [encoded[text] for text in texts]


def splice(
    tokenizer: Tokenizer,
    starts: Sequence[str],
    start_ids: Sequence[TokenIds],
    endings: Sequence[tuple[str, ...]],
) -> list[list[Splice]]:
    """How each of a start's endings changes its ids."""
    # Prompts mostly end alike ("\nAnswer:" and a letter), so few tails are left to encode.
    # Only BPE has anchors: a unigram model weighs the cuts of a whole stretch at once.
    is_bpe = isinstance(tokenizer.backend.model, BPE)
    tails = list(zip(map(_last_word, starts) if is_bpe else starts, endings, strict=True))
    distinct = list(dict.fromkeys(tails))
    texts = [tail + ending for tail, ends in distinct for ending in ("", *ends)]
    encoded = iter(tokenizer.control.encode(texts))
    changes = {}
    for tail, ends in distinct:
        alone = next(encoded)
        splices = [splice_between(alone, next(encoded)) for _ in ends]
        # A token that no ending changes anchors the splice: merges cannot reach across it. From
        # there on, the tail alone must be cut as it is within the whole start.
        unchanged = len(alone) - max((dropped for dropped, _ in splices), default=0)
        changes[tail, ends] = splices, alone[unchanged - 1 :].tobytes() if unchanged else None

    spliced = []
    for start, ids, (tail, ends) in zip(starts, start_ids, tails, strict=True):
        splices, anchored = changes[tail, ends]
        if tail == start or (anchored and ids.tobytes().endswith(anchored)):
            spliced.append(splices)
        else:
            wholes = tokenizer.control.encode([start + ending for ending in ends])
            spliced.append([splice_between(ids, whole) for whole in wholes])
    return spliced


def _shared_lines(first: str, second: str) -> int:
    """The length of the whole lines that both start with, less the last newline."""
    length = 0
    for line, other in zip(first.split("\n"), second.split("\n"), strict=False):
        if line != other:
            break
        length += len(line) + 1
    return max(length - 1, 0)


def _last_word(text: str) -> str:
    """From the last whitespace before a letter or digit, where pre-tokenizers start afresh."""
    match = _LAST_WORD_BACKWARDS.match(text[::-1])
    return match[0][::-1] if match else text


def splice_between(start: TokenIds, whole: TokenIds) -> Splice:
    kept = 0
    for alone, joined in zip(start.tolist(), whole.tolist(), strict=False):
        if alone != joined:
            break
        kept += 1
    return Splice(len(start) - kept, whole[kept:])
