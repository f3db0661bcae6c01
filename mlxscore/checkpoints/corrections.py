"""Layers that mlx-lm computes otherwise than transformers, corrected in one model instance."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx_lm.models import gemma, gemma3_text, gpt_bigcode, gpt_neox, starcoder2


class Gemma3Model(gemma3_text.Gemma3Model):
    """mlx-lm rounds the embedding's scale to bfloat16, whatever the activations' dtype."""

    def __call__(
        self, inputs: mx.array, cache: Any = None, input_embeddings: mx.array | None = None
    ) -> Any:
        embeddings = self.embed_tokens(inputs) if input_embeddings is None else input_embeddings
        scale = self.args.hidden_size**0.5
        rounded = mx.array(scale, mx.bfloat16).astype(embeddings.dtype)
        return super().__call__(inputs, cache, embeddings * (scale / rounded))


# In these, mlx-lm has the exact GELU for the approximate one, or the reverse.
class GemmaMLP(nn.Module):
    def __call__(self, x: mx.array) -> Any:
        return self.down_proj(nn.gelu_approx(self.gate_proj(x)) * self.up_proj(x))


class StarcoderMLP(nn.Module):
    def __call__(self, x: mx.array) -> Any:
        return self.c_proj(nn.gelu_approx(self.c_fc(x)))


class NeoxMLP(nn.Module):
    def __call__(self, x: mx.array) -> Any:
        return self.dense_4h_to_h(nn.gelu(self.dense_h_to_4h(x)))


CORRECTED = {
    gemma.MLP: GemmaMLP,
    gemma3_text.Gemma3Model: Gemma3Model,
    gpt_bigcode.MLP: StarcoderMLP,
    gpt_neox.MLP: NeoxMLP,
    starcoder2.MLP: StarcoderMLP,
}


def correct(model: nn.Module) -> None:
    for module in model.modules():
        module.__class__ = CORRECTED.get(type(module), type(module))
