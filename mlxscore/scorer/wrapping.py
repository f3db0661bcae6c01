"""Scoring a model that is in memory, and perhaps in training, without touching it."""

from collections.abc import Hashable
from typing import get_args

import mlx.core as mx
import mlx.nn as nn

from mlxscore import tokens
from mlxscore.checkpoints.loading import cast_sparingly
from mlxscore.engine import Engine
from mlxscore.engine.layers import working_copy
from mlxscore.errors import MlxscoreError
from mlxscore.plans import Dtype, loaded_dtype
from mlxscore.requests import Bos
from mlxscore.scorer.encoder import Encoder
from mlxscore.scorer.scorer import Scorer, require_choice

LENGTH_SETTINGS = ("max_position_embeddings", "max_seq_len", "n_positions")


def wrap(
    model: nn.Module, tokenizer: object, *, dtype: Dtype = "float32", bos: Bos = "tokenizer"
) -> Scorer:
    """A scorer of what `mlx_lm.load` returned. Each call uses the model's weights of that moment.

    The model is left as it is. Dropout is off while scoring. `dtype` and `bos` are as in `load`.
    """
    require_choice("bos", bos, get_args(Bos))
    require_choice("dtype", dtype, get_args(Dtype))
    if not isinstance(model, nn.Module):
        raise MlxscoreError(
            f"The model is a {type(model).__name__}, and not an MLX module. Pass the model and "
            "the tokenizer that `mlx_lm.load` returned, or give a name to `mlxscore.load`."
        )
    settings = getattr(model.get("language_model", model), "args", None)
    lengths = (getattr(settings, name, None) for name in LENGTH_SETTINGS)
    encoder = Encoder(
        name="the wrapped model",
        tokenizer=tokens.adopt_tokenizer(tokenizer, str(getattr(settings, "model_type", ""))),
        context_length=min(filter(None, lengths), default=2**31 - 1),
        vocabulary_rows=_vocabulary_rows(_snapshot(model, dtype)),
    )
    return Scorer(encoder, _Engines(model, dtype), bos, dtype)


class _Engines:
    """Makes an engine on the model's current weights. It probes anew only if the layers changed."""

    def __init__(self, model: nn.Module, dtype: Dtype) -> None:
        self._model, self._dtype = model, dtype
        self._probed: dict[Hashable, Engine] = {}

    def __call__(self) -> Engine:
        # mlx-lm's gradient checkpointing changes a layer by replacing its class's `__call__`.
        layers = tuple((path, type(each).__call__) for path, each in self._model.named_modules())
        if layers not in self._probed:
            self._probed = {layers: Engine(self._model)}  # holds no weights that training replaces
        snapshot = _snapshot(self._model, self._dtype)
        mx.eval(snapshot.parameters())
        return self._probed[layers].on(snapshot)


def _snapshot(model: nn.Module, dtype: Dtype) -> nn.Module:
    return cast_sparingly(working_copy(model), loaded_dtype(dtype))


def _vocabulary_rows(model: nn.Module) -> int:
    """From the shape of its logits, which MLX knows without computing them."""
    try:
        _, _, rows = model(mx.array([[0]])).shape
    except Exception as error:  # any module at all may have been passed
        raise MlxscoreError(
            f"The model, a {type(model).__name__}, does not turn token ids into logits "
            f"({error!r:.200}). Pass the whole language model."
        ) from error
    return int(rows)
