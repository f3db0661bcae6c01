"""Scoring pairs of text, with no design and no run folder."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from mlxscore import checkpoints
from mlxscore.engine import Engine
from mlxscore.errors import MlxscoreError
from mlxscore.plans import Dtype, ModelSpec
from mlxscore.requests import Encoding, Prompt, Score
from mlxscore.scorer.model import Model, naming_overflow, open_model


@dataclass(frozen=True)
class Scorer:
    model: Model
    engine: Engine

    def loglikelihood(self, pairs: Iterable[tuple[str, str]], *, chat: bool = False) -> list[Score]:
        """A score for each `(context, continuation)`. Pairs in one call share common beginnings.

        With `chat`, the context is a user's turn and the continuation opens the assistant's.
        """
        prompts, first = [], 0
        for context, group in groupby(map(_checked, pairs), key=lambda pair: pair[0]):
            continuations = tuple(continuation for _, continuation in group)
            prompts.append(Prompt(f"the prompt of pair {first}", context, continuations))
            first += len(continuations)
        requests = self.model.encode(prompts, Encoding(chat=chat))
        with naming_overflow(prompts, range(len(requests))):
            return self.engine.score(requests)


def _checked(pair: object) -> tuple[str, str]:
    match pair:  # no str matches a sequence pattern, though "ab" would unpack as a pair
        case (str(context), str(continuation)):
            return context, continuation
    raise MlxscoreError(
        f"{pair!r:.60} is not a pair of strings. Pass a list: [(context, continuation), ...]."
    )


def load(
    model: str | Path,
    *,
    dtype: Dtype = "float32",
    adapter: str | Path | None = None,
    revision: str | None = None,
    tokenizer: str | Path | None = None,
) -> Scorer:
    """Load a Hub id, a Hugging Face folder or an MLX folder, under a LoRA adapter if given.

    `tokenizer` names a reference that the model's own is checked against.
    """
    reference = str(tokenizer) if tokenizer else None
    opened = open_model(ModelSpec(path=str(model), revision=revision, tokenizer=reference))
    lora = checkpoints.read_adapter(str(adapter), opened.checkpoint) if adapter else None
    network = checkpoints.load_model(opened.checkpoint, dtype)
    return Scorer(opened, Engine(checkpoints.with_adapter(network, lora) if lora else network))
