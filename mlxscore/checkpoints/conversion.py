"""A Hub model or a training script's folder becomes an MLX folder."""

from dataclasses import dataclass
from pathlib import Path

import mlx.core as mx
import mlx.nn as nn

from mlxscore.checkpoints.architecture import parameters
from mlxscore.checkpoints.checkpoint import Checkpoint, open_tokenizer, resolve
from mlxscore.checkpoints.families import Config
from mlxscore.checkpoints.loading import cast, named_dtype
from mlxscore.checkpoints.sources import resolve_tokenizer
from mlxscore.checkpoints.weights import Tensors
from mlxscore.checkpoints.writer import write_model
from mlxscore.errors import MlxscoreError

GROUP_SIZE = 64  # weights to a scale, as in mlx-lm


@dataclass(frozen=True)
class Conversion:
    folder: Path
    reused: bool  # the folder already held this very result
    size: int  # bytes of weights
    notes: tuple[str, ...]  # what the tokenizer check found


def convert(
    source: str | Path,
    dest: str | Path,
    tokenizer: str | Path | None = None,
    dtype: str | None = None,
    bits: int | None = None,
) -> Conversion:
    """Lossless unless `dtype` or `bits` is given. `tokenizer` is a reference to check against."""
    if bits not in (None, 4, 8):
        raise MlxscoreError(f"Cannot quantise to {bits} bits. Choose 4 or 8.")
    reference = resolve_tokenizer(tokenizer) if tokenizer else None
    checkpoint = resolve(source)
    checked = open_tokenizer(checkpoint, reference)
    if dtype == "float16":
        _require_float16_range(checkpoint.tensors())
    tensors, changes = _quantised(checkpoint, dtype, bits) if bits else _dense(checkpoint, dtype)
    if dtype:
        changes |= {"dtype": dtype, "torch_dtype": dtype}
    size = sum(tensor.nbytes for tensor in tensors.values())
    written = write_model(
        checkpoint,
        Path(dest),
        tensors=tensors,
        tokenizer=checked,
        recipe={"command": "convert", "dtype": dtype, "bits": bits},
        config_changes=changes,
    )
    return Conversion(written.folder, written.reused, size, tuple(checked.notes))


def _dense(checkpoint: Checkpoint, dtype: str | None) -> tuple[Tensors, Config]:
    """Names and layouts stay the source's, so transformers loads the result too."""
    tensors = checkpoint.tensors()
    for name, tensor in tensors.items():
        if dtype and mx.issubdtype(tensor.dtype, mx.floating):
            tensors[name] = tensor.astype(named_dtype(dtype))
    return tensors, {}


def _quantised(checkpoint: Checkpoint, dtype: str | None, bits: int) -> tuple[Tensors, Config]:
    if "quantization" in checkpoint.config:
        raise MlxscoreError(
            f"{checkpoint.source} is quantised already, and doing so twice adds the errors. "
            "Convert the unquantised model."
        )
    model = cast(checkpoint.lazy_model(), dtype) if dtype else checkpoint.lazy_model(as_stored=True)
    choice = getattr(model, "quant_predicate", None)  # routers keep 8 bits
    nn.quantize(
        model,
        GROUP_SIZE,
        bits,
        class_predicate=lambda path, layer: (
            hasattr(layer, "to_quantized")
            and layer.weight.shape[-1] % GROUP_SIZE == 0
            and (choice is None or choice(path, layer))
        ),
    )
    return parameters(model), {"quantization": {"group_size": GROUP_SIZE, "bits": bits}}


def _require_float16_range(tensors: Tensors) -> None:
    while tensors:
        name, tensor = tensors.popitem()
        if mx.issubdtype(tensor.dtype, mx.floating) and mx.isinf(tensor.astype(mx.float16)).any():
            raise MlxscoreError(f"{name} has values too large for float16. Choose bfloat16.")
