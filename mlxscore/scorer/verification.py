"""Holding the engine against plain forward passes and against torch, on the user's own device."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import mlx.core as mx
import numpy as np

from mlxscore import checkpoints
from mlxscore.engine import Engine, Limits, device_name
from mlxscore.plans import ModelSpec
from mlxscore.requests import Encoding, Prompt, Request
from mlxscore.scorer.model import naming_overflow, open_model

TOLERANCE = 5e-4  # a token
LIMITS = Limits(tokens=160)  # small, so that the prompts span several batches and the prefix cache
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
    packs: bool
    differences: dict[str, float]  # the largest a token, by what the engine was held against
    notes: tuple[str, ...]  # comparisons that could not be made

    @property
    def passed(self) -> bool:
        return all(difference <= TOLERANCE for difference in self.differences.values())


def verify(model: str | Path) -> Verification:
    """Compare the engine's float32 scores with plain scoring, and with torch if it is installed."""
    opened = open_model(ModelSpec(path=str(model)))
    prompts = _prompts()
    requests = opened.encode(prompts, Encoding())
    with naming_overflow(prompts, range(len(requests))):
        packs, ours, plain = _score_both_ways(opened.checkpoint, requests)
    mx.clear_cache()  # torch needs the room

    others, notes = {"plain scoring": plain}, []
    if not find_spec("torch"):
        notes.append("torch is not installed, so it was not compared.")
    elif "quantization" in opened.checkpoint.config:
        notes.append("torch cannot read MLX's quantised weights, so it was not compared.")
    else:
        from transformers.utils.logging import disable_progress_bar

        from mlxscore.reference import load_reference, reference_logprobs

        disable_progress_bar()
        others["torch"] = reference_logprobs(load_reference(opened.checkpoint.folder), requests)

    lengths = [len(request.continuation) for request in requests]
    differences = {
        name: float(np.max(np.abs(np.subtract(ours, theirs)) / lengths))
        for name, theirs in others.items()
    }
    return Verification(device_name(), packs, differences, tuple(notes))


def _prompts() -> list[Prompt]:
    prompts = []
    for question, options in QUESTIONS.items():
        for order in range(len(options)):
            shown = options[order:] + options[:order]
            lines = [f"{letter}. {option}" for letter, option in zip("ABC", shown, strict=False)]
            context = "\n".join([question, *lines, "Answer:"])
            prompts.append(Prompt("a test prompt", context, (" A", " B", f" {lines[-1]}")))
    return prompts


def _score_both_ways(
    checkpoint: checkpoints.Checkpoint, requests: Sequence[Request]
) -> tuple[bool, list[float], list[float]]:
    network = checkpoints.load_model(checkpoint)
    packed, plain = Engine(network, limits=LIMITS), Engine(network, pack=False)
    ours, theirs = ([s.logprob for s in engine.score(requests)] for engine in (packed, plain))
    return packed.packs, ours, theirs
