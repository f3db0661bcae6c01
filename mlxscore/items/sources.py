"""From what a user names to files on disk: a file, a folder, a glob or a path on the Hub."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from mlxscore.errors import MlxscoreError
from mlxscore.items.table import SUFFIXES
from mlxscore.items.text import counted, first_few

PINNED_REVISIONS = {
    "facebook/belebele": "7899cdfa4e1e0d733fd77c848e2c273cb1d32be2",
    "cais/mmlu": "c30699e8356da336a370243923dbaf21066bb9fe",
    "Eurolingua/mmlux": "6412d5d5d03a7b31d02f4ba34b787c2e7939a800",
    "CohereLabs/Global-MMLU": "0e619dbeb34206cd48705a1a0ea7fb21cae09993",
}
_HUB_PATH = re.compile(r"hf://datasets/([^/@]+/[^/@]+)(?:@([^/]+))?/(.+?)/?")
_HUB_FORM = "hf://datasets/OWNER/NAME@REVISION/PATH"


def find_files(source: str, root: Path, split: str = "test") -> tuple[list[Path], list[str]]:
    """The files, and notes on any left out. Of a folder that holds several splits, take `split`."""
    folder, pattern = _download(source) if source.startswith("hf:") else (root, source)
    path = folder / Path(pattern).expanduser()
    if path.is_file():
        return [path], []
    if path.is_dir():
        found = [p for p in path.rglob("*") if not _is_hidden(p.relative_to(path))]
    else:
        # Unlike Path.glob, this takes absolute patterns.
        names = glob.glob(str(Path(pattern).expanduser()), root_dir=folder, recursive=True)  # noqa: PTH207
        found = [folder / name for name in names]
    files = sorted(p for p in found if p.suffix.lower() in SUFFIXES and p.is_file())
    if not files:
        raise MlxscoreError(
            f"Found no JSONL, JSON, CSV, TSV or Parquet file at {path}. Name a file, a folder, "
            f"a glob, or a dataset file on the Hub as {_HUB_FORM}."
        )
    if not path.is_dir():
        return files, []
    chosen = [p for p in files if split in re.split(r"[\W_]+", str(p.relative_to(path)))] or files
    left = [p.name for p in sorted(set(files) - set(chosen))]
    note = f"{source}: read the {split} split, and not {counted(len(left), 'other file')}"
    return chosen, [f"{note} ({first_few(left, 3)})."] if left else []


def short_names(paths: Sequence[str], stems: bool = False) -> dict[str, str]:
    """Call each path by as few of its last parts as tell it from the others."""
    parts = [
        (*path.parent.parts, (path.stem if stems else path.name) or Path(path).resolve().name)
        for path in map(PurePath, paths)
    ]
    for depth in range(1, max(map(len, parts), default=0) + 1):
        names = [str(PurePath(*each[-depth:])) for each in parts]
        if len(set(names)) == len(paths):
            return dict(zip(names, paths, strict=True))
    if len(set(paths)) < len(paths):
        raise MlxscoreError(f"{max(paths, key=paths.count)} is given twice. Give it once.")
    return {path: path for path in paths}


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _download(source: str) -> tuple[Path, str]:
    from mlxscore import hub  # slow to import, and local files do not need it

    if not (found := _HUB_PATH.fullmatch(source)):
        raise MlxscoreError(f"{source} does not name a dataset file. Write {_HUB_FORM}.")
    repo, revision, pattern = found.groups()
    revision = revision or PINNED_REVISIONS.get(repo)
    return hub.snapshot(repo, "dataset", revision, [pattern, f"{pattern}/*"]), pattern
