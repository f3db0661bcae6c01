"""What the reference-likelihood study and the `likelihood` command show."""

from collections.abc import Mapping
from typing import Any

from rich.console import RenderableType

from mlxscore.plans import Analysis
from mlxscore.report.reference_likelihood.arms import arms_html, arms_summary
from mlxscore.report.reference_likelihood.study import study_html, study_summary

__all__ = ["html", "summary"]


def summary(analysis: Analysis) -> RenderableType:
    is_study = analysis.results["study"] == "reference-likelihood"
    return study_summary(analysis) if is_study else arms_summary(analysis)


def html(analysis: Analysis, manifest: Mapping[str, Any]) -> str:
    is_study = analysis.results["study"] == "reference-likelihood"
    return study_html(analysis, manifest) if is_study else arms_html(analysis, manifest)
