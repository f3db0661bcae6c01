"""From what a user names to files on disk: a file, a folder, a glob or a path on the Hub."""

import glob
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePath

from mlxscore.errors import MlxscoreError
from mlxscore.items.formats import FORMATS, SUFFIXES
from mlxscore.items.splits import choose_split, split_of
from mlxscore.items.text import counted, first_few

PINNED_REVISIONS = {
    "facebook/belebele": "7899cdfa4e1e0d733fd77c848e2c273cb1d32be2",
    "cais/mmlu": "c30699e8356da336a370243923dbaf21066bb9fe",
    "Eurolingua/mmlux": "6412d5d5d03a7b31d02f4ba34b787c2e7939a800",
    "CohereLabs/Global-MMLU": "0e619dbeb34206cd48705a1a0ea7fb21cae09993",
}
_HUB_PATH = re.compile(r"hf://datasets/([^/@]+/[^/@]+)(?:@([^/]+))?/(.+?)/?")
_HUB_FORM = "hf://datasets/OWNER/NAME@REVISION/PATH"
_SHARD = re.compile(r"(.*)-\d{5}-of-(\d{5})\b")
_OTHER_TABLES = (".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".arrow", ".feather")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zstd", ".lz4", ".zip")


def find_files(
    source: str,
    root: Path,
    split: str = "test",
    *,
    wanted: Callable[[Path], bool] | None = None,
    described: str = FORMATS,
) -> tuple[list[Path], list[str]]:
    """The files, and notes on any left out. Of a folder that holds several splits, take `split`."""
    folder, pattern = _download(source) if source.startswith("hf:") else (root, source)
    pattern = os.path.expanduser(pattern)  # noqa: PTH111  Path's raises on `~$quiz.xlsx`
    path = folder / pattern
    if os.path.isfile(path):  # noqa: PTH113  Path.is_file raises if the name is too long
        return [path], []
    if is_folder := os.path.isdir(path):  # noqa: PTH112
        found = sorted(_files_under(path, set()))
    else:
        # Unlike Path.glob, this takes absolute patterns.
        names = glob.glob(str(Path(pattern)), root_dir=folder, recursive=True)  # noqa: PTH207
        found = sorted({folder / name for name in names if not _is_hidden(Path(name).name)})
    # A table that cannot be read is among them, so that it is refused and not passed over.
    files = [file for file in found if (wanted or is_table)(file) and not file.is_dir()]
    if not files:
        raise MlxscoreError(
            f"Found no {described} file at {path}. Name a file, a folder, "
            f"a glob, or a dataset file on the Hub as {_HUB_FORM}."
        )
    notes = []
    searched = {parent for file in files for parent in file.parents}
    if others := sorted(set(found) - set(files) - searched):
        notes.append(f"{source}: did not read {first_few([other.name for other in others])}.")
    base = path if is_folder else Path(os.path.commonpath([file.parent for file in files]))
    by_name = {str(file.relative_to(base)): file for file in files}
    if is_folder:
        chosen = choose_split(by_name, split)
    else:
        chosen = list(by_name) if len(set(map(split_of, by_name)) - {None}) < 2 else None
    if chosen is None:
        # One file of each split leads the list, which may be cut short.
        examples = {split_of(name): name for name in reversed(by_name)}.values()
        listed = list(dict.fromkeys([*sorted(examples), *by_name]))
        raise MlxscoreError(
            f"{source} seems to hold several splits: {first_few(listed)}. "
            "Name the file to be read, or a glob that matches the files of one split."
        )
    if is_folder:
        _require_all_shards(source, chosen)
    if left := [by_name[name].name for name in sorted(set(by_name) - set(chosen))]:
        notes.append(
            f"{source}: read the {split_of(chosen[0])} split, "
            f"and not {counted(len(left), 'other file')} ({first_few(left, 3)})."
        )
    return [by_name[name] for name in chosen], notes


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


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$"))  # Excel keeps `~$quiz.xlsx` beside an open workbook


def is_table(path: Path) -> bool:
    inner = path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path
    return inner.suffix.lower() in (*SUFFIXES, *_OTHER_TABLES)


def _files_under(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Unlike Path.rglob, this follows links to folders and does not skip one it cannot open."""
    visited.add(folder.resolve())
    try:
        entries = sorted(folder.iterdir(), key=lambda entry: (entry.is_symlink(), entry))
    except OSError as error:
        raise MlxscoreError(f"Cannot read {folder}: {error.strerror}. Check the path.") from error
    for entry in entries:
        if _is_hidden(entry.name):
            continue
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in visited:
            yield from _files_under(entry, visited)


def _require_all_shards(source: str, names: Sequence[str]) -> None:
    shards = Counter(found.groups() for found in map(_SHARD.match, names) if found)
    for (stem, total), count in shards.items():
        if count < int(total):
            raise MlxscoreError(
                f"{source} has {count} of the {int(total)} files {stem}-*-of-{total}. "
                "Download the rest, or name those that are there with a glob."
            )


def _download(source: str) -> tuple[Path, str]:
    from mlxscore import hub  # slow to import, and local files do not need it

    if not (found := _HUB_PATH.fullmatch(source)):
        raise MlxscoreError(f"{source} does not name a dataset file. Write {_HUB_FORM}.")
    repo, revision, pattern = found.groups()
    revision = revision or PINNED_REVISIONS.get(repo)
    # To the Hub's client `**/` needs a folder, where a glob also takes none.
    wanted = pattern.replace("**/", "*")
    return hub.snapshot(repo, "dataset", revision, [wanted, f"{wanted}/*"]), pattern
