"""Writing, hashing and versioning what mlxscore stores."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from mlxscore.errors import MlxscoreError


def write_atomically(path: Path, content: bytes) -> None:
    """Leave the old file or the whole new one, whenever the process or the disk gives out."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)  # a failed write names no file
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
    write_atomically(path, f"{text}\n".encode())


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def json_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """A JSON file that mlxscore wrote, in a format that this version knows."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        require_known_format(path, record["format"], newest)
    except (ValueError, KeyError, TypeError) as error:
        raise MlxscoreError(f"{path} is damaged ({error!r}). Restore it from a copy.") from error
    return record


def require_known_format(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise MlxscoreError(
            f"{path} has format version {found}, and this mlxscore reads up to {newest}. "
            "Upgrade mlxscore to open it."
        )
