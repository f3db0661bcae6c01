"""A model with its tokenizer, checked and ready to load."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mlxscore import checkpoints
from mlxscore.engine import NonFiniteScore
from mlxscore.engine.tree import Indices
from mlxscore.errors import MlxscoreError
from mlxscore.plans import ModelSpec
from mlxscore.requests import Prompt
from mlxscore.scorer.encoder import Encoder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model(Encoder):
    checkpoint: checkpoints.Checkpoint


def open_model(spec: ModelSpec, root: Path = Path()) -> Model:
    reference = None
    if spec.tokenizer:
        reference = checkpoints.resolve_tokenizer(spec.tokenizer, spec.tokenizer_revision, root)
    checkpoint = checkpoints.resolve(spec.path, spec.revision, root)
    tokenizer = checkpoints.open_tokenizer(checkpoint, reference)
    for note in tokenizer.notes:
        log.warning("%s", note)
    limits = checkpoint.context_length, checkpoint.vocabulary_rows
    return Model(checkpoint.source, tokenizer, *limits, checkpoint)


def prompt_of(prompts: Sequence[Prompt], request: int) -> Prompt:
    """A prompt whose continuation came as ids holds none, and has one request."""
    return [prompt for prompt in prompts for _ in prompt.continuations or [None]][request]


@contextmanager
def naming_overflow(prompts: Sequence[Prompt], indices: Sequence[int] | Indices) -> Iterator[None]:
    """`indices` gives the place among the prompts' requests of each that the engine got."""
    try:
        yield
    except NonFiniteScore as error:
        raise MlxscoreError(
            f"The model gave no finite score for {prompt_of(prompts, indices[error.index]).name}. "
            "float16 overflows on some models: use float32. If this was float32, the weights "
            "are damaged."
        ) from None
