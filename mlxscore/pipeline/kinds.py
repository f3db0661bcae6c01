"""The kinds of run. Each is imported when it is used, so an evaluation never loads a study."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from mlxscore.plans import Kind

# By the `study` key of a design. Each module has a `KIND`.
KINDS = {
    "option-order": "mlxscore.pipeline.option_order_kind",
    "reference-likelihood": "mlxscore.pipeline.reference_likelihood_kind",
    "likelihood": "mlxscore.pipeline.likelihood_kind",
}


def kind_of(study: str) -> Kind:
    kind: Kind = import_module(KINDS[study]).KIND
    return kind


def from_format_1(design: Mapping[str, Any], registered: bool) -> dict[str, Any]:
    """A design that a manifest or lock of format 1 stands for, in today's keys and values."""
    return dict(design)
