"""The model class that lm-eval calls."""

import logging
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from lm_eval.api.model import TemplateLM
from lm_eval.api.registry import register_model
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window

from mlxscore import checkpoints, tokens
from mlxscore.engine import NonFiniteScore, Sweep, distinct_tokens
from mlxscore.errors import MlxscoreError
from mlxscore.harness.arguments import read_dtype, refuse_others
from mlxscore.harness.decoding import Decoding
from mlxscore.report.progress import progress_bar
from mlxscore.requests import Request, TokenIds
from mlxscore.scorer.generation import generate
from mlxscore.scorer.model import Model
from mlxscore.scorer.precision import finite_scores, runs_fast
from mlxscore.scorer.scorer import Scorer, load
from mlxscore.storage import read_json
from mlxscore.tokens.thoughts import closing_marker

log = logging.getLogger(__name__)

Pair = tuple[list[int], list[int]]


@register_model("mlxscore")
class MlxscoreLM(TemplateLM):
    """Follows `HFLM`: control tokens in text are parsed, and long contexts lose their start."""

    def __init__(
        self,
        pretrained: str | Path | Scorer,
        dtype: object = "float32",
        adapter: str | None = None,
        revision: str | None = None,
        max_length: int | None = None,
        add_bos_token: bool | None = None,
        *,
        peft: str | None = None,
        tokenizer: str | None = None,
        prefix_token_id: int | None = None,
        enable_thinking: bool | None = None,
        think_end_token: str | int | None = None,
        chat_template_args: dict[str, Any] | None = None,
        **others: object,
    ) -> None:
        """The arguments are `HFLM`'s. `adapter` is another name for `peft`."""
        super().__init__()
        refuse_others(others)
        if adapter and peft:
            raise MlxscoreError("`adapter` and `peft` are one setting. Give only one of them.")
        if not isinstance(pretrained, Scorer):
            lora = adapter or peft
            pretrained = load(pretrained, dtype=read_dtype(dtype), adapter=lora, revision=revision)
        elif adapter or peft:
            raise MlxscoreError("A scorer is run as it is. Give its adapter to `mlxscore.load`.")
        self._scorer, self._model = pretrained, pretrained.model
        if tokenizer:
            own = self._model.tokenizer
            other = tokens.load_tokenizer(checkpoints.resolve_tokenizer(tokenizer))
            other = replace(other, model_eos_ids=own.model_eos_ids, needs_bos=own.needs_bos)
            self._model = replace(self._model, tokenizer=other)
        self._tokens = self._model.tokenizer
        limit = self._model.context_length
        self.max_length = min(max_length or limit, limit)
        if add_bos_token is None and self._scorer.bos != "tokenizer":
            add_bos_token = self._scorer.bos == "always"
        self._add_bos, self._prefix_id = add_bos_token, prefix_token_id

        self._template_args = dict(chat_template_args or {})
        if enable_thinking is not None:
            self._template_args["enable_thinking"] = enable_thinking
        if isinstance(think_end_token, str) and think_end_token.isdigit():
            think_end_token = int(think_end_token)
        self._think_end = think_end_token or ("</think>" if enable_thinking else None)
        self._warn_once = cache(log.warning)

    @property
    def eot_token_id(self) -> int | None:
        return self._tokens.eos_id

    @property
    def prefix_token_id(self) -> int | None:
        choices = (self._prefix_id, self._tokens.bos_id, self._tokens.eos_id)
        return next((token for token in choices if token is not None), None)

    @property
    def tokenizer_name(self) -> str:
        """Part of the key under which the harness caches rendered prompts."""
        return f"{self._model.name.replace('/', '__')}-{self._tokens.digest[:8]}"

    def get_model_info(self) -> dict[str, Any]:
        """What the harness adds to its results."""
        if not isinstance(self._model, Model):
            return {}
        return {"model_sha": self._model.checkpoint.revision or ""}

    def tok_encode(self, string: str, add_special_tokens: bool | None = None) -> list[int]:
        return self._encode(string, add_special_tokens, self._tokens.needs_bos)

    def _encode(self, text: str, add_special_tokens: bool | None, needs_bos: bool) -> list[int]:
        tokenizer, prefix = self._tokens, self.prefix_token_id
        if add_special_tokens is None:
            add_special_tokens = prefix is None or not text.startswith(tokenizer.decode([prefix]))
        # Given either way, `add_bos_token` takes the place of the tokenizer's own policy.
        as_saved = add_special_tokens and self._add_bos is None
        [encoded] = tokenizer.backend.encode_batch_fast([text], add_special_tokens=as_saved)
        lacks_bos = as_saved and needs_bos and not tokenizer.own_opening_ids
        if (lacks_bos or (add_special_tokens and self._add_bos)) and tokenizer.bos_id is not None:
            return [tokenizer.bos_id, *encoded.ids]
        return list(encoded.ids)

    def chat_template(self, chat_template: bool | str = False) -> str | None:
        return self._tokens.require_template() if chat_template else None

    def apply_chat_template(
        self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True
    ) -> str:
        from jinja2 import TemplateError
        from transformers.utils.chat_template_utils import render_jinja_template

        try:
            [text], _ = render_jinja_template(
                [chat_history],
                chat_template=self._tokens.require_template(),
                add_generation_prompt=add_generation_prompt,
                continue_final_message=not add_generation_prompt,
                **{**self._tokens.roles, **self._template_args},
            )
        except TemplateError as error:
            turns = [message for message in chat_history if message["role"] != "system"]
            if turns == chat_history:
                raise MlxscoreError(
                    f"The chat template failed: {error}. Mend it, or run without it."
                ) from error
            self._warn_once("The chat template takes no system message. As in HFLM, it is dropped.")
            return self.apply_chat_template(turns, add_generation_prompt)
        return str(text)

    def loglikelihood(
        self, requests: list[Any], disable_tqdm: bool = False
    ) -> list[tuple[float, bool]]:
        return list(super().loglikelihood(list(map(self._closed, requests)), disable_tqdm))

    def _closed(self, request: Any) -> Any:
        """`HFLM` would score the answer as the first words of a thought."""
        context, continuation = request.args
        if not (self._tokens.chat_template and closing_marker(context)):
            return request
        self._warn_once("The prompts open a thought. Unlike in HFLM, it is closed before scoring.")
        closed = copy(request)
        closed.arguments = self._tokens.chat().up_to_answer(context), continuation
        return closed

    def _loglikelihood_tokens(
        self, requests: list[tuple[Any, list[int], list[int]]], disable_tqdm: bool = False
    ) -> list[tuple[float, bool]]:
        scores = self._score([(context, target) for _, context, target in requests], disable_tqdm)
        for (key, _, _), score in zip(requests, scores, strict=True):
            self.cache_hook.add_partial("loglikelihood", key, score)
        return scores

    def loglikelihood_rolling(self, requests: list[Any], disable_tqdm: bool = False) -> list[float]:
        owners, windows = [], []
        for index, request in enumerate(requests):
            ids = self._encode(request.args[0], None, needs_bos=False)  # the prefix is its BOS
            for window in get_rolling_token_windows(ids, self.prefix_token_id, self.max_length, 1):
                owners.append(index)
                windows.append(make_disjoint_window(window))
        logprobs = [logprob for logprob, _ in self._score(windows, disable_tqdm)]
        return list(map(float, np.bincount(owners, logprobs, len(requests))))

    def generate_until(self, requests: list[Any], disable_tqdm: bool = False) -> list[str]:
        defaults = self._generation_config()
        distinct = {repr(request.args[1]): request.args[1] for request in requests}
        decodings = {
            key: Decoding(settings, defaults, self._tokens, self.max_length)
            for key, settings in distinct.items()
        }
        chosen = [decodings[repr(request.args[1])] for request in requests]
        generations = [
            decoding.generation(self._ids(self.tok_encode(text)))
            for decoding, (text, _) in zip(chosen, (r.args for r in requests), strict=True)
        ]
        texts = [""] * len(requests)
        with progress_bar("Generating", len(requests), "prompts", not disable_tqdm) as advance:
            for index, ids in generate(self._scorer.engine, generations, self._tokens.eos_ids):
                texts[index] = chosen[index].text(ids, self._think_end)
                self.cache_hook.add_partial("generate_until", requests[index].args, texts[index])
                advance(1)
        return texts

    def _generation_config(self) -> dict[str, Any]:
        if not isinstance(self._model, Model):
            return {}
        path = self._model.checkpoint.folder / "generation_config.json"
        return read_json(path) if path.is_file() else {}

    def _score(self, pairs: Sequence[Pair], quiet: bool) -> list[tuple[float, bool]]:
        requests = [self._request(*pair) for pair in pairs]
        logprobs, greedy = np.zeros(len(pairs)), np.zeros(len(pairs), bool)
        sweep, fast = Sweep(requests), runs_fast(self._scorer.dtype)
        with progress_bar("Scoring", distinct_tokens(sweep), "tokens", not quiet) as advance:
            try:
                for done in finite_scores(self._scorer.engine, sweep, fast):
                    logprobs[done.indices], greedy[done.indices] = done.logprobs, done.is_greedy
                    advance(done.tokens)
            except NonFiniteScore as error:
                raise MlxscoreError(f"The harness's {error}. Use dtype=float32.") from None
        return list(zip(logprobs.tolist(), greedy.tolist(), strict=True))

    def _request(self, context: list[int], target: list[int]) -> Request:
        if not 0 < len(target) <= self.max_length:
            raise MlxscoreError(
                f"The continuation after {self._tokens.decode(context[-20:])!r} has "
                f"{len(target):,} tokens, and it needs 1 to {self.max_length:,}. Mend the task."
            )
        kept = context[-(self.max_length + 1 - len(target)) :]
        return Request(self._ids(kept), self._ids(target))

    def _ids(self, ids: Sequence[int]) -> TokenIds:
        filled: Sequence[int | None] = ids or [self.prefix_token_id]  # a context may be empty
        array = np.array(filled, np.int32)
        self._model.require_embedded(array, "a prompt of the harness")
        return array
