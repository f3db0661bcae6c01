"""mlx-lm rounds gemma3's embedding scale to bfloat16 even in float32; transformers does not."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx_lm.models.gemma3_text import Gemma3Model


class ExactGemma3Model(Gemma3Model):
    def __call__(
        self, inputs: mx.array, cache: Any = None, input_embeddings: mx.array | None = None
    ) -> Any:
        embeddings = self.embed_tokens(inputs) if input_embeddings is None else input_embeddings
        scale = self.args.hidden_size**0.5
        rounded = mx.array(scale, mx.bfloat16).astype(mx.float32)
        return super().__call__(inputs, cache, embeddings * (scale / rounded))


def use_exact_embedding_scale(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, Gemma3Model):
            module.__class__ = ExactGemma3Model
