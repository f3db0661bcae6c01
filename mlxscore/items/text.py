"""Text and JSON as editors and spreadsheets save them."""

import gzip
import json
import re
import tomllib
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mlxscore.errors import MlxscoreError
from mlxscore.items.limits import DEEPEST_JSON, LIMITS, require_within_limits

_NEXT_VALUE = re.compile(r"\S")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
NOT_UTF8 = (
    'the text is not UTF-8. It may be UTF-16, as Excel\'s "Unicode Text" is, or in a code page '
    'such as Windows-1250, as its plain "CSV" is. Save it as UTF-8 (in Excel, as "CSV UTF-8").'
)


def read_text(path: Path) -> str:
    """The file's text, without a byte-order mark and with `\\n` for every kind of line end."""
    return with_plain_line_ends(read_verbatim(path))


def with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_verbatim(path: Path) -> str:
    """The text of a file or a `.gz` file, without a byte-order mark."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(LIMITS["bytes"] + 1)
        require_within_limits(path, bytes=len(content))
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise MlxscoreError(f"{path}, line {line}: {NOT_UTF8}") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise MlxscoreError(
            f"Cannot read {path} as gzip: {error}. Download or compress it again."
        ) from error
    except OSError as error:
        raise MlxscoreError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if "\0" in text[:2]:  # English in UTF-16 without a byte-order mark is valid UTF-8
        raise MlxscoreError(f"{path}, line 1: {NOT_UTF8}")
    return text


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise MlxscoreError(f"{path} is not valid TOML: {error}.") from error


def json_constant(name: str) -> str | None:
    """A bare `NaN` is how pandas and Python write a missing value. `Infinity` is a number."""
    return None if name == "NaN" else name


def read_json_values(path: Path) -> Iterator[tuple[int, Any]]:
    return json_values(read_text(path), path)


def json_values(text: str, path: Path, first_line: int = 1) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its first line. Numbers stay text, so `1.50` keeps its zero."""
    decoder = json.JSONDecoder(
        parse_int=str,
        parse_float=str,
        parse_constant=json_constant,
        object_pairs_hook=_without_repeats,
    )
    # Counted before parsing, since a parsed value takes many times the memory of its text.
    require_within_limits(path, cells=max(text.count(","), text.count("[") + text.count("{")))
    line, start, end, count = first_line, 0, 0, 0
    while found := _NEXT_VALUE.search(text, end):
        line += text.count("\n", start, found.start())
        start, count = found.start(), count + 1
        require_within_limits(path, rows=count)
        try:
            value, end = decoder.raw_decode(text, start)
            if text.count("[", start, end) + text.count("{", start, end) > DEEPEST_JSON:
                _require_shallow(value)
            if _SURROGATE.search(text, start, end):
                json.dumps(value, ensure_ascii=False).encode()  # fails on half of a pair
        except json.JSONDecodeError as error:
            raise MlxscoreError(
                f"{path}, line {first_line - 1 + error.lineno}, column {error.colno}: this is not "
                f"valid JSON ({error.msg}). Mend it there or just before."
            ) from error
        except RecursionError:
            raise MlxscoreError(
                f"{path}, from line {line}: the JSON is nested deeper than the limit of "
                f"{DEEPEST_JSON} levels. Write one flat object for each row."
            ) from None
        except UnicodeEncodeError as error:
            raise MlxscoreError(
                f"{path}, from line {line}: the text {error.object[: error.end][-40:]!a} ends in "
                "half a character. Complete or delete that escape."
            ) from error
        except ValueError as error:
            raise MlxscoreError(f"{path}, from line {line}: {error}") from error
        yield line, value


def _require_shallow(value: Any, depth: int = 1) -> None:
    """Fail as the parser does, but at a depth that is the same in every version of Python."""
    if isinstance(value, dict | list):
        if depth > DEEPEST_JSON:
            raise RecursionError
        for inner in value.values() if isinstance(value, dict) else value:
            _require_shallow(inner, depth + 1)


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
