"""Scoring pairs of text, with no design and no run folder."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from mlxscore import checkpoints
from mlxscore.engine import Engine, Scored
from mlxscore.errors import MlxscoreError
from mlxscore.plans import Dtype, ModelSpec, loaded_dtype
from mlxscore.requests import Bos, Candidate, Encoding, Prompt, Request, Score
from mlxscore.scorer.encoder import Encoder
from mlxscore.scorer.model import naming_overflow, open_model
from mlxscore.scorer.pairs import Pair, encode_pairs
from mlxscore.scorer.precision import finite_scores, runs_fast, tell_precision

if TYPE_CHECKING:
    import polars as pl


class Scorer:
    """A model that is ready to score. `load` and `wrap` make one."""

    def __init__(
        self,
        model: Encoder,
        engine: Engine | Callable[[], Engine],
        bos: Bos = "tokenizer",
        dtype: Dtype = "float32",
    ) -> None:
        self.model, self._engine, self.bos, self.dtype = model, engine, bos, dtype
        tell_precision(dtype)

    @property
    def engine(self) -> Engine:
        """For a wrapped model, each access gives an engine on the weights of that moment."""
        return self._engine if isinstance(self._engine, Engine) else self._engine()

    def loglikelihood(
        self,
        pairs: Iterable[Pair],
        *,
        chat: bool = False,
        per_token: bool = False,
        top: int = 0,
        control_tokens: Literal["parse", "quote"] | None = None,
    ) -> list[Score]:
        """A score for each `(context, continuation)`. Pairs in one call share common beginnings.

        A context is text, a list of chat messages, or token ids; a continuation is text or ids.
        With `chat`, a text is a user's turn and the continuation opens the assistant's.
        `per_token` adds each token's id and score, and `top` the likeliest tokens in its place.
        `control_tokens` says whether text such as `<s>` is that token, or is spelt out.
        """
        require_choice("control_tokens", control_tokens, ("parse", "quote", None))
        if type(top) is not int or not 0 <= top <= self.model.vocabulary_rows:
            raise MlxscoreError(
                f"`top` is {top!r:.60}. Give a whole number from 0 to "
                f"{self.model.vocabulary_rows:,}."
            )
        encoding = Encoding(chat=chat, bos=self.bos, control_tokens=control_tokens)
        prompts, requests = encode_pairs(self.model, pairs, encoding)
        scores: dict[int, Score] = {}
        fast, per_token = runs_fast(self.dtype), per_token or top > 0
        with naming_overflow(prompts, range(len(requests))):
            for done in finite_scores(self.engine, requests, fast, per_token, top):
                for place, index in enumerate(done.indices.tolist()):
                    scores[index] = _score(requests[index], done, place)
        return [scores[index] for index in range(len(requests))]

    def choose(self, items: object, **options: Any) -> "pl.DataFrame":
        """A row for each item and option: `id`, `option`, `text`, `probability` and `stable`.

        Items need a `question` and `choices`, and no answer. The probability is averaged over the
        orders. The options are `prompt`, `labels`, `orders`, `continuation`, `chat`, `system` and
        `columns`.
        """
        from mlxscore.scorer.choosing import choose  # needs polars, which plain scoring does not

        return choose(self, items, **options)

    def score_prompts(self, prompts: Sequence[Prompt], chat: bool) -> list[Score]:
        """In float32 under `mixed` too, since nothing here would find the close calls."""
        requests = self.model.encode(prompts, Encoding(chat=chat, bos=self.bos))
        with naming_overflow(prompts, range(len(requests))):
            return self.engine.score(requests)


def _score(request: Request, done: Scored, place: int) -> Score:
    total = float(done.logprobs[place]), len(request.continuation), bool(done.is_greedy[place])
    if not done.per_token:
        return Score(*total)
    scores = done.per_token[place]
    places = zip(scores.top_ids.tolist(), scores.top_logprobs.tolist(), strict=True)
    return Score(
        *total,
        token_ids=request.continuation.tolist(),
        token_logprobs=scores.logprobs.tolist(),
        top=[list(map(Candidate, *place)) for place in places] if scores.top_ids.size else None,
    )


def require_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise MlxscoreError(
            f"`{name}` is {value!r:.60}. Choose from {', '.join(map(repr, choices))}."
        )


def load(
    model: str | Path,
    *,
    dtype: Dtype = "float32",
    adapter: str | Path | None = None,
    revision: str | None = None,
    tokenizer: str | Path | None = None,
    bos: Bos = "tokenizer",
) -> Scorer:
    """Load a Hub id, a Hugging Face folder or an MLX folder, under a LoRA adapter if given.

    `tokenizer` names a reference that the model's own is checked against. `bos` puts a BOS token
    before "always" every context, or "never", or as the "tokenizer" and the model have it.
    """
    require_choice("bos", bos, get_args(Bos))
    require_choice("dtype", dtype, get_args(Dtype))
    for name, given in {"model": model, "adapter": adapter, "tokenizer": tokenizer}.items():
        if not isinstance(given, str | os.PathLike) and (given is not None or name == "model"):
            raise MlxscoreError(
                f"`{name}` must be a Hub id or a path, and is a {type(given).__name__}. "
                "For a model in memory, use `mlxscore.wrap(model, tokenizer)`."
            )
    if not isinstance(revision, str | None):
        raise MlxscoreError(f"`revision` is {revision!r:.60}. Give a branch or a commit as text.")
    reference = str(tokenizer) if tokenizer else None
    opened = open_model(ModelSpec(path=str(model), revision=revision, tokenizer=reference))
    lora = checkpoints.read_adapter(str(adapter), opened.checkpoint) if adapter else None
    network = checkpoints.load_model(opened.checkpoint, loaded_dtype(dtype))
    engine = Engine(checkpoints.with_adapter(network, lora) if lora else network)
    return Scorer(opened, engine, bos, dtype)
