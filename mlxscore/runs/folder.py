"""A run's tables on disk. Until a table is whole its new rows lie in shards, each written once.

No file is trusted without its hash: a table's is in the manifest, and a shard's is its name.
"""

import hashlib
import io
import logging
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import polars as pl
from filelock import FileLock, Timeout

from mlxscore.errors import MlxscoreError
from mlxscore.runs.manifest import MANIFEST, Manifest, read_manifest
from mlxscore.runs.rows import in_plan_order, without_repeats
from mlxscore.storage import file_digest, write_atomically, write_json

log = logging.getLogger(__name__)

SAVE_SECONDS = 10
SHARDS, LOCK = "shards", ".lock"
OUTPUTS = ("*.csv", "*.html", "*.json", "*.parquet", "exports", SHARDS)
FORMAT_1_PLACES = ("job", "request")  # columns of its shards, which the keys make needless
REPEAT = "repeat the command that made the run"


@contextmanager
def locked(path: Path) -> Iterator["RunFolder"]:
    """The system frees the lock when its process dies, so none is ever stale."""
    lock = FileLock(path / LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise _busy(path) from None
    try:
        yield RunFolder(path)
    finally:
        lock.release()


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def manifest(self) -> Manifest | None:
        return read_manifest(self.path) if (self.path / MANIFEST).exists() else None

    def check_usable(self) -> None:
        """Refuse a place where no run can go, without making or changing anything."""
        nearest = next(each for each in (self.path, *self.path.parents) if each.exists())
        if not nearest.is_dir():
            raise MlxscoreError(f"{nearest} is a file. Choose a folder for --out.")
        if not os.access(nearest, os.W_OK):
            raise MlxscoreError(f"{nearest} cannot be written to. Choose another --out.")
        if (self.path / LOCK).exists():
            with locked(self.path):
                pass
        others = sorted(file.name for pattern in OUTPUTS for file in self.path.glob(pattern))
        if others and not self.manifest():
            raise MlxscoreError(
                f"{self.path} holds other data, such as {others[0]}, which a run could overwrite. "
                "Choose a new or empty folder for --out."
            )

    def claim(
        self,
        manifest: Manifest,
        before: Manifest | None,
        planned: Mapping[str, pl.DataFrame],
        scored: Collection[str],
    ) -> None:
        """Make this the run here, in place of `before`, whose `scored` tables it keeps."""
        if self.manifest() != before:
            raise _busy(self.path)
        earlier = before["files"] if before else {}
        files = {name: earlier[name] for name in earlier if Path(name).stem in scored}
        contents = {self._file(name): _parquet(frame) for name, frame in planned.items()}
        files |= {file.name: _digest(content) for file, content in contents.items()}
        write_json(self.path / MANIFEST, manifest | {"files": dict(sorted(files.items()))})
        (self.path / SHARDS).mkdir(exist_ok=True)  # shows that any report here is of an older stage
        for file, content in contents.items():
            write_atomically(file, content)
        for table in scored:
            self._set_damaged_aside(table)

    def record(self, job: str, section: str = "jobs", **facts: object) -> None:
        """Add to a job's entry in a section of the manifest."""
        manifest = read_manifest(self.path)
        manifest.setdefault(section, {}).setdefault(job, {}).update(facts)
        write_json(self.path / MANIFEST, manifest)

    def finished(self, table: str) -> list[pl.DataFrame]:
        """The table as it was last finished, if that is intact."""
        with suppress(MlxscoreError):
            return [self._read_table(table, read_manifest(self.path))]
        return []

    def saved(self, table: str) -> list[pl.DataFrame]:
        """The table's rows that need no more scoring."""
        return self.finished(table) + self._read_shards(table)

    def whole(self, table: str, keys: pl.DataFrame) -> pl.DataFrame:
        """The saved row for each of these keys, all of which have been scored."""
        rows = in_plan_order(keys, self.saved(table))
        if rows.height != keys.height:
            raise self._lost_scores(table)
        return rows

    @contextmanager
    def saving(self, table: str) -> Iterator[Callable[[pl.DataFrame], None]]:
        """Gives a function that takes rows. They are saved every few seconds and on any exit."""
        waiting: list[pl.DataFrame] = []
        last_saved = time.monotonic()

        def save() -> None:
            nonlocal last_saved
            if waiting:
                rows = pl.concat(waiting)
                waiting.clear()
                self._write_shard(table, rows)
            last_saved = time.monotonic()

        def add(rows: pl.DataFrame) -> None:
            waiting.append(rows)
            if time.monotonic() - last_saved >= SAVE_SECONDS:
                save()

        try:
            yield add
        finally:
            save()

    def finish(self, keys: Mapping[str, pl.DataFrame]) -> None:
        """Write the tables that have these keys, and only then delete the shards."""
        for table, planned in keys.items():
            earlier, whole = self.finished(table), self.whole(table, planned)
            if self._lacks_rescored(whole):
                raise self._lost_scores(table)
            if earlier and whole.equals(earlier[0]):
                continue
            # A crash between the table and its hash leaves only the shards to go by.
            for rows in earlier:
                self._write_shard(table, rows)
            file, content, manifest = self._file(table), _parquet(whole), read_manifest(self.path)
            write_atomically(file, content)
            files = manifest["files"] | {file.name: _digest(content)}
            write_json(self.path / MANIFEST, manifest | {"files": dict(sorted(files.items()))})
        shutil.rmtree(self.path / SHARDS, ignore_errors=True)

    def read_tables(self, manifest: Manifest) -> dict[str, pl.DataFrame]:
        """Every table, the unfinished ones as far as they go. One that is lost is refused."""
        names = [*manifest["tables"], *(Path(name).stem for name in manifest["files"])]
        tables = {name: self._read_table(name, manifest) for name in dict.fromkeys(names)}
        unfinished = sorted(folder.name for folder in self.path.glob(f"{SHARDS}/*/"))
        for name in unfinished:
            if shards := self._read_shards(name):
                tables[name] = without_repeats([*self.finished(name), *shards])
                if "exact" in tables[name] and not tables[name]["exact"].all():
                    raise MlxscoreError(
                        f"{self.path} is unfinished, and its float16 scores may still hold close "
                        f"calls and overflows. To settle them, {REPEAT}."
                    )

        found = sum(rows.height for name, rows in tables.items() if name not in manifest["tables"])
        expected = sum(job["requests"] for job in manifest["jobs"].values())
        # Format 1 does not say which tables it finished, but it is unfinished only with shards.
        lost = manifest["format"] == 1 and not unfinished and found < expected
        if lost or (expected and not found):
            raise MlxscoreError(
                f"{self.path} holds {found:,} of its {expected:,} scores. Restore scores.parquet "
                f"or any other table that was removed, or {REPEAT}."
            )
        return tables

    def _lost_scores(self, table: str) -> MlxscoreError:
        return MlxscoreError(
            f"Some scores went missing from {self._shards(table)} during the run. "
            "Repeat the command to score them again."
        )

    def _lacks_rescored(self, rows: pl.DataFrame) -> bool:
        """If a shard of exact rows is lost, the float16 rows that they replaced fill the gap."""
        if "exact" not in rows:
            return False
        rescored = sum(job["rescored"] for job in read_manifest(self.path)["mixed"].values())
        return bool(rows.filter("exact")["fast_logprob"].count() < rescored)

    def _file(self, table: str) -> Path:
        return self.path / f"{table}.parquet"

    def _shards(self, table: str) -> Path:
        return self.path / SHARDS / table

    def _shard_files(self, table: str) -> dict[Path, bool]:
        """Each, with whether it is intact."""
        files = sorted(self._shards(table).glob("[!.]*.parquet"))
        return {file: file_digest(file) == file.stem for file in files}

    def _read_table(self, table: str, manifest: Manifest) -> pl.DataFrame:
        file = self._file(table)
        if not file.is_file():
            raise MlxscoreError(f"{self.path} lacks {file.name}. Restore it, or {REPEAT}.")
        if _digest(content := file.read_bytes()) == manifest["files"].get(file.name):
            with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
                return pl.read_parquet(content)
        raise MlxscoreError(
            f"{file} is damaged, or is not the one that this run wrote. Restore it, or {REPEAT}."
        )

    def _read_shards(self, table: str) -> list[pl.DataFrame]:
        """Those with the same columns are joined into one frame."""
        shards = [
            pl.read_parquet(file.read_bytes()).drop(FORMAT_1_PLACES, strict=False)
            for file, is_intact in self._shard_files(table).items()
            if is_intact
        ]
        shards.sort(key=lambda rows: rows.columns)
        return [pl.concat(alike) for _, alike in groupby(shards, lambda rows: rows.schema)]

    def _write_shard(self, table: str, rows: pl.DataFrame) -> None:
        content = _parquet(rows)
        self._shards(table).mkdir(parents=True, exist_ok=True)
        write_atomically(self._shards(table) / f"{_digest(content)}.parquet", content)

    def _set_damaged_aside(self, table: str) -> None:
        files = self._shard_files(table) | {self._file(table): bool(self.finished(table))}
        for file, is_intact in files.items():
            if file.exists() and not is_intact:
                log.warning("%s is damaged. It is set aside, and its rows count as unscored.", file)
                file.replace(file.with_suffix(".damaged"))


def _busy(path: Path) -> MlxscoreError:
    return MlxscoreError(
        f"Another process is working in {path}. Wait for it, or choose another folder."
    )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _parquet(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    frame.rechunk().write_parquet(buffer)
    return buffer.getvalue()
