"""Control tokens count only where a template wrote them.

There they get `MARK` in front, so that prompts stay plain strings to cut, join and render.
"""

import json
import re
import uuid
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

import numpy as np
import tokenizers

from mlxscore.requests import TokenIds
from mlxscore.tokens.spelling import BYTE_TOKEN

MARK = uuid.uuid4().hex  # no user's text holds it, and it never reaches a token id
_HIDDEN = f"x{uuid.uuid4().hex}"
_HIDDEN_TOKEN = re.compile(f"{_HIDDEN}([0-9a-f]+){_HIDDEN}")

_BRACKETED = re.compile(r"<.*\w.*>|\[.*\w.*\]")
# Gemma's vocabulary adds these, and the model met them as ordinary text.
_HTML_TAG = re.compile(
    r"</?(a|b|blockquote|body|caption|code|div|em|footer|h[1-6]|html|i|iframe|img|li|s|span"
    r"|strong|sub|sup|table|tbody|td|tfoot|th|thead|tr|u|ul)>"
)


def is_control(text: str, *, special: bool, in_model: bool) -> bool:
    """Added tokens are control tokens, but for those that are text: whitespace, words, HTML."""
    if text.isspace() or BYTE_TOKEN.fullmatch(text):
        return False
    if special:  # though a script may have made "!" its padding
        return not in_model or bool(_BRACKETED.search(text))
    return bool(_BRACKETED.fullmatch(text) and not _HTML_TAG.fullmatch(text))


def _any_of(tokens: Iterable[str]) -> str:
    """A pattern for the longest that fits. Gemma has thousands, so they are grouped by start."""
    groups: dict[str, list[str]] = {}
    for token in sorted(tokens, key=len, reverse=True):
        groups.setdefault(token[:3], []).append(re.escape(token[3:]))
    branches = [f"{re.escape(start)}(?:{'|'.join(rests)})" for start, rests in groups.items()]
    return "|".join(branches) or "(?!)"


class ControlTokens:
    """A tokenizer's control tokens, and encoding that honours the marked ones alone."""

    def __init__(self, backend: tokenizers.Tokenizer, named: Collection[str]) -> None:
        self._backend = backend
        self.ids: dict[str, int] = {
            token.content: token_id
            for token_id, token in backend.get_added_tokens_decoder().items()
            if is_control(
                token.content,
                special=token.special or token.content in named,
                in_model=backend.model.id_to_token(token_id) is not None,
            )
        }
        self.pattern = re.compile(_any_of(self.ids))
        self._id_set = frozenset(self.ids.values())

    def mark(self, template_text: str) -> str:
        return self.pattern.sub(rf"{MARK}\g<0>", template_text)

    def mark_spans(self, text: str, spans: Iterable[tuple[int, int]]) -> str:
        if not self.pattern.search(text):
            return text
        for start, end in sorted(spans, reverse=True):
            text = text[:start] + self.mark(text[start:end]) + text[end:]
        return text

    def hide(self, text: str) -> str:
        """Marked text for a chat template, to which only its marked tokens look like tokens."""

        def hidden(token: re.Match[str]) -> str:
            if text.endswith(MARK, 0, token.start()):
                return token[0]
            return f"{_HIDDEN}{token[0].encode().hex()}{_HIDDEN}"

        return self.pattern.sub(hidden, text).replace(MARK, "")

    def reveal(self, text: str) -> str:
        return _HIDDEN_TOKEN.sub(lambda token: bytes.fromhex(token[1]).decode(), text)

    def encode(self, texts: Sequence[str]) -> list[TokenIds]:
        """The ids of marked texts, without BOS. Clean text meets only the tokenizer as saved."""
        unmarked = [text.replace(MARK, "") for text in texts]
        encodings = self._backend.encode_batch_fast(unmarked, add_special_tokens=False)
        encoded = []
        for text, encoding in zip(texts, encodings, strict=True):
            ids = encoding.ids
            if sum(map(self._id_set.__contains__, ids)) > text.count(MARK):
                ids = self._strict.encode(text, add_special_tokens=False).ids
            encoded.append(np.array(ids, np.int32))
        return encoded

    @cached_property
    def _strict(self) -> tokenizers.Tokenizer:
        """The same tokenizer, but that it knows each control token by its marked name only."""
        saved = json.loads(self._backend.to_str())
        model = saved["model"]

        def renamed(token: str) -> str:
            return MARK + token if token in self.ids else token

        for added in saved["added_tokens"]:
            if added["content"] in self.ids:
                added.update(content=renamed(added["content"]), normalized=False)
        # The model itself could still spell a control token, by a merge or by looking it up.
        if model["type"] == "Unigram":
            model["vocab"] = [(renamed(token), score) for token, score in model["vocab"]]
        else:
            model["vocab"] = {renamed(token): i for token, i in model["vocab"].items()}
            model["unk_token"] = renamed(model["unk_token"])
        if model["type"] == "BPE":
            model["merges"] = [
                pair
                for pair in model["merges"]
                if self.ids.keys().isdisjoint((*pair, "".join(pair)))
            ]
        return tokenizers.Tokenizer.from_str(json.dumps(saved))
