"""Reading, writing, hashing and versioning what mlxscore stores."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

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


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes(), object_hook=_untag_float)
    except OSError as error:
        raise MlxscoreError(f"Cannot read {path}: {error.strerror}. Check the folder.") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise MlxscoreError(f"{path} is damaged ({error}). Mend or restore it.") from None
    if not isinstance(value, dict):
        raise MlxscoreError(f"{path} is damaged: it holds no JSON object. Mend or restore it.")
    return value


def _untag_float(value: dict[str, Any]) -> object:
    """transformers writes infinity as {"__float__": "Infinity"}."""
    return float(value["__float__"]) if value.keys() == {"__float__"} else value


def read_versioned(
    path: Path, newest: int, shapes: Mapping[int, type[BaseModel]] | None = None
) -> dict[str, Any]:
    """A JSON file that mlxscore wrote, in a format that this version knows, and in its shape."""
    record = read_json(path)
    if not isinstance(record.get("format"), int) or record["format"] < 1:
        raise MlxscoreError(f"{path} has no format version: it is damaged, or not mlxscore's.")
    require_known_format(path, record["format"], newest)
    try:
        if shapes:
            shapes[record["format"]].model_validate(record, strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"][:3]))
        raise MlxscoreError(f"{path} is damaged ({where}: {fault['msg']}). Restore it.") from None
    return record


def require_known_format(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise MlxscoreError(
            f"{path} has format version {found}, and this mlxscore reads up to {newest}. "
            "Upgrade mlxscore to open it."
        )
