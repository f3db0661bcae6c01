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


class Setting(NamedTuple):
    folder: Path
    gpu: bool  # whether MLX has one, in which case every peer must use it
    batch_size: int = 1  # lm-eval's


def switch_off_tf32() -> None:
    """On an M5 and on CUDA, MLX otherwise rounds the inputs of float32 products to 10 bits."""
    import mlx.core as mx

    mx.config.update("MLX_ENABLE_TF32", 0)


def _mlxscore(dtype: str, setting: Setting) -> Scorer:
    import mlxscore

    scorer = mlxscore.load(setting.folder, dtype=dtype)
    return lambda pairs: [score.logprob for score in scorer.loglikelihood(pairs)]


def _torch_device(setting: Setting) -> str:
    import torch

    if not setting.gpu:
        return "cpu"
    if not torch.accelerator.is_available():
        raise RuntimeError("MLX has a GPU and torch has none. Install torch's build for this GPU.")
    return torch.accelerator.current_accelerator().type


def _reference(setting: Setting) -> Scorer:
    from tokenizers import Tokenizer

    from mlxscore.reference import load_reference, reference_logprobs

    model = load_reference(setting.folder, _torch_device(setting))
    tokenizer = Tokenizer.from_file(str(setting.folder / "tokenizer.json"))

    def split(context: str, continuation: str) -> tuple[list[int], list[int]]:
        ids, length = tokenizer.encode(context + continuation).ids, len(tokenizer.encode(context))
        return ids[:length], ids[length:]

    return lambda pairs: reference_logprobs(model, [split(*pair) for pair in pairs])


def _through_harness(model: object) -> Scorer:
    sys.stderr = io.StringIO()  # its progress bars
    return lambda pairs: [
        logprob for logprob, _ in model.loglikelihood([SimpleNamespace(args=p) for p in pairs])
    ]


def _lm_eval(dtype: str, setting: Setting) -> Scorer:
    from lm_eval.models.huggingface import HFLM

    device = _torch_device(setting)
    return _through_harness(
        HFLM(str(setting.folder), dtype=dtype, batch_size=setting.batch_size, device=device)
    )


def _mlx_lm(setting: Setting) -> Scorer:
    # Loaded before MLX, the system's OpenBLAS takes the place of the wheel's reference BLAS.
    assert "mlx.core" not in sys.modules
    if (
        sys.platform == "linux"
        and not setting.gpu
        and (blas := ctypes.util.find_library("openblas"))
    ):
        ctypes.CDLL(blas, ctypes.RTLD_GLOBAL)
    import mlx.core as mx
    from mlx.utils import tree_flatten
    from mlx_lm.evaluate import MLXLM

    switch_off_tf32()
    model = MLXLM(str(setting.folder), use_chat_template=False)
    model._model.set_dtype(mx.float32)
    for _, weight in tree_flatten(model._model.parameters()):
        mx.eval(weight)
    return _through_harness(model)


class Contender(NamedTuple):
    load: Callable[[Setting], Scorer]
    exact: bool = True
    has_batch_size: bool = False


OURS, MIXED, REFERENCE, MLX_LM = "mlxscore", "mlxscore mixed", "torch reference", "mlx_lm.evaluate"
CONTENDERS = {
    OURS: Contender(partial(_mlxscore, "float32")),
    MIXED: Contender(partial(_mlxscore, "mixed"), exact=False),
    REFERENCE: Contender(_reference),
    "lm-eval float32": Contender(partial(_lm_eval, "float32"), has_batch_size=True),
    MLX_LM: Contender(_mlx_lm),
    "lm-eval bfloat16": Contender(partial(_lm_eval, "bfloat16"), False, has_batch_size=True),
}
