"""`manifest.json`: what a run is, so that no folder ever mixes two."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mlxscore.errors import MlxscoreError
from mlxscore.storage import read_versioned

Manifest = dict[str, Any]

MANIFEST = "manifest.json"
FORMAT = 1
PACKAGES = ("mlxscore", "mlx", "mlx-lm", "numpy", "polars", "tokenizers", "transformers")
# What decides a job's scores, and what a message calls it.
JOB_IDENTITY = {
    "weights": "weights",
    "tokenizer": "tokenizer",
    "adapter": "adapter",
    "dtype": "dtype",
    "token_ids": "prompts",
}


def new_manifest(**fields: object) -> Manifest:
    versions = {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
    return {"format": FORMAT, **fields, "versions": versions}


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).is_file():
        raise MlxscoreError(
            f"{folder} has no {MANIFEST}, so it is no run folder. Give the folder that was --out."
        )
    return read_versioned(folder / MANIFEST, FORMAT)


def differences(old: Manifest, new: Manifest) -> list[str]:
    """How two runs differ, in words. Versions and devices may: they change only rounding."""
    found = [f"its {key}" for key in changed_keys(old["design"], new["design"])]
    found += changed_keys(old["inputs"], new["inputs"])
    for name in sorted(old["jobs"].keys() & new["jobs"].keys()):
        changed = changed_keys(old["jobs"][name], new["jobs"][name])
        found += [f"the {JOB_IDENTITY[key]} of {name}" for key in changed if key in JOB_IDENTITY]
    if not found and list(old["jobs"]) != list(new["jobs"]):  # shards know a job by its place
        found.append("the order of its models, adapters or benchmarks")
    if _registered_as(old) != _registered_as(new):
        found.append("its registration")
    return found


def changed_keys(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [key for key in old | new if old.get(key) != new.get(key)]


def _registered_as(manifest: Manifest) -> str | None:
    return manifest["registration"]["digest"] if manifest["registration"] else None
