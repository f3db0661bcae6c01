"""A tokenizer exactly as its files describe it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path

import tokenizers

from mlxscore.errors import MlxscoreError
from mlxscore.storage import json_digest, write_atomically, write_json
from mlxscore.tokens.chat import Chat
from mlxscore.tokens.control import ControlTokens
from mlxscore.tokens.spelling import BYTE_SYMBOLS, byte_level_bytes, sentencepiece_bytes
from mlxscore.tokens.words import takes_words_singly


@dataclass(frozen=True, eq=False)
class Tokenizer:
    folder: Path
    backend: tokenizers.Tokenizer
    roles: Mapping[str, str]  # such as {"bos_token": "<s>"}
    chat_template: str | None = None
    model_eos_ids: tuple[int, ...] = ()  # where the model's configs stop generation
    notes: tuple[str, ...] = ()
    needs_bos: bool = False  # the model fails without one, whatever the tokenizer's files say
    template_from_processor: bool = False  # the chat template is that of chat_template.json

    @cached_property
    def size(self) -> int:
        """The number of embedding rows that it needs."""
        return int(max(self.backend.get_vocab().values())) + 1

    def role_id(self, role: str) -> int | None:
        return self.backend.token_to_id(self.roles[role]) if role in self.roles else None

    @property
    def bos_id(self) -> int | None:
        return self.role_id("bos_token")

    @property
    def eos_id(self) -> int | None:
        return self.role_id("eos_token")

    @cached_property
    def own_opening_ids(self) -> tuple[int, ...]:
        """What tokenizer.json puts before every text."""
        probe = self.backend.encode("a")
        return tuple(probe.ids[: len(list(takewhile(bool, probe.special_tokens_mask)))])

    @cached_property
    def opening_ids(self) -> tuple[int, ...]:
        """What a plain text starts with by default."""
        if self.needs_bos and self.bos_id is not None:
            return self.own_opening_ids or (self.bos_id,)
        return self.own_opening_ids

    @cached_property
    def eos_ids(self) -> frozenset[int]:
        """The tokens at which the tokenizer and the model's configs end a text."""
        # A config may keep the ids of a vocabulary since replaced, which now mean words.
        ends = {self.eos_id, *set(self.model_eos_ids).intersection(self.control.ids.values())}
        return frozenset(end for end in ends if end is not None)

    @cached_property
    def ends_on_turn(self) -> bool:
        """Whether the chat template writes an EOS. Base models that ship a template stop at
        another token than its end of turn."""
        ends = ["eos_token", *map(self.backend.id_to_token, self.eos_ids)]
        return any(end in (self.chat_template or "") for end in ends if end)

    @cached_property
    def stop_ids(self) -> frozenset[int]:
        """The tokens that end generation: EOS, and the end of a chat turn."""
        end = self.chat().end_id if self.chat_template else None
        return self.eos_ids if end is None else self.eos_ids | {end}

    @cached_property
    def digest(self) -> str:
        """A hash of the tokenizer, whichever way its files were written. Stored runs resume on
        it, so it must never cover more than it does: they also hash the ids themselves."""
        template = None if self.template_from_processor else self.chat_template
        return json_digest([self.backend.to_str(), self.bos_id, self.eos_id, template])

    @cached_property
    def control(self) -> ControlTokens:
        return ControlTokens(self.backend, set(self.roles.values()))

    @cached_property
    def takes_words_singly(self) -> bool:
        return takes_words_singly(self.backend)

    @cached_property
    def text_tokens(self) -> dict[str, int]:
        """The vocabulary without its control tokens, in the order of the ids."""
        vocabulary = sorted(self.backend.get_vocab().items(), key=lambda entry: entry[1])
        return {token: i for token, i in vocabulary if token not in self.control.ids}

    @cached_property
    def is_byte_level(self) -> bool:
        decoder = self.backend.decoder
        return decoder is not None and decoder.decode(["a", BYTE_SYMBOLS[ord("\n")]]) == "a\n"

    def spelling(self, token_id: int) -> bytes:
        """The bytes of text that a token stands for."""
        token = self.backend.id_to_token(token_id) or ""
        if not self.is_byte_level:
            return sentencepiece_bytes(token)
        is_added = self.backend.model.id_to_token(token_id) is None
        return token.encode() if is_added else byte_level_bytes(token)

    def require_template(self) -> str:
        if not self.chat_template:
            raise MlxscoreError(
                f"The tokenizer in {self.folder} has no chat template. Score it without chat, "
                "or save a template there as chat_template.jinja."
            )
        return self.chat_template

    def chat(self, *, bos: bool = True) -> Chat:
        if bos not in self._chats:
            roles = self.roles if bos else {**self.roles, "bos_token": ""}
            self._chats[bos] = Chat(self.require_template(), roles, self.control)
        return self._chats[bos]

    @cached_property
    def _chats(self) -> dict[bool, Chat]:
        return {}

    def decode(self, ids: Iterable[int]) -> str:
        return str(self.backend.decode([int(i) for i in ids], skip_special_tokens=False))

    def save(self, folder: Path) -> None:
        """Write files from which transformers and mlx-lm get the same ids as we do."""
        write_atomically(folder / "tokenizer.json", self.backend.to_str().encode())
        settings = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            # Beside a qwen2 config, AutoTokenizer swaps in Qwen's class whatever is named here.
            # This makes that class read tokenizer.json whole; no code is named, so none can run.
            "trust_remote_code": True,
            "clean_up_tokenization_spaces": False,
            # Spelt out even when absent, or that class adds tokens of its own.
            **dict.fromkeys(("bos_token", "eos_token", "unk_token", "pad_token")),
            **self.roles,
            "chat_template": self.chat_template,
        }
        write_json(folder / "tokenizer_config.json", settings)
