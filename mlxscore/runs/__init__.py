"""The run folder: its manifest, the shards that let it resume, and its design's registration."""

from mlxscore.runs.folder import RunFolder, locked
from mlxscore.runs.manifest import Manifest, new_manifest, read_manifest
from mlxscore.runs.registration import Frozen, check_registration, commit_of, lock_path, write_lock

__all__ = [
    "Frozen",
    "Manifest",
    "RunFolder",
    "check_registration",
    "commit_of",
    "lock_path",
    "locked",
    "new_manifest",
    "read_manifest",
    "write_lock",
]
