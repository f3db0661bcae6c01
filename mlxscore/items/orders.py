"""The orders in which an item's options are shown."""

from functools import cache
from itertools import permutations
from typing import Literal

from mlxscore.errors import MlxscoreError

Orders = Literal["cyclic", "identity", "all"]
Order = tuple[int, ...]  # the option shown in each slot

MAX_OPTIONS_FOR_ALL = 6


@cache
def option_orders(orders: Orders, options: int) -> tuple[Order, ...]:
    """The identity comes first."""
    if orders == "all":
        if options > MAX_OPTIONS_FOR_ALL:
            raise MlxscoreError(
                f"All orders can be scored for items of up to {MAX_OPTIONS_FOR_ALL} options, and "
                f"some here have {options}. Use cyclic orders: they show each option in each slot."
            )
        return tuple(permutations(range(options)))
    shifts = range(options if orders == "cyclic" else 1)
    return tuple(tuple((slot + shift) % options for slot in range(options)) for shift in shifts)
