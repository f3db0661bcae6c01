"""Prompts to requests: the chat turn, BOS, and the join of context and continuation."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from mlxscore.errors import MlxscoreError
from mlxscore.requests import Encoding, Prompt, Request, TokenIds
from mlxscore.tokens.chat import Chat
from mlxscore.tokens.splicing import Splice, encode_shared, splice
from mlxscore.tokens.tokenizer import Tokenizer

CHUNK = 512  # prompts at a time: the library holds some 100 bytes a token while it encodes

_SEPARATING_SPACE = re.compile(r"\A (?=\S)")


def encode(tokenizer: Tokenizer, prompts: Sequence[Prompt], encoding: Encoding) -> list[Request]:
    """One request per continuation, in order."""
    chat = _chat(tokenizer, encoding)
    end = _end_of_turn(tokenizer, chat) if encoding.end_of_turn else None
    requests = []
    for chunk in _chunks(prompts):
        contexts = _contexts(tokenizer, chunk, chat)
        continuations = [_continuations(prompt, chat, encoding) for prompt in chunk]
        context_ids = encode_shared(tokenizer, contexts)
        if encoding.continuation_alone:
            splices = [
                [Splice(len(ids), alone) for alone in tokenizer.control.encode(texts)]
                for ids, texts in zip(context_ids, continuations, strict=True)
            ]
        else:
            splices = splice(tokenizer, contexts, context_ids, continuations)
        for prompt, ids, joins in zip(chunk, context_ids, splices, strict=True):
            shared = _opened(tokenizer, ids, encoding)
            for join in joins:
                context, continuation = shared, join.added
                if join.kept < len(ids):
                    before, continuation = _split(tokenizer, ids, join)
                    context = _opened(tokenizer, before, encoding)
                if not len(continuation):
                    raise MlxscoreError(
                        f"A continuation of {prompt.name} has no tokens, since the tokenizer "
                        "drops its characters. Mend the text or leave it out."
                    )
                if end is not None:
                    continuation = np.concatenate([continuation, end])
                requests.append(Request(context, continuation))
    return requests


def encode_contexts(
    tokenizer: Tokenizer, prompts: Sequence[Prompt], encoding: Encoding
) -> list[TokenIds]:
    """What generation starts from, one per prompt."""
    chat = _chat(tokenizer, encoding)
    encoded = []
    for chunk in _chunks(prompts):
        contexts = _contexts(tokenizer, chunk, chat)
        if chat and chat.lead_in.endswith(" "):  # that space is part of the answer's first token
            contexts = [context[:-1] for context in contexts]
        encoded += [_opened(tokenizer, ids, encoding) for ids in tokenizer.control.encode(contexts)]
    return encoded


def _chunks(prompts: Sequence[Prompt]) -> Iterator[Sequence[Prompt]]:
    return (prompts[start : start + CHUNK] for start in range(0, len(prompts), CHUNK))


def _chat(tokenizer: Tokenizer, encoding: Encoding) -> Chat | None:
    return tokenizer.chat(bos=encoding.bos != "never") if encoding.chat else None


def _contexts(tokenizer: Tokenizer, prompts: Sequence[Prompt], chat: Chat | None) -> list[str]:
    for prompt in prompts:
        _require_whole_characters(prompt)
    texts = [tokenizer.control.mark_spans(p.context, p.template_spans) for p in prompts]
    return chat.contexts(texts, [prompt.name for prompt in prompts]) if chat else texts


def _require_whole_characters(prompt: Prompt) -> None:
    try:
        "".join([prompt.context, *prompt.continuations]).encode()
    except UnicodeEncodeError as error:
        raise MlxscoreError(
            f"The text of {prompt.name} holds half of a character, "
            f"{error.object[error.start]!r}, as when an emoji is cut in two. Remove it."
        ) from None


def _continuations(prompt: Prompt, chat: Chat | None, encoding: Encoding) -> tuple[str, ...]:
    if not all(prompt.continuations):
        raise MlxscoreError(
            f"A continuation of {prompt.name} is empty, so there is nothing to score. "
            "Give it text or leave it out."
        )
    if chat is None:
        return prompt.continuations
    if encoding.end_of_turn:  # a whole answer, whose leading whitespace is its indentation
        return tuple(text + chat.lead_out for text in prompt.continuations)
    # The space in " A" set the letter off from the context, as the assistant's header now does.
    return tuple(_SEPARATING_SPACE.sub("", text) for text in prompt.continuations)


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
    context_bytes = sum(len(tokenizer.spelling(token)) for token in ids[join.kept :].tolist())
    within = 0
    for token in join.added[:-1].tolist():
        context_bytes -= len(tokenizer.spelling(token))
        if context_bytes < 0:
            break
        within += 1
    return np.concatenate([ids[: join.kept], join.added[:within]]), join.added[within:]


def _opened(tokenizer: Tokenizer, ids: TokenIds, encoding: Encoding) -> TokenIds:
    """The context with its BOS, which is never doubled. An empty one needs a token to stand on."""
    if encoding.bos == "always" or not len(ids):
        opening = tokenizer.opening_ids or (_start_id(tokenizer),)
    elif encoding.bos == "tokenizer" and not encoding.chat:  # a chat template writes its own
        opening = tokenizer.opening_ids
    else:
        opening = ()
    if tuple(ids[: len(opening)]) == opening:
        return ids
    return np.concatenate([opening, ids], dtype=np.int32)


def _start_id(tokenizer: Tokenizer) -> int:
    start = tokenizer.eos_id if tokenizer.bos_id is None else tokenizer.bos_id
    if start is None:
        raise MlxscoreError(
            f"The tokenizer in {tokenizer.folder} has neither a BOS nor an EOS token to start a "
            "context with. Name one in tokenizer_config.json."
        )
    return start
