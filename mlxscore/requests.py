"""What passes between the stages: a prompt is encoded into requests, and each gets a score."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

TokenIds = NDArray[np.int32]


@dataclass(frozen=True, slots=True)
class Prompt:
    """A context and the continuations to score after it."""

    name: str  # what an error calls it, such as "item mmlu-12 (pl, order 2)"
    context: str
    continuations: tuple[str, ...]
    # The (start, end) stretches of the context that a template wrote. Only there does text such
    # as `<s>` count as a control token.
    template_spans: tuple[tuple[int, int], ...] = ()
    item_id: str | None = None  # the id that `--exclude` takes to leave it out


@dataclass(frozen=True)
class Encoding:
    """How prompts become token ids."""

    chat: bool = False  # the context is a user's turn, the continuation the assistant's
    end_of_turn: bool = False  # the continuation runs through the token that ends generation
    bos: Literal["tokenizer", "always", "never"] = "tokenizer"
    continuation_alone: bool = False  # wrong for most tokenizers; reproduces others' scores


class Request(NamedTuple):
    """Token ids to score. Neither part is empty, and requests may share one context array."""

    context: TokenIds
    continuation: TokenIds


@dataclass(frozen=True, slots=True)
class Score:
    logprob: float  # natural log, summed over the continuation
    tokens: int
    is_greedy: bool  # every token was the model's most likely one
