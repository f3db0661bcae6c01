"""The pairs that a caller passes to `loglikelihood`, checked and made into requests."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from numbers import Integral

import numpy as np

from mlxscore import tokens
from mlxscore.errors import MlxscoreError
from mlxscore.requests import Encoding, Message, Prompt, Request
from mlxscore.scorer.encoder import Encoder

Context = str | Sequence[Mapping[str, str]] | Sequence[int]
Pair = tuple[Context, str | Sequence[int]]


def encode_pairs(
    model: Encoder, pairs: Iterable[Pair], encoding: Encoding
) -> tuple[list[Prompt], list[Request]]:
    """A prompt and a request for each pair."""
    if isinstance(pairs, str | Mapping) or not isinstance(pairs, Iterable):
        raise _no_pair(pairs)
    read = [_read(pair, f"the prompt of pair {place}") for place, pair in enumerate(pairs)]
    prompts = [prompt for prompt, _ in read]
    model.check_prompts(prompts, encoding)

    # Neighbours with one context encode it once.
    joined = []
    for _, group in groupby((p for p, ids in read if not ids), key=lambda p: p.context):
        alike = list(group)
        joined.append(replace(alike[0], continuations=tuple(p.continuations[0] for p in alike)))
    with_text = iter(tokens.encode(model.tokenizer, joined, encoding))
    with_ids = iter(tokens.encode_contexts(model.tokenizer, [p for p, i in read if i], encoding))

    requests = []
    for prompt, ids in read:
        if ids:
            model.require_ids(ids, prompt.name)
        requests.append(
            Request(next(with_ids), np.array(ids, np.int32)) if ids else next(with_text)
        )
    model.check_requests(zip(prompts, requests, strict=True))
    return prompts, requests


def _read(pair: object, name: str) -> tuple[Prompt, tuple[int, ...]]:
    """The prompt, and the continuation's ids if it is given as ids."""
    match pair:  # no str matches a sequence pattern, though "ab" would unpack as a pair
        case (context, str(text)):
            return Prompt(name, _context(context, name), (text,)), ()
        case (context, continuation) if ids := _ids(continuation):
            return Prompt(name, _context(context, name), ()), ids
    raise _no_pair(pair)


def _no_pair(given: object) -> MlxscoreError:
    return MlxscoreError(
        f"{given!r:.60} is not a pair of strings or of token ids. Pass a list: "
        "[(context, continuation), ...]. A context may also be a list of chat messages."
    )


def _context(context: object, name: str) -> str | tuple[Message, ...] | tuple[int, ...]:
    if isinstance(context, str):
        return context
    if (ids := _ids(context)) is not None:
        return ids
    if isinstance(context, list | tuple) and isinstance(context[0], Mapping):
        return tuple(_message(message, name) for message in context)
    raise MlxscoreError(
        f"The context of {name} is {context!r:.60}. Give text, a list of chat messages, or a flat "
        "list of token ids."
    )


def _message(message: object, name: str) -> Message:
    match message:
        case {"role": str(role), "content": str(content), **rest} if not any(rest.values()):
            return Message(role, content)
    raise MlxscoreError(
        f'A message of {name} is {message!r:.60}. Give only text: {{"role": "user", "content": '
        '"..."}. For anything more, pass the ids that `apply_chat_template` gives.'
    )


def _ids(given: object) -> tuple[int, ...] | None:
    """From a list, or an array of numpy, MLX or torch."""
    listed = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(listed, list | tuple | range):
        return None
    kinds = set(map(type, listed))
    if bool in kinds or not all(issubclass(kind, Integral) for kind in kinds):
        return None
    return tuple(map(int, listed))
