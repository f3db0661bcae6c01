"""Which tokens of an old vocabulary make up each token of a new one (Gee et al. 2022)."""

import copy
import json
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import tokenizers

from mlxscore.tokens.spelling import BYTE_SYMBOLS, BYTE_TOKEN, SPACE_MARKER
from mlxscore.tokens.tokenizer import Tokenizer

Rule = Literal["bytes", "strings"]
Route = Literal["copied", "averaged", "role", "mean"]

_LEADING_MARKER = re.compile(rf"\A(##|Ġ|{SPACE_MARKER})")


class Origin(NamedTuple):
    route: Route
    old_ids: tuple[int, ...] = ()  # none on the route "mean", which takes all real rows


def map_by_bytes(old: Tokenizer, new: Tokenizer, old_roles: Mapping[str, int]) -> list[Origin]:
    """One origin per new id. `old_roles` gives the old ids of "bos_token" and its like."""
    spellings = {i: old.spelling(i) for i in old.text_tokens.values()}
    # `<0x41>` and `A` are the same byte. The model has met it as `A`, which so comes last and wins.
    ranked = sorted(old.text_tokens.items(), key=lambda entry: not BYTE_TOKEN.fullmatch(entry[0]))
    by_bytes = {spellings[i]: i for _, i in ranked}
    spell = _speller(old, spellings, by_bytes)

    origins = [Origin("mean")] * new.size
    for token, new_id in new.text_tokens.items():
        spelling = new.spelling(new_id)
        namesake = old.text_tokens.get(token, -1)
        same = namesake if spellings.get(namesake) == spelling else by_bytes.get(spelling)
        if same is not None:
            origins[new_id] = Origin("copied", (same,))
        elif pieces := spell(spelling):
            origins[new_id] = Origin("averaged", pieces)
    for token, new_id in new.control.ids.items():
        played = [old_id for role, old_id in old_roles.items() if new.roles.get(role) == token]
        if token in old.control.ids:
            origins[new_id] = Origin("copied", (old.control.ids[token],))
        elif played:
            origins[new_id] = Origin("role", (played[0],))
    return origins


def map_by_strings(old: Tokenizer, new: Tokenizer) -> list[Origin]:
    """The rule of the authors' code, which takes the written form of a token for its text."""
    origins = [Origin("mean")] * new.size
    for token, new_id in new.backend.get_vocab().items():
        if (same := old.backend.token_to_id(token)) is not None:
            origins[new_id] = Origin("copied", (same,))
            continue
        text = _LEADING_MARKER.sub("", token) or " "  # theirs is NaN for a bare marker
        if pieces := old.backend.encode(text, add_special_tokens=False).ids:
            origins[new_id] = Origin("averaged", tuple(pieces))
    return origins


def _speller(
    old: Tokenizer, spellings: Mapping[int, bytes], by_bytes: Mapping[bytes, int]
) -> Callable[[bytes], tuple[int, ...]]:
    """From bytes to the old ids that spell exactly those, or to none."""
    backend = _verbatim(old)

    def as_text(wanted: bytes) -> list[int]:
        try:
            return list(backend.encode(wanted.decode(), add_special_tokens=False).ids)
        except UnicodeDecodeError:  # part of a character, which only the bare model takes
            symbols = "".join(BYTE_SYMBOLS[byte] for byte in wanted)
            return [piece.id for piece in backend.model.tokenize(symbols)]

    def spell(wanted: bytes) -> tuple[int, ...]:
        one_by_one = [by_bytes.get(bytes([byte]), -1) for byte in wanted]
        for ids in (as_text(wanted), one_by_one):
            if all(i in spellings for i in ids) and b"".join(spellings[i] for i in ids) == wanted:
                return tuple(ids)
        return ()

    return spell


def _verbatim(tokenizer: Tokenizer) -> tokenizers.Tokenizer:
    """It normalises nothing, adds no space, and finds no added token."""

    def without_prefix(step: dict[str, Any]) -> dict[str, Any]:
        off = {"add_prefix_space": False, "prepend_scheme": "never"}
        return {key: off.get(key, value) for key, value in step.items()}

    backend = tokenizers.Tokenizer(tokenizer.backend.model)
    if not tokenizer.is_byte_level:
        backend.normalizer = tokenizers.normalizers.Replace(" ", SPACE_MARKER)
    if (steps := copy.deepcopy(tokenizer.backend.pre_tokenizer)) is not None:
        state = json.loads(steps.__getstate__(), object_hook=without_prefix)
        steps.__setstate__(json.dumps(state).encode())
        backend.pre_tokenizer = steps
    return backend
