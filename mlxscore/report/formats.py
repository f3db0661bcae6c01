"""Numbers as every table and page writes them. Each is also a filter in the templates."""

from collections.abc import Callable

MISSING = "–"


def number(value: float | None, digits: int = 4) -> str:
    return MISSING if value is None else f"{value:z,.{digits}f}"


def signed(value: float | None, digits: int = 4) -> str:
    return MISSING if value is None else f"{value:+z,.{digits}f}"


def count(value: int | None) -> str:
    return number(value, 0)


def percent(fraction: float | None, digits: int = 1) -> str:
    """0.746 is `74.6`; the column's heading carries the unit."""
    return MISSING if fraction is None else number(100 * fraction, digits)


def points(difference: float | None, digits: int = 1) -> str:
    """A difference of 0.012 between two fractions is `+1.2`."""
    return MISSING if difference is None else signed(100 * difference, digits)


def interval(low: float | None, high: float | None, form: Callable[[float], str] = signed) -> str:
    return MISSING if low is None or high is None else f"[{form(low)}, {form(high)}]"
