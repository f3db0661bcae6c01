"""What mixed precision cost and how large its error was."""

from collections.abc import Mapping
from typing import Any

from mlxscore.report import formats, terminal

HEADERS = ["Job", "Tokens rescored, %", "Overflows", "Largest error", "RMS error"]
LEGEND = (
    "Errors are float16's against float32, in nats, for a continuation of one token. "
    "The column `exact` of scores.parquet marks the scores that are float32's."
)


def summary(mixed: Mapping[str, Mapping[str, Any]]) -> list[terminal.Block]:
    """From the manifest's `mixed`."""
    rows = [
        [
            name,
            formats.percent(job["rescored_share"]),
            formats.count(job["overflowed"]),
            formats.number(job["largest_error"]),
            formats.number(job["rms_error"]),
        ]
        for name, job in mixed.items()
        if job["fast"]
    ]
    if rows:
        return [terminal.Table("Mixed precision", HEADERS, rows), LEGEND]
    return ["The dtype is `mixed`, but every score was computed in float32."] if mixed else []
