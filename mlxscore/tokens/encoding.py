"""Prompts to requests: BOS, and the join of context and continuation."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from mlxscore.errors import MlxscoreError
from mlxscore.requests import Encoding, Prompt, Request, TokenIds
from mlxscore.tokens.chat import Chat
from mlxscore.tokens.control import MARK
from mlxscore.tokens.splicing import Splice, encode_shared, splice
from mlxscore.tokens.tokenizer import Tokenizer
from mlxscore.tokens.words import WordEncoder
from mlxscore.tokens.writing import Written, begins_answer, write

CHUNK = 512  # prompts at a time: the library holds some 100 bytes a token while it encodes
TAIL = 8  # tokens of a context given as ids that are read back as text, for the join


def encode(
    tokenizer: Tokenizer,
    prompts: Sequence[Prompt],
    encoding: Encoding,
    progress: Callable[[int], None] | None = None,
) -> list[Request]:
    """One request per continuation, in order. `progress` gets each number of prompts done."""
    encode_texts = (
        WordEncoder(tokenizer.control)
        if tokenizer.takes_words_singly
        else partial(encode_shared, tokenizer)
    )
    requests = []
    for chunk in _chunks(prompts):
        written = [write(tokenizer, prompt, encoding) for prompt in chunk]
        contexts = [each.context for each in written]
        context_ids = encode_texts(contexts)
        if encoding.continuation_alone:
            splices = [
                [Splice(0, alone) for alone in tokenizer.control.encode(each.continuations)]
                for each in written
            ]
        else:
            splices = splice(tokenizer, contexts, context_ids, [w.continuations for w in written])
        for prompt, text, ids, joins in zip(chunk, written, context_ids, splices, strict=True):
            if prompt.token_ids:
                joined = _after_ids(tokenizer, prompt.token_ids, text.continuations, encoding)
            else:
                joined = _joined(tokenizer, ids, joins, text, encoding)
            if not all(len(request.continuation) for request in joined):
                raise MlxscoreError(
                    f"A continuation of {prompt.name} has no tokens, since the tokenizer "
                    "drops its characters. Mend the text or leave it out."
                )
            if encoding.end_of_turn:
                end = _end_of_turn(tokenizer, text.chat)
                joined = [Request(before, np.concatenate([ids, end])) for before, ids in joined]
            requests += joined
        if progress:
            progress(len(chunk))
    return requests


def encode_contexts(
    tokenizer: Tokenizer, prompts: Sequence[Prompt], encoding: Encoding
) -> list[TokenIds]:
    """What generation starts from, one per prompt."""
    encoded = []
    for chunk in _chunks(prompts):
        written = [write(tokenizer, prompt, encoding) for prompt in chunk]
        contexts = [
            # A space that the template puts before an answer is part of the answer's first token.
            context[:-1] if chat and chat.adds_space and not begins_answer(prompt) else context
            for prompt, (context, _, chat) in zip(chunk, written, strict=True)
        ]
        encoded += [
            np.array(prompt.token_ids, np.int32)
            if prompt.token_ids
            else _opened(tokenizer, ids, text, encoding)
            for prompt, text, ids in zip(
                chunk, written, tokenizer.control.encode(contexts), strict=True
            )
        ]
    return encoded


def as_text(
    tokenizer: Tokenizer, prompt: Prompt, encoding: Encoding
) -> tuple[str, tuple[str, ...]]:
    """The context and continuations as they are encoded, with chat markup, BOS and end of turn."""
    text = write(tokenizer, prompt, encoding)
    [ids] = tokenizer.control.encode([text.context])
    opening = prompt.token_ids or _opening(tokenizer, ids, text, encoding)
    end = tokenizer.decode(_end_of_turn(tokenizer, text.chat)) if encoding.end_of_turn else ""
    continuations = tuple(each.replace(MARK, "") + end for each in text.continuations)
    return tokenizer.decode(opening) + text.context.replace(MARK, ""), continuations


def _chunks(prompts: Sequence[Prompt]) -> Iterator[Sequence[Prompt]]:
    return (prompts[start : start + CHUNK] for start in range(0, len(prompts), CHUNK))


def _joined(
    tokenizer: Tokenizer, ids: TokenIds, joins: list[Splice], text: Written, encoding: Encoding
) -> list[Request]:
    shared, requests = _opened(tokenizer, ids, text, encoding), []
    for join in joins:
        if join.dropped:
            before, continuation = _split(tokenizer, ids, join)
            requests.append(Request(_opened(tokenizer, before, text, encoding), continuation))
        else:
            requests.append(Request(shared, join.added))
    return requests


def _after_ids(
    tokenizer: Tokenizer, given: tuple[int, ...], continuations: Sequence[str], encoding: Encoding
) -> list[Request]:
    """Given ids are never cut anew. A continuation that would merge with their end is encoded
    after other text instead, since some tokenizers put a space before a text on its own."""
    control, context = tokenizer.control, np.array(given, np.int32)
    tail = control.mark(tokenizer.decode(given[-TAIL:]))

    def encoded(continuation: str) -> TokenIds:
        for before in () if encoding.continuation_alone else (tail, "\n", "1"):
            alone, whole = control.encode([before, before + continuation])
            if np.array_equal(whole[: len(alone)], alone):
                return whole[len(alone) :]
        return control.encode([continuation])[0]

    return [Request(context, encoded(continuation)) for continuation in continuations]


def _end_of_turn(tokenizer: Tokenizer, chat: Chat | None) -> TokenIds:
    end_id = chat.end_id if chat else tokenizer.eos_id
    if end_id is None:
        raise MlxscoreError(
            f"The tokenizer in {tokenizer.folder} has no token that ends a turn. "
            "Name its eos_token in tokenizer_config.json."
        )
    return np.array([end_id], dtype=np.int32)


def _split(tokenizer: Tokenizer, ids: TokenIds, join: Splice) -> tuple[TokenIds, TokenIds]:
    """Where joining cut the context's end anew, the continuation starts with the first token
    that reaches past the context."""
    kept = len(ids) - join.dropped
    context_bytes = sum(len(tokenizer.spelling(token)) for token in ids[kept:].tolist())
    within = 0
    for token in join.added[:-1].tolist():
        context_bytes -= len(tokenizer.spelling(token))
        if context_bytes < 0:
            break
        within += 1
    return np.concatenate([ids[:kept], join.added[:within]]), join.added[within:]


def _opened(tokenizer: Tokenizer, ids: TokenIds, text: Written, encoding: Encoding) -> TokenIds:
    opening = _opening(tokenizer, ids, text, encoding)
    return np.concatenate([opening, ids], dtype=np.int32) if opening else ids


def _opening(
    tokenizer: Tokenizer, ids: TokenIds, text: Written, encoding: Encoding
) -> tuple[int, ...]:
    """The BOS that a context lacks. An empty one needs a token to stand on."""
    if encoding.bos == "always" or not len(ids):
        opening = tokenizer.opening_ids or (start_id(tokenizer),)
    elif encoding.bos == "tokenizer" and not text.chat:  # a chat template writes its own
        opening = tokenizer.opening_ids
    else:
        opening = ()
    return () if tuple(ids[: len(opening)]) == opening else opening


def start_id(tokenizer: Tokenizer) -> int:
    start = tokenizer.eos_id if tokenizer.bos_id is None else tokenizer.bos_id
    if start is None:
        raise MlxscoreError(
            f"The tokenizer in {tokenizer.folder} has neither a BOS nor an EOS token to start a "
            "context with. Name one in tokenizer_config.json."
        )
    return start
