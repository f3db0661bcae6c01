"""The run folder: its manifest, the shards that let it resume, and its design's registration."""

from mlxscore.runs.folder import RunFolder, locked
from mlxscore.runs.manifest import MANIFEST, Manifest, new_manifest, read_manifest
from mlxscore.runs.registration import (
    Lock,
    commit_of,
    lock_digest,
    lock_path,
    new_lock,
    read_lock,
    registered_commit,
)
from mlxscore.runs.rows import in_plan_order, places

__all__ = [
    "MANIFEST",
    "Lock",
    "Manifest",
    "RunFolder",
    "commit_of",
    "in_plan_order",
    "lock_digest",
    "lock_path",
    "locked",
    "new_lock",
    "new_manifest",
    "places",
    "read_lock",
    "read_manifest",
    "registered_commit",
]
