"""The ids of texts of any length, from their pieces. The library needs 100 bytes for each token."""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlxscore.requests import TokenIds
from mlxscore.tokens.splicing import splice_between
from mlxscore.tokens.tokenizer import Tokenizer

OVERLAP = 128  # characters before a piece that are first encoded with it
LONGEST_OVERLAP = 1 << 16
ANCHOR = 4  # tokens before a join that must be cut as they were


class Stream(NamedTuple):
    """Documents one after the other. Each list of bounds starts with 0 and ends with `len(ids)`."""

    ids: TokenIds
    document_bounds: NDArray[np.intp]
    piece_bounds: NDArray[np.intp]  # a token that spans two pieces belongs to the second


def encode_stream(tokenizer: Tokenizer, pieces: Iterable[tuple[int, str]]) -> Stream:
    """`pieces` come with their document's number. The ids are those of each document whole."""
    ids, documents, starts = array("i"), [], []
    current, before = None, ""
    for document, text in pieces:
        if document != current:
            current, before = document, ""
            documents.append(len(ids))
        dropped, added = _joined(tokenizer, before, text, ids)
        del ids[max(len(ids) - dropped, documents[-1]) :]
        starts.append(len(ids))
        ids.frombytes(added.tobytes())
        before = (before + text)[-LONGEST_OVERLAP:]
    bounds = np.minimum.accumulate([len(ids), *reversed(starts)])[::-1]
    return Stream(np.frombuffer(ids, np.int32), np.array([*documents, len(ids)]), bounds)


def _joined(
    tokenizer: Tokenizer, before: str, text: str, ids: "array[int]"
) -> tuple[int, TokenIds]:
    """How `text` changes the end of `ids`. The overlap grows until it is cut as they are."""
    overlap = OVERLAP
    while True:
        tail = before[-overlap:]
        alone, whole = tokenizer.control.encode([tail, tail + text])
        dropped, added = splice_between(alone, whole)
        span = dropped + ANCHOR
        # How a run of one character is cut may depend on both of its ends, so reach past it.
        is_varied = len(set(alone[:-span].tolist())) >= ANCHOR
        if tail == before or (is_varied and alone[-span:].tolist() == ids[-span:].tolist()):
            return dropped, added
        overlap += overlap // 2 + 1
