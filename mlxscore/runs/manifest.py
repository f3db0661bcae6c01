"""`manifest.json`: what a run is, so that no folder ever mixes two."""

import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel, JsonValue

from mlxscore.errors import MlxscoreError
from mlxscore.plans import Design
from mlxscore.runs.registration import LockShape
from mlxscore.storage import file_digest, read_versioned

Manifest = dict[str, Any]

MANIFEST = "manifest.json"
FORMAT = 2
PACKAGES = ("mlxscore", "mlx", "mlx-lm", "numpy", "polars", "tokenizers", "transformers")


class _Registration(BaseModel):
    digest: str
    commit: str | None


class _Mixed(BaseModel):
    fast: int
    rescored: int
    overflowed: int
    rescored_share: float
    largest_error: float | None
    rms_error: float | None


class _Job(BaseModel):
    model: str
    revision: str | None
    weights: str
    tokenizer: str
    adapter: str | None
    dtype: str
    token_ids: str
    requests: int
    distinct_tokens: int


class _Format1(BaseModel):
    design: dict[str, JsonValue]
    inputs: dict[str, str]
    registration: _Registration | None
    exploratory: bool
    notes: list[str]
    tables: list[str]
    jobs: dict[str, _Job]
    device: str
    versions: dict[str, str]


class _Format2(_Format1):
    lock: LockShape | None
    files: dict[str, str]
    mixed: dict[str, _Mixed] = {}  # by job, and only in a mixed run


def new_manifest(
    design: Design, inputs: Mapping[str, str], notes: Iterable[str], device: str, **more: object
) -> Manifest:
    """Of a run that is unregistered and has no jobs, unless `more` says otherwise."""
    stated = {"study": design.study, "design": design.model_dump(mode="json"), "inputs": inputs}
    plain: Manifest = {"registration": None, "lock": None, "exploratory": False, "jobs": {}}
    versions = {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
    rest = {"notes": list(notes), "device": device, "versions": versions}
    return {"format": FORMAT, **stated, **plain, **rest, **more}


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).is_file():
        raise MlxscoreError(
            f"{folder} has no {MANIFEST}, so it is no run folder. Give the folder that was --out."
        )
    manifest = read_versioned(folder / MANIFEST, FORMAT, {1: _Format1, 2: _Format2})
    if manifest["format"] == 1:  # it hashed no table, so they can only be taken as they are
        files = {file.name: file_digest(file) for file in sorted(folder.glob("[!.]*.parquet"))}
        return manifest | {"files": files, "lock": None}
    return manifest
