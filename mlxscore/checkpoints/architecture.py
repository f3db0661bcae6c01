"""Fitting a checkpoint's tensors to mlx-lm's model class, without reading them."""

import re

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_flatten

from mlxscore.checkpoints.config import for_mlx_lm, in_transformers, model_classes
from mlxscore.checkpoints.families import Config, family_of, text_part
from mlxscore.checkpoints.families.rope import correct_rope
from mlxscore.checkpoints.families.unread import refuse_unread
from mlxscore.checkpoints.families.windows import correct_windows
from mlxscore.checkpoints.weights import Tensors
from mlxscore.errors import MlxscoreError

# Masks and frequencies that older transformers saved beside the weights.
BUFFERS = re.compile(r"\.(attn|attention)\.(masked_)?bias$|\.rotary_emb\.inv_freq$")
EMBEDDING = re.compile(r"(^|\.)(embed_tokens|wte|embed_in|embeddings|word_embeddings)\.weight$")
HEAD = re.compile(r"(^|\.)(lm_head|embed_out)\.weight$")
MATRIX_PARTS = ("weight", "scales", "biases")  # the last two where it is quantised


def named_for_mlx(tensors: Tensors, config: Config) -> Tensors:
    """The weights under names that both transformers and mlx-lm load, with a tied head left out."""
    prefix = "transformer." if config["model_type"] == "gpt2" else ""
    named = {
        name.removeprefix(prefix): tensor
        for name, tensor in tensors.items()
        if not BUFFERS.search(name)
    }
    if config.get("tie_word_embeddings") and (head := find_name(named, HEAD)):
        if not find_name(named, EMBEDDING):  # a tied matrix may be saved under either name
            named["wte.weight" if prefix else "model.embed_tokens.weight"] = named[head]
        for part in MATRIX_PARTS:
            named.pop(head.removesuffix("weight") + part, None)
    return named


def find_name(tensors: Tensors, pattern: re.Pattern[str]) -> str | None:
    return min(filter(pattern.search, tensors), key=len, default=None)


def has_own_head(tensors: Tensors) -> bool:
    """Whether a stored head differs from the embedding. transformers then ignores the tie flag."""
    head, embedding = find_name(tensors, HEAD), find_name(tensors, EMBEDDING)
    if not (head and embedding):
        return False
    return not mx.array_equal(tensors[head], tensors[embedding]).item()


def parameters(model: nn.Module) -> Tensors:
    return dict(tree_flatten(model.parameters()))


def assemble(config: Config, tensors: Tensors, source: str, as_stored: bool = False) -> nn.Module:
    """The corrected model with these tensors as its parameters, still lazy.

    Vectors are widened to float32 unless `as_stored`: `sanitize` adds to some, and would round.
    """
    from mlx_lm.utils import infer_quant_config

    family, text = family_of(config), text_part(config)
    if not as_stored:
        tensors = {name: _widened_if_vector(tensor) for name, tensor in tensors.items()}
    model_class, arguments = model_classes(config)
    try:
        model = model_class(arguments.from_dict(for_mlx_lm(config)))
        kept: Tensors = {}
        for correct_tensors in family.tensors:
            kept |= correct_tensors(tensors, model) or {}
        if hasattr(model, "sanitize"):
            tensors = model.sanitize(tensors) | kept
    except Exception as error:  # mlx-lm checks little, so a misfit fails in any way
        raise MlxscoreError(
            f"mlx-lm cannot build {source} as a {config['model_type']} model ({error!r}). "
            "Check that config.json belongs to these weights. If it does, mlx-lm cannot read this "
            "form of the model: use a copy that was converted for mlx-lm."
        ) from None
    # Each new layer splits the random key lazily. After some 30,000 splits, a gradient through
    # dropout overflows the stack on that chain.
    mx.eval(mx.random.state)
    if text.get("tie_word_embeddings") and (head := find_name(parameters(model), HEAD)):
        _copy_embedding(tensors, head)  # some classes cannot tie
    if "quantization" in config:
        nn.quantize(
            model,
            class_predicate=lambda path, layer: (
                f"{path}.scales" in tensors and infer_quant_config(path, layer, tensors)
            ),
        )
    _require_fit(parameters(model), tensors, source)
    model.load_weights(list(tensors.items()))
    for correct_layers in family.layers:
        correct_layers(model, text)
    if in_transformers(config):
        refuse_unread(model, text, family)
        correct_rope(model, text)
        correct_windows(model, text)
    return model.eval()


def require_runnable(model: nn.Module, source: str) -> None:
    """Lay out one forward pass, which checks shapes and settings and computes nothing."""
    try:
        model(mx.zeros((1, 2), mx.int32))
    except Exception as error:  # mlx-lm checks little, so a misfit fails in any way
        reason = str(error).partition("\n")[0]
        raise MlxscoreError(
            f"mlx-lm cannot run {source} ({reason}). Score it with transformers instead."
        ) from None


def _copy_embedding(tensors: Tensors, head: str) -> None:
    embedding = (find_name(tensors, EMBEDDING) or "").removesuffix("weight")
    for part in MATRIX_PARTS:
        if embedding + part in tensors:
            tensors.setdefault(head.removesuffix("weight") + part, tensors[embedding + part])


def _widened_if_vector(tensor: mx.array) -> mx.array:
    is_vector = tensor.ndim <= 1 and mx.issubdtype(tensor.dtype, mx.floating)
    return tensor.astype(mx.float32) if is_vector else tensor


def _require_fit(expected: Tensors, found: Tensors, source: str) -> None:
    faults = [f"{name} is missing" for name in expected if name not in found]
    for name, tensor in sorted(found.items()):
        if name not in expected:
            faults.append(f"{name} would be ignored")
        elif tensor.shape != expected[name].shape:
            faults.append(f"{name} has shape {tensor.shape}, not {expected[name].shape}")
    if faults:
        more = f"; and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise MlxscoreError(
            f"The tensors of {source} do not fit its config.json as mlx-lm reads it: "
            f"{'; '.join(faults[:3])}{more}. Check that the config belongs to these weights, "
            "or save the model again with `save_pretrained`."
        )
