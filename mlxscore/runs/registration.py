"""Freezing a design before any scoring. A hash shows consistency; a git commit shows timing."""

import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, JsonValue

from mlxscore.errors import MlxscoreError
from mlxscore.storage import json_digest, read_versioned

Lock = dict[str, Any]

FORMAT = 2
FROZEN = ("design", "inputs", "prompts", "jobs")  # what the digest covers
OR_EXPLORE = "or add --exploratory for estimates without a verdict"


class LockShape(BaseModel):
    """Format 1 has a hash for each key of the design, inputs by their paths, and no jobs."""

    format: int
    digest: str
    design: dict[str, JsonValue]
    inputs: dict[str, str]
    prompts: str
    jobs: dict[str, dict[str, str | None]] = {}
    stated: dict[str, JsonValue] = {}  # in a manifest: the design that format 1's hashes are of


def lock_path(design: Path) -> Path:
    return design.with_suffix(".lock.json")


def lock_digest(lock: Lock) -> str:
    return json_digest({key: lock[key] for key in FROZEN if key in lock})


def new_lock(**frozen: object) -> Lock:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return {"format": FORMAT, "digest": lock_digest(frozen), "registered": now, **frozen}


def read_lock(design: Path) -> Lock:
    if not (path := lock_path(design)).exists():
        raise MlxscoreError(
            f"{design} is not registered. Run `mlxscore register` on it, {OR_EXPLORE}."
        )
    lock = read_versioned(path, FORMAT, {1: LockShape, 2: LockShape})
    if lock_digest(lock) != lock["digest"]:
        raise MlxscoreError(f"{path} is damaged: it does not match its own digest. Restore it.")
    return lock


def registered_commit(design: Path) -> str | None:
    """The commit that holds a design and its lock. In a git repository there must be one."""
    lock = lock_path(design)
    commit = commit_of(design, lock)
    if not commit and any((folder / ".git").exists() for folder in design.resolve().parents):
        raise MlxscoreError(
            f"{design} and {lock.name} are in a git repository, and not committed as they stand. "
            f"Commit both, {OR_EXPLORE}."
        )
    return commit


def commit_of(*files: Path) -> str | None:
    """The last commit that touched these files, if it holds them all as they stand."""
    paths = [str(file.resolve()) for file in files]

    def git(*arguments: str) -> subprocess.CompletedProcess[str]:
        command = ["git", "--literal-pathspecs", *arguments, "--", *paths]
        return subprocess.run(command, cwd=Path(paths[0]).parent, capture_output=True, text=True)

    if (
        not shutil.which("git")
        or git("ls-files", "--error-unmatch").returncode
        or git("diff", "--quiet", "HEAD").returncode
    ):
        return None
    return git("log", "-1", "--format=%H").stdout.strip() or None
