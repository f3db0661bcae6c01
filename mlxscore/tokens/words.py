"""Encoding each distinct word once, for tokenizers that provably treat words one by one."""

import json
import re
from collections.abc import Sequence
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
import tokenizers

from mlxscore.requests import TokenIds
from mlxscore.tokens.control import ControlTokens

WORDS_KEPT = 500_000  # some 100 MB

# A word starts at a space that follows no whitespace, and at a letter after a lone newline.
_WORD_START = re.compile(r" (?<=\S )")
_LINE_END = re.compile(r"\n(?<=\S\n)(?=[A-Za-z])")

# The alternatives in the splitting patterns of Qwen, Llama 3, gpt-oss, Mistral and their like. None
# looks behind, or matches a space after anything but whitespace, or a letter after a newline. One
# looks ahead, which changes nothing for a lone newline. So a match ends wherever a word starts, and
# nothing across that place bears on it.
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED = (f"{_LEAD}{_UPPER}*{_LOWER}+", f"{_LEAD}{_UPPER}+{_LOWER}*")
WITHIN_WORDS = (
    *(_CONTRACTION, _LEAD + r"\p{L}+", _LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r"\p{N}{1,3}"),
    *(*_CASED, *(f"{cased}{_CONTRACTION}?" for cased in _CASED)),
    *(r" ?[^\s\p{L}\p{N}]+[\r\n]*", r" ?[^\s\p{L}\p{N}]+[\r\n/]*"),
    *(r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", r"\s*[\r\n]+", r"\s+(?!\S)"),
)
_SPLITS_AT_WORDS = re.compile(rf"(?:(?:{'|'.join(map(re.escape, WITHIN_WORDS))})\|)*\\s\+")


def takes_words_singly(backend: tokenizers.Tokenizer) -> bool:
    """Whether the ids of any text are those of its words, each encoded on its own."""
    for added in backend.get_added_tokens_decoder().values():
        spans_words = not added.content.isspace() and re.search(r"\s", added.content)
        if added.lstrip or added.rstrip or added.single_word or spans_words:
            return False
    if any(step["type"] != "NFC" for step in _steps(backend.normalizer, "normalizers")):
        return False
    steps = [s for s in _steps(backend.pre_tokenizer, "pretokenizers") if s["type"] != "Digits"]
    match steps:
        case [{"type": "ByteLevel", "use_regex": True, "add_prefix_space": False}]:
            return True  # GPT-2's pattern, which is of the kind above
        case [
            {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated"},
            {"type": "ByteLevel", "add_prefix_space": False},
        ]:
            return bool(_SPLITS_AT_WORDS.fullmatch(regex))
    return False


def _steps(stage: Any, key: str) -> list[dict[str, Any]]:
    state = json.loads(stage.__getstate__()) if stage is not None else {key: []}
    return list(state.get(key, [state]))


class WordEncoder:
    """Gives what `control.encode` gives, and remembers the words from call to call."""

    def __init__(self, control: ControlTokens) -> None:
        self._control = control
        self._words: dict[str, bytes] = {}  # the ids of each, with its leading space

    def __call__(self, texts: Sequence[str]) -> list[TokenIds]:
        # Few-shot headers are long and mostly equal, so each distinct one is looked up whole.
        parts = [_at_last_paragraph(text) for text in texts]
        distinct = list(dict.fromkeys(chain.from_iterable(parts)))
        encoded = dict(zip(distinct, self._by_lines(distinct), strict=True))
        joined = [encoded[header] + encoded[rest] for header, rest in parts]
        ids = np.frombuffer(bytearray().join(joined), np.int32)
        ends = accumulate((len(each) // ids.itemsize for each in joined), initial=0)
        return [ids[start:end] for start, end in pairwise(ends)]

    def _by_lines(self, texts: Sequence[str]) -> list[bytes]:
        split = [
            [f"{line}\n" for line in most] + [last] for *most, last in map(_LINE_END.split, texts)
        ]
        distinct = list(set().union(*split))
        ids_of = dict(zip(distinct, self._by_words(distinct), strict=True)).__getitem__
        return [b"".join(map(ids_of, lines)) for lines in split]

    def _by_words(self, texts: Sequence[str]) -> list[bytes]:
        if len(self._words) > WORDS_KEPT:
            self._words.clear()
        split = [_WORD_START.split(text) for text in texts]
        firsts = [words.pop(0) for words in split]  # these have no space to put back
        starts = self._encode(set(firsts), before="")
        self._words |= self._encode(set().union(*split).difference(self._words), before=" ")
        ids_of = self._words.__getitem__
        return [
            starts[first] + b"".join(map(ids_of, words))
            for first, words in zip(firsts, split, strict=True)
        ]

    def _encode(self, words: set[str], before: str) -> dict[str, bytes]:
        encoded = self._control.encode([before + word for word in words])
        return {word: ids.tobytes() for word, ids in zip(words, encoded, strict=True)}


def _at_last_paragraph(text: str) -> tuple[str, str]:
    """The text, cut where the last word before its last blank line starts."""
    cut = text.rfind(" ", 0, max(text.rfind("\n\n"), 0))
    return (text[:cut], text[cut:]) if cut > 0 and _WORD_START.match(text, cut) else ("", text)
