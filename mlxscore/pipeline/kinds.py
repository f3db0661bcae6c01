"""The kinds of run. Each is imported when it is used, so an evaluation never loads a study."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from mlxscore.plans import Kind

# By the `study` key of a design. Each module has a `KIND`.
KINDS = {
    "choice": "mlxscore.evals.choice",
    "comparison": "mlxscore.evals.choice.across_runs",
    "likelihood": "mlxscore.evals.likelihood",
    "perplexity": "mlxscore.evals.perplexity",
    "option-order": "mlxscore.studies.option_order",
    "reference-likelihood": "mlxscore.studies.reference_likelihood",
}


def kind_of(study: str) -> Kind:
    kind: Kind = import_module(KINDS[study]).KIND
    return kind


def from_format_1(design: Mapping[str, Any], registered: bool) -> dict[str, Any]:
    """A design that a manifest or lock of format 1 stands for, in today's keys and values."""
    if design.get("study") != "option-order":
        return dict(design)
    if registered:  # the intervals that it registered
        return {**design, "intervals": {**design.get("intervals", {}), "corrected": False}}
    if design.get("fillers") != [] or list(design["templates"]) != ["default"]:
        return dict(design)
    # Written by `score`, as a study without roles.
    plain = {key: design[key] for key in kind_of("choice").design.model_fields if key in design}
    for table in ("models", "conditions"):
        plain[table] = {
            name: {key: value for key, value in entry.items() if key != "role"}
            for name, entry in design[table].items()
        }
    return plain | {"study": "choice"}
