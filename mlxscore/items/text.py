"""Text and JSON as editors and spreadsheets save them."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mlxscore.errors import MlxscoreError

_NEXT_VALUE = re.compile(r"\S")


def read_text(path: Path) -> str:
    """The file's text, without a byte-order mark and with `\\n` for every kind of line end."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = len(error.object[: error.end].splitlines())
        raise MlxscoreError(
            f"{path}, line {line}: the text is not UTF-8. "
            'Save the file as UTF-8 (in Excel, as "CSV UTF-8").'
        ) from error
    except OSError as error:
        raise MlxscoreError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_json_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its first line. Numbers stay text, so `1.50` keeps its zero."""
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=_without_repeats
    )
    text = read_text(path)
    line, start, end = 1, 0, 0
    while found := _NEXT_VALUE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise MlxscoreError(
                f"{path}, line {error.lineno}, column {error.colno}: this is not valid JSON "
                f"({error.msg}). Mend it there or just before."
            ) from error
        except ValueError as error:
            raise MlxscoreError(f"{path}, from line {line}: {error}") from error
        yield line, value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} appears twice in one object. Keep one.")
    return record


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(names: list[Any], limit: int = 8) -> str:
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(str, names[:limit])) + rest
