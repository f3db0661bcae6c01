"""How much one file may hold. More would exhaust a laptop's memory, in reading or in tokenising."""

from mlxscore.errors import MlxscoreError

LIMITS = {
    "bytes": 256_000_000,  # after decompression
    "rows": 2_000_000,
    "columns": 20_000,
    "cells": 10_000_000,
}
LONGEST_CELL = 1_000_000  # characters
LONGEST_COLUMN_NAME = 1_000
DEEPEST_JSON = 100


def require_within_limits(place: object, **counts: int) -> None:
    for unit, count in counts.items():
        if count > LIMITS[unit]:
            raise MlxscoreError(
                f"{place} holds more than the limit of {LIMITS[unit]:,} {unit} for one file. "
                "Remove what is not needed, or split it into several files."
            )


def require_shape(place: object, rows: int, columns: int) -> None:
    require_within_limits(place, rows=rows, columns=columns, cells=rows * columns)
