"""A model with its tokenizer, checked and ready to load, and the requests that it can take."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mlxscore import checkpoints, tokens
from mlxscore.engine import NonFiniteScore
from mlxscore.errors import MlxscoreError
from mlxscore.plans import ModelSpec
from mlxscore.requests import Encoding, Prompt, Request

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    checkpoint: checkpoints.Checkpoint
    tokenizer: tokens.Tokenizer

    def encode(self, prompts: Sequence[Prompt], encoding: Encoding) -> list[Request]:
        """Truncating would score other tokens than were asked for, so long input is refused."""
        requests = tokens.encode(self.tokenizer, prompts, encoding)
        limit = self.checkpoint.context_length
        for index, (context, continuation) in enumerate(requests):
            if (length := len(context) + len(continuation) - 1) > limit:
                raise MlxscoreError(
                    f"{self.checkpoint.source} reads at most {limit:,} tokens, and "
                    f"{prompt_of(prompts, index).name} has {length:,}. Shorten it, use fewer "
                    "shots, or leave it out."
                )
        return requests


def open_model(spec: ModelSpec, root: Path = Path()) -> Model:
    reference = None
    if spec.tokenizer:
        reference = checkpoints.resolve_tokenizer(spec.tokenizer, spec.tokenizer_revision, root)
    checkpoint = checkpoints.resolve(spec.path, spec.revision, root)
    tokenizer = checkpoints.open_tokenizer(checkpoint, reference)
    for note in tokenizer.notes:
        log.warning("%s", note)
    return Model(checkpoint, tokenizer)


def prompt_of(prompts: Sequence[Prompt], request: int) -> Prompt:
    return [prompt for prompt in prompts for _ in prompt.continuations][request]


@contextmanager
def naming_overflow(prompts: Sequence[Prompt], indices: Sequence[int]) -> Iterator[None]:
    """`indices` gives the place among the prompts' requests of each that the engine got."""
    try:
        yield
    except NonFiniteScore as error:
        raise MlxscoreError(
            f"The model gave no finite score for {prompt_of(prompts, indices[error.index]).name}. "
            "float16 overflows on some models: use float32. If this was float32, the weights "
            "are damaged."
        ) from None
