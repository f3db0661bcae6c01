"""Freezing a design before any scoring. A hash shows consistency; a git commit shows timing."""

import shutil
import subprocess
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path

from mlxscore.errors import MlxscoreError
from mlxscore.runs.manifest import changed_keys
from mlxscore.storage import json_digest, read_versioned, write_json

FORMAT = 1
OR_EXPLORE = "or add --exploratory for estimates without a verdict"


@dataclass(frozen=True)
class Frozen:
    """The hashes that a registration fixes."""

    design: dict[str, str]  # by top-level key, so that a message can say what changed
    inputs: dict[str, str]
    prompts: str

    @property
    def digest(self) -> str:
        return json_digest(asdict(self))


def lock_path(design: Path) -> Path:
    return design.with_suffix(".lock.json")


def write_lock(lock: Path, frozen: Frozen) -> None:
    if not lock.exists():
        now = datetime.now(UTC).isoformat(timespec="seconds")
        record = {"format": FORMAT, "digest": frozen.digest, "registered": now}
        write_json(lock, record | asdict(frozen))
    elif changed := _changes(lock, frozen):
        raise MlxscoreError(
            f"{lock} registers another design: {changed} changed since. If nothing has been "
            "scored, delete it and register again; otherwise copy the design to a new name."
        )


def check_registration(design: Path, frozen: Frozen) -> str | None:
    """Refuse a design that is not as registered. Gives the commit that holds it, if in git."""
    lock = lock_path(design)
    if not lock.exists():
        raise MlxscoreError(
            f"{design} is not registered. Run `mlxscore register` on it, {OR_EXPLORE}."
        )
    if changed := _changes(lock, frozen):
        raise MlxscoreError(
            f"{design} is not as it was registered: {changed} changed since. "
            f"Undo the change, {OR_EXPLORE}."
        )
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


def _changes(lock: Path, frozen: Frozen) -> str:
    registered = read_versioned(lock, FORMAT)
    changed = [f"its {key}" for key in changed_keys(registered["design"], frozen.design)]
    changed += changed_keys(registered["inputs"], frozen.inputs)
    if registered["prompts"] != frozen.prompts:
        changed.append("the prompts")
    return ", ".join(changed)
