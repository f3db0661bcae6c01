"""Corrected bodies for Gemma 3 and Gemma 3n."""

from typing import Any

import mlx.core as mx
from mlx_lm.models import base, gemma3_text, gemma3n


class Gemma3Model(gemma3_text.Gemma3Model):
    """Written out whole, so that it stays right when mlx-lm mends its own."""

    def __call__(
        self, inputs: mx.array, cache: Any = None, input_embeddings: mx.array | None = None
    ) -> Any:
        h = self.embed_tokens(inputs) if input_embeddings is None else input_embeddings
        h = h * self.args.hidden_size**0.5
        masks = {}
        for layer, own in zip(self.layers, cache or [None] * len(self.layers), strict=True):
            window = self.window_size if layer.self_attn.is_sliding else None
            if window not in masks:
                masks[window] = base.create_attention_mask(h, own, window)
            h = layer(h, masks[window], own)
        return self.norm(h)


class Gemma3nModel(gemma3n.LanguageModel):
    def __call__(
        self, inputs: mx.array, cache: Any = None, input_embeddings: mx.array | None = None
    ) -> Any:
        cache = cache or self.make_cache()
        h = input_embeddings
        if h is None:
            h = self.embed_tokens(inputs) * self.hidden_size**0.5
        per_layer = self.project_per_layer_inputs(h, self.get_per_layer_inputs(inputs))
        masks = {  # before any layer moves the caches' offset
            True: base.create_attention_mask(h, cache[self.first_sliding_idx], self.sliding_window),
            False: base.create_attention_mask(h, cache[self.first_full_idx]),
        }
        offset = cache[0].offset
        h = _at_equal_magnitude(h, [project(h) for project in self.altup_projections])
        for index, layer in enumerate(self.layers):
            own = cache[self.layer_idx_to_cache_idx[index]]
            h = layer(h, masks[layer.self_attn.is_sliding], own, per_layer[:, :, index], offset)
        others = [project(h[i]) for i, project in enumerate(self.altup_unembed_projections, 1)]
        logits = self.embed_tokens.as_linear(self.norm(_at_equal_magnitude(h[0], others).mean(0)))
        cap = self.final_logit_softcapping
        return gemma3n.logit_softcap(cap, logits) if cap else logits


def _at_equal_magnitude(first: mx.array, others: list[mx.array]) -> mx.array:
    """[streams, rows, length, width]"""

    def power(x: mx.array) -> mx.array:
        return x.square().mean(-1, keepdims=True)

    scaled = [x * (power(first) / mx.maximum(power(x), 1e-5)).sqrt() for x in others]
    return mx.stack([first, *scaled])
