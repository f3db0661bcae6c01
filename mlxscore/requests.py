"""What passes between the stages: a prompt is encoded into requests, and each gets a score."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

TokenIds = NDArray[np.int32]
Bos = Literal["tokenizer", "always", "never"]
# The (start, end) stretches of a text that a template wrote. Only there does text such as `<s>`
# count as a control token.
Spans = tuple[tuple[int, int], ...]


class Message(NamedTuple):
    """One turn of a chat."""

    role: str  # "system", "user" or "assistant"
    content: str
    template_spans: Spans = ()


@dataclass(frozen=True, slots=True)
class Prompt:
    """A context and the continuations to score after it."""

    name: str  # what an error calls it, such as "item mmlu-12 (pl, order 2)"
    # Text; or messages, which always go through the chat template; or token ids, used as given.
    context: str | tuple[Message, ...] | tuple[int, ...]
    continuations: tuple[str, ...]
    template_spans: Spans = ()  # of a context that is text
    item_id: str | None = None  # the id that `--exclude` takes to leave it out

    @property
    def messages(self) -> tuple[Message, ...]:
        """The context, if it is messages."""
        return cast(tuple[Message, ...], self.context) if self._holds(Message) else ()

    @property
    def token_ids(self) -> tuple[int, ...]:
        """The context, if it is token ids."""
        return cast(tuple[int, ...], self.context) if self._holds(int) else ()

    def _holds(self, kind: type) -> bool:
        return bool(self.context) and isinstance(self.context[0], kind)


@dataclass(frozen=True)
class Encoding:
    """How prompts become token ids."""

    chat: bool = False  # the context is a user's turn, the continuation the assistant's
    end_of_turn: bool = False  # the continuation runs through the token that ends generation
    bos: Bos = "tokenizer"
    continuation_alone: bool = False  # wrong for most tokenizers; reproduces others' scores
    # Control tokens in users' text are spelt out, unless "parse". Without "quote", a context that
    # opens with one is taken for a rendered chat, which `Model.encode` refuses.
    control_tokens: Literal["parse", "quote"] | None = None


class Request(NamedTuple):
    """Token ids to score. Neither part is empty, and requests may share one context array."""

    context: TokenIds
    continuation: TokenIds


class Candidate(NamedTuple):
    """A token that could have stood in some place."""

    token_id: int
    logprob: float


@dataclass(frozen=True, slots=True)
class Score:
    logprob: float  # natural log, summed over the continuation
    tokens: int
    is_greedy: bool  # every token was the model's most likely one
    # Only where asked for, with an entry for each token of the continuation:
    token_ids: list[int] | None = None
    token_logprobs: list[float] | None = None
    top: list[list[Candidate]] | None = None  # the most likely first
