"""A back end for lm-eval. The harness decides the token ids, and this engine scores them."""

import json
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from lm_eval.__main__ import cli_evaluate
from lm_eval.api.model import TemplateLM
from lm_eval.api.registry import register_model
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window

from mlxscore.engine import NonFiniteScore, distinct_tokens
from mlxscore.errors import MlxscoreError
from mlxscore.plans import Dtype
from mlxscore.report.progress import progress_bar
from mlxscore.requests import Request
from mlxscore.scorer.scorer import load

Pair = tuple[list[int], list[int]]


@register_model("mlxscore")
class MlxscoreLM(TemplateLM):
    """Follows `HFLM`: control tokens in text are parsed, and long contexts lose their start."""

    def __init__(
        self,
        pretrained: str,
        dtype: Dtype = "float32",
        adapter: str | None = None,
        revision: str | None = None,
        max_length: int | None = None,
        add_bos_token: bool | None = None,
        # The harness passes these to every model; here the engine chooses.
        batch_size: object = None,
        max_batch_size: object = None,
        device: object = None,
    ) -> None:
        super().__init__()
        scorer = load(pretrained, dtype=dtype, adapter=adapter, revision=revision)
        self._engine, self._tokens = scorer.engine, scorer.model.tokenizer
        self._name, self._add_bos = pretrained, add_bos_token is not False
        limit = scorer.model.checkpoint.context_length
        self.max_length = min(max_length or limit, limit)

    @property
    def eot_token_id(self) -> int | None:
        return self._tokens.eos_id

    @property
    def prefix_token_id(self) -> int | None:
        return self._tokens.eos_id if self._tokens.bos_id is None else self._tokens.bos_id

    @property
    def tokenizer_name(self) -> str:
        return self._name.replace("/", "__")

    def tok_encode(self, string: str, add_special_tokens: bool | None = None) -> list[int]:
        if add_special_tokens is None:
            bos = self._tokens.roles.get("bos_token")
            add_special_tokens = self._add_bos and not (bos and string.startswith(bos))
        return list(self._tokens.backend.encode(string, add_special_tokens=add_special_tokens).ids)

    def apply_chat_template(
        self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True
    ) -> str:
        from transformers.utils.chat_template_utils import render_jinja_template

        self._tokens.chat()  # refuses a model without a template
        [text], _ = render_jinja_template(
            [chat_history],
            chat_template=self._tokens.chat_template,
            add_generation_prompt=add_generation_prompt,
            continue_final_message=not add_generation_prompt,
            **self._tokens.roles,
        )
        return str(text)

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
            ids = self.tok_encode(request.args[0])
            for window in get_rolling_token_windows(ids, self.prefix_token_id, self.max_length, 1):
                owners.append(index)
                windows.append(make_disjoint_window(window))
        logprobs = [logprob for logprob, _ in self._score(windows, disable_tqdm)]
        return list(map(float, np.bincount(owners, logprobs, len(requests))))

    def generate_until(self, requests: list[Any], disable_tqdm: bool = False) -> list[str]:
        raise MlxscoreError(
            f"The task {requests[0].task_name} generates text, and this back end only scores. "
            "Run that task with `mlx_lm.evaluate`."
        )

    def _score(self, pairs: Sequence[Pair], quiet: bool) -> list[tuple[float, bool]]:
        requests = [self._request(*pair) for pair in pairs]
        logprobs, greedy = np.zeros(len(pairs)), np.zeros(len(pairs), bool)
        with progress_bar("Scoring", distinct_tokens(requests), "tokens", not quiet) as advance:
            try:
                for done in self._engine.stream(requests):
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
        return Request(np.array(kept, np.int32), np.array(target, np.int32))


def run_harness(model: str, arguments: Sequence[str]) -> None:
    """`lm-eval run` with this back end. It merges the user's --model_args with ours."""
    ours = ["--model", "mlxscore", "--model_args", json.dumps({"pretrained": model})]
    sys.argv = ["lm-eval", "run", *ours, *arguments]
    cli_evaluate()
