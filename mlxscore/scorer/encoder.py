"""Prompts to the requests that one model can take. What it cannot take is refused by name."""

import re
import shlex
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

from mlxscore import tokens
from mlxscore.errors import MlxscoreError
from mlxscore.requests import Encoding, Prompt, Request, TokenIds

_NAMED_FOR_CHAT = re.compile(r"instruct|chat|[-_]it\b", re.IGNORECASE)


class Overlong(NamedTuple):
    prompt: Prompt
    tokens: int
    model: str
    limit: int


class TooLong(MlxscoreError):
    """Prompts past the context. Add up the `found` of several to name them all at once."""

    def __init__(self, found: Sequence[Overlong]) -> None:
        super().__init__(found)
        self.found = found

    def __str__(self) -> str:
        # An item has a prompt for each order and condition, of which the longest speaks for all.
        longest: dict[str, Overlong] = {}
        for each in self.found:
            item = each.prompt.item_id or each.prompt.name
            longest[item] = max(longest.get(item, each), each, key=lambda long: long.tokens)
        limits = {f"{each.model} reads at most {each.limit:,} tokens": None for each in self.found}
        lines = [f"  {each.prompt.name} has {each.tokens:,}" for each in longest.values()]
        mend = "Shorten them, use fewer shots, or leave them out"
        if ids := [each.prompt.item_id for each in longest.values() if each.prompt.item_id]:
            mend += f" with --exclude {shlex.quote(','.join(ids))} (in a design file, `exclude`)"
        return "\n".join([f"{', and '.join(limits)}. These are longer:", *lines, f"{mend}."])


@dataclass(frozen=True)
class Encoder:
    """All of a model but its weights."""

    name: str  # what an error calls it
    tokenizer: tokens.Tokenizer
    context_length: int
    vocabulary_rows: int

    @property
    def expects_chat(self) -> bool:
        """Whether it seems tuned for chat. A template is no proof: some base models have one."""
        named = bool(_NAMED_FOR_CHAT.search(PurePath(self.name).name))
        return bool(self.tokenizer.chat_template) and (named or self.tokenizer.ends_on_turn)

    @property
    def encoding_key(self) -> Hashable:
        """Equal for models whose `encode` gives the same."""
        tokenizer, limits = self.tokenizer, (self.context_length, self.vocabulary_rows)
        return tokenizer.digest, tokenizer.chat_template, tokenizer.opening_ids, limits

    def encode(
        self,
        prompts: Sequence[Prompt],
        encoding: Encoding,
        progress: Callable[[int], None] | None = None,
    ) -> list[Request]:
        """One request per continuation, in order. `progress` gets each number of prompts done."""
        self.check_prompts(prompts, encoding)
        requests = tokens.encode(self.tokenizer, prompts, encoding, progress)
        owners = (prompt for prompt in prompts for _ in prompt.continuations)
        self.check_requests(zip(owners, requests, strict=True))
        return requests

    def check_prompts(self, prompts: Sequence[Prompt], encoding: Encoding) -> None:
        if encoding.chat and not self.tokenizer.chat_template:
            raise MlxscoreError(
                f"{self.name} has no chat template. Score it without chat: `--chat-for NAME` is "
                "for one model alone. A model's folder may hold one as chat_template.jinja."
            )
        for prompt in prompts:
            if prompt.token_ids:
                self.require_ids(prompt.token_ids, prompt.name)
            elif not encoding.control_tokens:
                self._refuse_rendered_chat(prompt)

    def check_requests(self, requests: Iterable[tuple[Prompt, Request]]) -> None:
        """Truncating would score other tokens than were asked for, so long input is refused."""
        found, limit = [], self.context_length
        has_spare_tokens = self.tokenizer.size > self.vocabulary_rows
        for prompt, (context, continuation) in requests:
            if (length := len(context) + len(continuation) - 1) > limit:
                found.append(Overlong(prompt, length, self.name, limit))
            if has_spare_tokens:
                self.require_embedded(context, prompt.name)
                self.require_embedded(continuation, prompt.name)
        if found:
            raise TooLong(found)

    def require_ids(self, ids: Sequence[int], name: str) -> None:
        """Refuse ids that a user gave, if the model has no such tokens."""
        for token in (min(ids), max(ids)):
            if not 0 <= token < self.vocabulary_rows:
                raise MlxscoreError(
                    f"The ids of {self.name} run from 0 to {self.vocabulary_rows - 1:,}, and "
                    f"{name} holds {token}. Leave out padding, and use this model's tokenizer."
                )

    def require_embedded(self, ids: TokenIds, name: str) -> None:
        """MLX does not check indices, and a tokenizer may have tokens that its model lacks."""
        if (token := int(ids.max())) >= self.vocabulary_rows:
            raise MlxscoreError(
                f"{self.name} has no embedding for the token {self.tokenizer.decode([token])!r} "
                f"(id {token}) in {name}. Take it out of the text or the template."
            )

    def _refuse_rendered_chat(self, prompt: Prompt) -> None:
        # An item that a prompt template places is text, however it starts.
        if prompt.template_spans or not isinstance(prompt.context, str):
            return
        if token := self.tokenizer.control.pattern.match(prompt.context):
            raise MlxscoreError(
                f"The control token {token[0]!r} opens {prompt.name}, as in a rendered chat, and "
                "would be spelt out as text. To mean a chat, give the bare text and --chat; in "
                "Python, pass chat=True, the messages, the token ids, or "
                'control_tokens="parse". To quote the token, put a space before it, or pass '
                'control_tokens="quote".'
            )
