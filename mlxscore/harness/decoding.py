"""A task's generation settings, read as `HFLM` and transformers' `generate` read them."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import mlx.core as mx
import numpy as np
from lm_eval.models.utils import (
    handle_stop_sequences,
    normalize_gen_kwargs,
    postprocess_generated_text,
)

from mlxscore.requests import TokenIds
from mlxscore.scorer.generation import Generation
from mlxscore.tokens import Tokenizer

log = logging.getLogger(__name__)

# transformers' defaults. A model's generation_config.json overrides them, and a task both.
DEFAULTS = {"top_k": 50, "top_p": 1.0, "min_p": 0.0, "repetition_penalty": 1.0}
UNDERSTOOD = {*DEFAULTS, "do_sample", "max_gen_toks", "max_length", "temperature", "until"}


class Decoding:
    """One set of `generation_kwargs`."""

    def __init__(
        self,
        task_settings: dict[str, Any],
        model_settings: Mapping[str, Any],
        tokenizer: Tokenizer,
        max_length: int,
    ) -> None:
        given = normalize_gen_kwargs(task_settings)
        for name in given.keys() - UNDERSTOOD:
            if given[name] and (name, given[name]) != ("num_beams", 1):
                log.warning("This back end generates without %s=%r.", name, given[name])
        settings = dict(DEFAULTS)
        for source in (model_settings, given):
            settings |= {name: source[name] for name in DEFAULTS if source.get(name) is not None}

        self._tokenizer, self._max_length = tokenizer, max_length
        self._max_tokens, self._max_total = given["max_gen_toks"], given.get("max_length")
        if self._max_tokens >= max_length:
            log.warning(
                "max_gen_toks=%s leaves no room for a prompt within %s tokens, so less is "
                "generated.",
                self._max_tokens,
                max_length,
            )
        until = handle_stop_sequences(given["until"], tokenizer.roles.get("eos_token"))
        self._until = [stop for stop in until if stop]
        # A stop string spans no more tokens than it has bytes. One more keeps a leading space.
        self._lookback = max((len(stop.encode()) for stop in self._until), default=0) + 1
        temperature = float(given.get("temperature", 0)) if given["do_sample"] else 0
        self._sampler = _sampler(temperature, settings) if temperature else None
        self._processors = _processors(settings["repetition_penalty"], max_length)

    def generation(self, context: TokenIds) -> Generation:
        """A context loses as much of its start as the generated tokens need."""
        room = self._max_length - self._max_tokens
        context = context[-(room if room > 0 else max(1, self._max_length // 2)) :]
        wanted = self._max_total - len(context) if self._max_total else self._max_tokens
        max_tokens = max(1, min(wanted, self._max_length - len(context)))
        return Generation(context, max_tokens, self._has_stopped, self._sampler, self._processors)

    def text(self, ids: list[int], think_end: str | int | None) -> str:
        """What follows the last thought, up to the first stop string."""
        if isinstance(think_end, int) and think_end in ids:
            ids = ids[len(ids) - ids[::-1].index(think_end) :]
        text = self._tokenizer.backend.decode(ids, skip_special_tokens=True)
        if isinstance(think_end, int):
            text, think_end = text.lstrip(), None
        return str(postprocess_generated_text(text, self._until, think_end))

    def _has_stopped(self, ids: list[int]) -> bool:
        tail = self._tokenizer.decode(ids[-self._lookback :])
        return any(stop in tail for stop in self._until)


def _processors(penalty: float, max_length: int) -> list[Callable[[mx.array, mx.array], mx.array]]:
    from mlx_lm.sample_utils import make_repetition_penalty

    return [] if penalty == 1 else [make_repetition_penalty(penalty, context_size=max_length)]


def _sampler(temperature: float, settings: Mapping[str, float]) -> Callable[[mx.array], mx.array]:
    """mlx-lm's filters in transformers' order. mlx-lm's own sampler applies temperature last."""
    from mlx_lm.sample_utils import apply_min_p, apply_top_k, apply_top_p

    def sample(logprobs: mx.array) -> mx.array:
        logits = (logprobs - logprobs.max(-1, keepdims=True)).astype(mx.float32) / temperature
        if 0 < settings["top_k"] < logits.shape[-1]:
            logits = apply_top_k(logits, int(settings["top_k"]))
        if 0 < settings["top_p"] < 1:
            logits = apply_top_p(logits, settings["top_p"])
        if settings["min_p"]:
            logits = apply_min_p(logits, settings["min_p"])
        # The harness seeds numpy, and not MLX.
        return mx.random.categorical(logits, key=mx.random.key(int(np.random.randint(2**31))))

    return sample
