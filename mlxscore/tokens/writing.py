"""A prompt as the text that is encoded: its chat markup written, its control tokens marked."""

import re
from typing import NamedTuple

from mlxscore.errors import MlxscoreError
from mlxscore.requests import Encoding, Message, Prompt
from mlxscore.tokens.chat import Chat
from mlxscore.tokens.tokenizer import Tokenizer

_SEPARATING_SPACE = re.compile(r"\A (?=\S)")


class Written(NamedTuple):
    context: str  # empty where the prompt gives token ids
    continuations: tuple[str, ...]
    chat: Chat | None  # the template that wrote the context


def write(tokenizer: Tokenizer, prompt: Prompt, encoding: Encoding) -> Written:
    _require_text(prompt)
    control, context, messages = tokenizer.control, prompt.context, prompt.messages
    continuations, spans = prompt.continuations, prompt.template_spans
    if encoding.control_tokens == "parse":
        continuations, spans = tuple(map(control.mark, continuations)), ((0, len(context)),)
        messages = tuple(m._replace(template_spans=((0, len(m.content)),)) for m in messages)
    if isinstance(context, str):
        if not encoding.chat:
            return Written(control.mark_spans(context, spans), continuations, None)
        messages = (Message("user", context, spans),)
    if not messages:
        return Written("", continuations, None)

    chat = tokenizer.chat(bos=encoding.bos != "never")
    if encoding.end_of_turn:  # a whole answer, whose leading whitespace is its indentation
        continuations = tuple(text + chat.lead_out for text in continuations)
    elif not begins_answer(prompt):
        # The space in " A" set the letter off from the context, as the assistant's header now does.
        continuations = tuple(_SEPARATING_SPACE.sub("", text) for text in continuations)
    return Written(chat.context(messages), continuations, chat)


def begins_answer(prompt: Prompt) -> bool:
    """Whether the prompt's last message is the start of the assistant's answer."""
    return any(last.role == "assistant" and last.content for last in prompt.messages[-1:])


def _require_text(prompt: Prompt) -> None:
    if not all(prompt.continuations):
        raise MlxscoreError(
            f"A continuation of {prompt.name} is empty, so there is nothing to score. "
            "Give it text or leave it out."
        )
    context = prompt.context
    texts = [context] if isinstance(context, str) else [m.content for m in prompt.messages]
    try:
        "".join([*texts, *prompt.continuations]).encode()
    except UnicodeEncodeError as error:
        raise MlxscoreError(
            f"The text of {prompt.name} holds half of a character, "
            f"{error.object[error.start]!r}, as when an emoji is cut in two. Remove it."
        ) from None
