"""The likelihood of references under adapters: the registered study, and a plain comparison."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlxscore.plans import Analysis, Evidence, Plan
from mlxscore.studies.reference_likelihood.analysis import analyze_study
from mlxscore.studies.reference_likelihood.anchor import sesoi
from mlxscore.studies.reference_likelihood.design import Design
from mlxscore.studies.reference_likelihood.jobs import plan_study
from mlxscore.studies.reference_likelihood.quick import (
    QuickDesign,
    analyze_quick,
    plan_quick,
    quick_design,
)

__all__ = ["Design", "QuickDesign", "analyze", "plan", "quick_design", "sesoi"]


def plan(design: Design | QuickDesign, root: Path) -> Plan:
    return plan_study(design, root) if isinstance(design, Design) else plan_quick(design, root)


def analyze(
    design: Design | QuickDesign,
    evidence: Evidence,
    committed_sesoi: Mapping[str, Any] | None = None,
) -> Analysis:
    if isinstance(design, Design):
        return analyze_study(design, evidence, committed_sesoi or evidence.sesoi)
    return analyze_quick(design, evidence)
