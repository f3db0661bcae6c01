"""Holding the engine against plain forward passes and against torch, on the user's own device."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from mlxscore import checkpoints
from mlxscore.engine import Engine, Limits, device_name
from mlxscore.engine.device import needs_tuned_kernels
from mlxscore.plans import ModelSpec
from mlxscore.requests import Encoding, Prompt, Request
from mlxscore.scorer.model import naming_overflow, open_model

TOLERANCE = 5e-4  # a token
LIMITS = Limits(tokens=160)  # small, so that the prompts span several batches and the prefix cache
OWN_LAYER_TOKENS = 16  # few: MLX's own matmul on a Linux CPU is a hundred times slower than ours
QUESTIONS = {
    "Passage: The ferry leaves at noon and needs two hours to cross the strait. In winter it "
    "sails only on weekdays, and never in a storm.\nQuestion: When does it arrive?": (
        "At noon",
        "At two",
        "At dusk",
    ),
    "Tekst: Żółw śpi pod dębem.\nPytanie: Gdzie śpi żółw?": ("Pod dębem", "W łodzi"),
}


@dataclass(frozen=True)
class Verification:
    device: str
    route: str  # how the model was run
    packs: bool
    unchecked: bool  # whether the family has never been held against torch
    differences: dict[str, float]  # the largest a token, by what the engine was held against
    notes: tuple[str, ...]  # comparisons that could not be made

    @property
    def passed(self) -> bool:
        return all(difference <= TOLERANCE for difference in self.differences.values())


def verify(model: str | Path) -> Verification:
    """Compare the engine's float32 scores with plain scoring, and with torch if it is installed."""
    opened = open_model(ModelSpec(path=str(model)))
    checkpoint, prompts = opened.checkpoint, _prompts()
    requests = opened.encode(prompts, Encoding())
    without_torch = _why_not_torch(checkpoint)

    network = checkpoints.load_model(checkpoint)
    engine = Engine(network, limits=LIMITS)
    route, packs = engine.route, engine.packs
    with naming_overflow(prompts, range(len(requests))):
        ours = _logprobs(engine, requests)
        plain = _logprobs(Engine(network, pack=False), requests)
    differences = {"plain scoring": _largest(ours - plain, requests)}
    if without_torch and needs_tuned_kernels():  # plain scoring ran on the same kernels
        differences["MLX's own layers"] = _from_own_layers(network, engine, requests)
    del network, engine
    mx.clear_cache()  # torch needs the room

    if not without_torch:
        differences["torch"] = _largest(ours - _torch_logprobs(checkpoint, requests), requests)
    notes = (f"{without_torch}, so it was not compared.",) if without_torch else ()
    return Verification(device_name(), route, packs, checkpoint.unchecked, differences, notes)


def _prompts() -> list[Prompt]:
    prompts = []
    for question, options in QUESTIONS.items():
        for order in range(len(options)):
            shown = options[order:] + options[:order]
            lines = [f"{letter}. {option}" for letter, option in zip("ABC", shown, strict=False)]
            context = "\n".join([question, *lines, "Answer:"])
            prompts.append(Prompt("a test prompt", context, (" A", " B", f" {lines[-1]}")))
    return prompts


def _logprobs(engine: Engine, requests: Sequence[Request]) -> NDArray[np.float64]:
    return np.array([score.logprob for score in engine.score(requests)])


def _largest(errors: NDArray[np.float64], requests: Sequence[Request]) -> float:
    return float(np.max(np.abs(errors) / [len(request.continuation) for request in requests]))


def _from_own_layers(network: nn.Module, engine: Engine, requests: Sequence[Request]) -> float:
    """The difference a token on the first prompt's opening, scored in a batch with the rest."""
    opening = requests[0].context[:OWN_LAYER_TOKENS]
    logits = np.array(network(mx.array(opening[None, :-1]))[0], np.float64)
    expected = log_softmax(logits, axis=-1)[np.arange(len(opening) - 1), opening[1:]]
    found = engine.score_tokens([Request(opening[:1], opening[1:]), *requests])[0].logprobs
    return float(np.abs(found - expected).mean())


def _why_not_torch(checkpoint: checkpoints.Checkpoint) -> str | None:
    if not find_spec("torch"):
        return "torch is not installed"
    if "quantization" in checkpoint.config:
        return "torch cannot read MLX's quantised weights"
    return "torch has no class for this family" if checkpoint.unchecked else None


def _torch_logprobs(
    checkpoint: checkpoints.Checkpoint, requests: Sequence[Request]
) -> NDArray[np.float64]:
    from transformers.utils.logging import disable_progress_bar

    from mlxscore.reference import load_reference, reference_logprobs

    disable_progress_bar()
    return np.array(reference_logprobs(load_reference(checkpoint.folder), requests))
