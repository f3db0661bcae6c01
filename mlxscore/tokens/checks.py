"""Checks that a tokenizer keeps text whole, and that it is the one it is meant to be."""

import json
from collections.abc import Iterable
from dataclasses import replace
from itertools import zip_longest

from mlxscore.errors import MlxscoreError
from mlxscore.tokens.tokenizer import Tokenizer

ROUND_TRIP = "Zażółć gęślą jaźń.\nZAŻÓŁĆ GĘŚLĄ JAŹŃ:  two spaces\n\nAnswer: A"
PROBES = (
    ROUND_TRIP,
    "Question: Which river isn't 1,047 km long?\nA. The Vistula\nB. The Oder\nAnswer: B",
    "Pytanie: Która rzeka ma 1047 km długości?\nA. „Wisła”\nB. Odra – źródło\nOdpowiedź: A",
    " A",
    "\n\tif x:\r\n        return 'e\u0301' + '½ 語 🙂'  ",
)


def check_round_trip(tokenizer: Tokenizer) -> None:
    returned = tokenizer.decode(tokenizer.control.encode([ROUND_TRIP])[0])
    if returned.removeprefix(" ") != ROUND_TRIP:  # some put a space before every text
        raise MlxscoreError(
            f"The tokenizer in {tokenizer.folder} loses text: {ROUND_TRIP!r} comes back as "
            f"{returned!r}. It may have been saved through another model's tokenizer class. "
            "Name the original as its reference (`convert --tokenizer`, or `tokenizer` in a "
            "design), or copy the original's tokenizer.json there."
        )


def check_against(tokenizer: Tokenizer, reference: Tokenizer) -> Tokenizer:
    """The tokenizer to use: the reference stands in where only the pipeline differs."""
    damage = _pipeline_difference(tokenizer, reference)
    # The class that damages a pipeline also appends its own special tokens.
    size = reference.size if damage else None
    difference = _first_difference(
        "token", _vocabulary(tokenizer, size), _vocabulary(reference, size)
    ) or _first_difference("merge", _merges(tokenizer), _merges(reference))
    if difference:
        raise MlxscoreError(
            f"The tokenizer in {tokenizer.folder} is not the one in {reference.folder}: "
            f"{difference}. Name the tokenizer that the model was trained with."
        )
    if not damage:
        return tokenizer
    note = (
        f"The tokenizer in {tokenizer.folder} has the reference's vocabulary and merges, but "
        f"{damage}. Using the reference, {reference.folder}."
    )
    return replace(
        reference,
        chat_template=tokenizer.chat_template or reference.chat_template,
        template_from_processor=(
            tokenizer if tokenizer.chat_template else reference
        ).template_from_processor,
        model_eos_ids=tokenizer.model_eos_ids,
        needs_bos=tokenizer.needs_bos,
        notes=(*reference.notes, note),
    )


def _pipeline_difference(tokenizer: Tokenizer, reference: Tokenizer) -> str | None:
    for probe in PROBES:
        ids = reference.backend.encode(probe).ids
        if tokenizer.backend.encode(probe).ids != ids:
            return f"encodes {probe!r} differently"
        if tokenizer.decode(ids) != reference.decode(ids):
            return f"decodes {probe!r} differently"
    return None


def _vocabulary(tokenizer: Tokenizer, size: int | None) -> list[str | None]:
    """Tokens by id, less the control tokens from `size` on that no chat turn needs."""
    template = tokenizer.chat_template or ""
    spare = {i for token, i in tokenizer.control.ids.items() if token not in template}
    return [
        tokenizer.backend.id_to_token(token_id)
        for token_id in range(tokenizer.size)
        if size is None or token_id < size or token_id not in spare
    ]


def _merges(tokenizer: Tokenizer) -> list[list[str]]:
    return list(json.loads(tokenizer.backend.to_str())["model"].get("merges", ()))


def _first_difference(kind: str, ours: Iterable[object], theirs: Iterable[object]) -> str | None:
    for index, pair in enumerate(zip_longest(ours, theirs)):
        if pair[0] != pair[1]:
            here, there = ("missing" if entry is None else repr(entry) for entry in pair)
            return f"{kind} {index} is {here}, and in the reference {there}"
    return None
