"""Finding a model's layers, and stepping in between them and their callers."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import mlx.nn as nn
from mlx_lm.models.bitlinear_layers import BitLinear
from mlx_lm.models.switch_layers import QuantizedSwitchLinear, SwitchLinear

# Takes the function that it stands in for, and then that function's arguments.
Hook = Callable[..., Any]

DENSE = (nn.Linear, nn.QuantizedLinear)
EXPERTS = (SwitchLinear, QuantizedSwitchLinear)
LINEAR = (*DENSE, *EXPERTS, BitLinear)
HEAD_NAMES = {"lm_head", "embed_out", "output"}

_one_thread_at_a_time = threading.RLock()


def layers_of(model: nn.Module) -> list[nn.Module]:
    return list(getattr(model, "layers", []))


def embeddings_of(model: nn.Module) -> list[nn.Module]:
    return [module for module in model.modules() if hasattr(type(module), "as_linear")]


def projections(model: nn.Module) -> Iterator[tuple[nn.Module, str]]:
    """The modules that may map hidden states to logits, each with the method that does it."""
    yield from ((module, "as_linear") for module in embeddings_of(model))
    in_layers = {id(module) for layer in layers_of(model) for module in layer.modules()}
    for module in model.modules():
        for name in HEAD_NAMES & module.keys():
            if id(module) not in in_layers and isinstance(module[name], nn.Module):
                yield module[name], "__call__"


def in_head(model: nn.Module) -> set[int]:
    """The ids of the projections, and of the parts that an adapter gave them."""
    return {id(part) for module, _ in projections(model) for part in module.modules()}


def working_copy(model: nn.Module) -> nn.Module:
    """New modules over the same arrays, in evaluation mode. Hooks go on these, never on a model."""
    return _copied(model, {}).eval()


def _copied(part: Any, copies: dict[int, nn.Module]) -> Any:
    if isinstance(part, nn.Module):
        if id(part) not in copies:
            copies[id(part)] = module = copy.copy(part)
            dict.update(module, _copied(dict(part), copies))
        return copies[id(part)]
    if isinstance(part, list):
        return [_copied(child, copies) for child in part]
    if isinstance(part, dict):
        return {name: _copied(child, copies) for name, child in part.items()}
    return part


def intercept(module: nn.Module, hook: Hook, method: str = "__call__") -> None:
    """Send this module's calls through `hook`, ahead of any hook that it has already.

    A hook must not refer to the model: that cycle would keep its weights in memory.
    """
    hooks = vars(module).get("_hooks", {})
    if method not in hooks:
        kind: type = type(module)
        module.__class__ = _hooked(kind, method)
    vars(module)["_hooks"] = hooks | {method: (*hooks.get(method, ()), hook)}


@cache
def _hooked(kind: type, method: str) -> type:
    """A subclass, not a wrapper, so that the model's code still finds the layer's attributes."""

    def through_hooks(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        call = partial(getattr(kind, method), self)
        for hook in vars(self)["_hooks"][method]:
            call = partial(hook, call)
        return call(*args, **kwargs)

    through_hooks.__wrapped__ = getattr(kind, method)  # type: ignore[attr-defined]
    return type(kind.__name__, (kind,), {method: through_hooks})


@contextmanager
def intercepting(owner: object, name: str, hook: Hook) -> Iterator[None]:
    """Send this thread's calls of one of MLX's functions through `hook`. Do not yield inside."""
    thread = threading.get_ident()
    with _one_thread_at_a_time:
        original = getattr(owner, name)

        def call(*args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() == thread:
                return hook(original, *args, **kwargs)
            return original(*args, **kwargs)

        setattr(owner, name, call)
        try:
            yield
        finally:
            setattr(owner, name, original)
