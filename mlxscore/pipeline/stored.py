"""The designs that run folders and locks hold, as this version reads them.

They are parsed before they are compared, so a key that a later version adds strands nothing.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlxscore import runs
from mlxscore.errors import MlxscoreError
from mlxscore.pipeline.changes import changed_settings
from mlxscore.pipeline.designs import parse_design
from mlxscore.pipeline.kinds import from_format_1
from mlxscore.plans import Design
from mlxscore.storage import json_digest


def stored_design(manifest: runs.Manifest, folder: Path) -> Design:
    """The run's design. That of a registered run must be the one that its digest stands for."""
    path, registration = folder / runs.MANIFEST, manifest["registration"]
    if manifest["format"] == 1:
        return _parsed(manifest["design"], path, 1, registered=registration is not None)
    design = _parsed(manifest["design"], path, manifest["format"])
    if registration:
        lock = manifest["lock"]
        changed = ["its registration"]
        if lock and _stands_for(lock, registration["digest"]):
            changed = changed_settings(locked_design(lock, path), design)
        if changed:
            raise MlxscoreError(
                f"{path} is not as it was registered: {', '.join(changed)} changed since. Undo "
                "the change. To try other values, run the design with --exploratory."
            )
    return design


def locked_design(lock: runs.Lock, source: Path) -> Design:
    """A lock of format 1 holds only hashes, so it must come with the design as `stated`."""
    return _parsed(lock["stated" if lock["format"] == 1 else "design"], source, lock["format"])


def key_digests(stated: Mapping[str, Any]) -> dict[str, str]:
    """How a lock of format 1 holds a design."""
    return {key: json_digest(value) for key, value in stated.items()}


def _stands_for(lock: runs.Lock, digest: str) -> bool:
    is_whole = lock["format"] > 1 or key_digests(lock.get("stated", {})) == lock["design"]
    return is_whole and runs.lock_digest(lock) == digest


def _parsed(
    fields: Mapping[str, Any], source: Path, version: int, registered: bool = True
) -> Design:
    if version == 1:
        try:
            fields = from_format_1(fields, registered)
        except (LookupError, TypeError, AttributeError):
            raise MlxscoreError(f"{source} is damaged: its design is not whole.") from None
    return parse_design(fields, source)
