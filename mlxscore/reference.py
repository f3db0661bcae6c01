"""The torch reference: a plain transformers forward pass in float32, easy to check by eye.

It shares no code with the engine. Tests, benchmarks and `mlxscore verify` use it as their oracle.
"""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
)

Ids = Collection[int]


def load_reference(folder: str | Path, device: str = "cpu") -> Any:
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    causal = type(config) in MODEL_FOR_CAUSAL_LM_MAPPING  # Mistral 3 and Qwen-VL are not
    auto = AutoModelForCausalLM if causal else AutoModelForImageTextToText
    model = auto.from_pretrained(folder, dtype=torch.float32, trust_remote_code=False)
    return model.to(device).eval()


def reference_logprobs(model: Any, requests: Iterable[tuple[Ids, Ids]]) -> list[float]:
    """The summed log-probability of each continuation's ids after its context's."""
    scores, previous = [], None
    for context, continuation in requests:
        ids = [int(token) for token in (*context, *continuation)]
        if (ids[:-1], len(context)) != previous:  # an item's letters follow the same input
            previous = ids[:-1], len(context)
            with torch.no_grad():
                logits = model(torch.tensor([ids[:-1]], device=model.device)).logits
            logprobs = logits[0, len(context) - 1 :].cpu().double().log_softmax(-1)
        scores.append(sum(logprobs[i, token].item() for i, token in enumerate(ids[len(context) :])))
    return scores


def reference_logprob(model: Any, context: Ids, continuation: Ids) -> float:
    return reference_logprobs(model, [(context, continuation)])[0]
