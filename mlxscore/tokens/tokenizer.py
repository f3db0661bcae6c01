"""A tokenizer exactly as its files describe it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path

import tokenizers

from mlxscore.errors import MlxscoreError
from mlxscore.storage import json_digest, write_atomically, write_json
from mlxscore.tokens.chat import Chat, read_chat
from mlxscore.tokens.control import ControlTokens
from mlxscore.tokens.spelling import BYTE_SYMBOLS, byte_level_bytes, sentencepiece_bytes


@dataclass(frozen=True, eq=False)
class Tokenizer:
    folder: Path
    backend: tokenizers.Tokenizer
    roles: Mapping[str, str]  # such as {"bos_token": "<s>"}
    chat_template: str | None = None
    model_eos_ids: tuple[int, ...] = ()  # where the model's configs stop generation
    notes: tuple[str, ...] = ()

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
    def opening_ids(self) -> tuple[int, ...]:
        """What it puts before every text: its own BOS policy."""
        probe = self.backend.encode("a")
        return tuple(probe.ids[: len(list(takewhile(bool, probe.special_tokens_mask)))])

    @cached_property
    def stop_ids(self) -> frozenset[int]:
        """The tokens that end generation: EOS, and the end of a chat turn."""
        # A config may keep the ids of a vocabulary since replaced, which now mean words.
        stops = {self.eos_id, *set(self.model_eos_ids).intersection(self.control.ids.values())}
        if self.chat_template:
            stops.add(self.chat().end_id)
        return frozenset(stop for stop in stops if stop is not None)

    @cached_property
    def digest(self) -> str:
        """A hash of all that decides the ids, whichever way the files were written."""
        return json_digest([self.backend.to_str(), self.bos_id, self.eos_id, self.chat_template])

    @cached_property
    def control(self) -> ControlTokens:
        return ControlTokens(self.backend, set(self.roles.values()))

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

    def chat(self, *, bos: bool = True) -> Chat:
        if not self.chat_template:
            raise MlxscoreError(
                f"The tokenizer in {self.folder} has no chat template. Score it without chat, "
                "or save a template there as chat_template.jinja."
            )
        roles = self.roles if bos else {**self.roles, "bos_token": ""}
        return read_chat(self.chat_template, roles, self.control)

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
