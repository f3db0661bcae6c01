"""The rules that turn estimates into labels. Each serves both endpoints; the first match wins."""

from collections.abc import Sequence
from fractions import Fraction

from mlxscore.evals.choice.estimates import Estimate
from mlxscore.studies.option_order.design import Thresholds

UNDETERMINED = "undetermined"  # the rule needs an interval, and there is none

# The quantities that each rule reads. The first is the one that it is about.
READS = {
    "floor": ("accuracy",),
    "gap_sign": ("gap",),
    "gap_size": ("gap",),
    "narrowing": ("pretraining_gap",),
    "target_access": ("pretraining_target",),
    "erosion": ("pretraining_gap", "pretraining_target", "pretraining_source"),
    "transplant": ("transplant_gap",),
    "scaffold": ("scaffold_change",),
    "assist": ("assist_recovery", "gap"),
}

# Rules that ask whether the interval lies above zero, below it, or neither.
_BY_SIGN = {
    "gap_sign": ("positive", "reversed", "not_detected"),
    "narrowing": ("widens", "narrows", "no_detected_change"),
    "target_access": ("gain", "loss", "no_detected_gain"),
    "transplant": ("wider", "narrower", "no_detected_change"),
}


def label(rule: str, estimates: Sequence[Estimate], thresholds: Thresholds, chance: float) -> str:
    """Apply a rule to estimates of the quantities that it reads."""
    first = estimates[0]
    if rule in _BY_SIGN:
        return _by_sign(rule, first)
    if rule == "floor":
        if first.low is None:
            return UNDETERMINED
        return "floor" if first.low <= chance else "above_floor"
    if rule == "erosion":
        return _erosion(*estimates)
    if rule == "assist":
        return _assist(first, estimates[1], thresholds)
    assert first.value is not None
    if rule == "scaffold":
        neutral = first.value < thresholds.scaffold_sensitive.exact
        return "format_neutral" if neutral else "format_sensitive"
    if first.value < thresholds.gap_moderate.exact:
        return "small"
    return "moderate" if first.value < thresholds.gap_large.exact else "large"


def recovery_label(recovery: Fraction, thresholds: Thresholds) -> str:
    """The assist rule, once there is a gap to recover."""
    if recovery >= thresholds.assist_dominant.exact:
        return "comprehension_dominant"
    return "mixed" if recovery > thresholds.assist_mixed.exact else "not_comprehension"


def _by_sign(rule: str, estimate: Estimate) -> str:
    above, below, neither = _BY_SIGN[rule]
    if estimate.low is None or estimate.high is None:
        return UNDETERMINED
    if estimate.low > 0:
        return above
    return below if estimate.high < 0 else neither


def _erosion(gap: Estimate, target: Estimate, source: Estimate) -> str:
    if gap.high is None or target.low is None or source.high is None:
        return UNDETERMINED
    if gap.high >= 0:
        return "no_narrowing"
    if target.low > 0:
        return "mixed" if source.high < 0 else "access"
    return "erosion" if source.high < 0 else "unattributed"


def _assist(recovery: Estimate, gap: Estimate, thresholds: Thresholds) -> str:
    if gap.low is None:
        return UNDETERMINED
    if gap.low <= 0 or recovery.value is None:
        return "undefined"
    return recovery_label(recovery.value, thresholds)
