"""Each scorer behind one interface: load a folder, then turn pairs of text into log-probabilities.

Every function here runs in a process of its own, and imports only its own libraries.
"""

import ctypes
import ctypes.util
import io
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

Prompts = list[tuple[str, list[str]]]  # contexts, each with its continuations
Pairs = list[tuple[str, str]]
Scorer = Callable[[Pairs], list[float]]


def _mlxscore(folder: Path, _: int) -> Scorer:
    import mlxscore

    scorer = mlxscore.load(folder)
    return lambda pairs: [score.logprob for score in scorer.loglikelihood(pairs)]


def _torch_device() -> str:
    import torch

    return "mps" if torch.backends.mps.is_available() else "cpu"


def _reference(folder: Path, _: int) -> Scorer:
    from tokenizers import Tokenizer

    from mlxscore.reference import load_reference, reference_logprobs

    model = load_reference(folder, _torch_device())
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def split(context: str, continuation: str) -> tuple[list[int], list[int]]:
        ids, length = tokenizer.encode(context + continuation).ids, len(tokenizer.encode(context))
        return ids[:length], ids[length:]

    return lambda pairs: reference_logprobs(model, [split(*pair) for pair in pairs])


def _through_harness(model: object) -> Scorer:
    sys.stderr = io.StringIO()  # its progress bars
    return lambda pairs: [
        logprob for logprob, _ in model.loglikelihood([SimpleNamespace(args=p) for p in pairs])
    ]


def _lm_eval(dtype: str, folder: Path, batch_size: int) -> Scorer:
    from lm_eval.models.huggingface import HFLM

    return _through_harness(
        HFLM(str(folder), dtype=dtype, batch_size=batch_size, device=_torch_device())
    )


def _mlx_lm(folder: Path, _: int) -> Scorer:
    # Loaded before MLX, the system's OpenBLAS takes the place of the wheel's reference BLAS.
    assert "mlx.core" not in sys.modules
    if sys.platform == "linux" and (blas := ctypes.util.find_library("openblas")):
        ctypes.CDLL(blas, ctypes.RTLD_GLOBAL)
    import mlx.core as mx
    from mlx.utils import tree_flatten
    from mlx_lm.evaluate import MLXLM

    model = MLXLM(str(folder), use_chat_template=False)
    model._model.set_dtype(mx.float32)
    for _, weight in tree_flatten(model._model.parameters()):
        mx.eval(weight)
    return _through_harness(model)


class Contender(NamedTuple):
    load: Callable[[Path, int], Scorer]
    exact: bool = True
    has_batch_size: bool = False


OURS, REFERENCE = "mlxscore", "torch reference"
CONTENDERS = {
    OURS: Contender(_mlxscore),
    REFERENCE: Contender(_reference),
    "lm-eval float32": Contender(partial(_lm_eval, "float32"), has_batch_size=True),
    "mlx_lm.evaluate": Contender(_mlx_lm),
    "lm-eval bfloat16": Contender(partial(_lm_eval, "bfloat16"), False, has_batch_size=True),
}
