"""A run's tables on disk. Until a table is whole its rows lie in shards, each written once."""

import hashlib
import io
import logging
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from filelock import FileLock, Timeout

from mlxscore.errors import MlxscoreError
from mlxscore.runs.manifest import MANIFEST, Manifest, differences, read_manifest
from mlxscore.storage import file_digest, write_atomically, write_json

log = logging.getLogger(__name__)

SAVE_SECONDS = 10
PLACE = ["job", "request"]  # a shard's own columns: where each row stands in the plan
SHARDS = "shards"
OUTPUTS = ("*.csv", "*.html", "*.json", "*.parquet", SHARDS)


@contextmanager
def locked(path: Path) -> Iterator["RunFolder"]:
    """The system frees the lock when its process dies, so none is ever stale."""
    lock = FileLock(path / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise MlxscoreError(
            f"Another process is working in {path}. Wait for it, or choose another folder."
        ) from None
    try:
        yield RunFolder(path)
    finally:
        lock.release()


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def claim(self, manifest: Manifest, parsed: Callable[[Manifest], object]) -> None:
        """Start this run here, or make sure that it is the run already here."""
        if (self.path / MANIFEST).exists():
            stored = read_manifest(self.path)
            if found := differences(stored | {"design": parsed(stored)}, manifest):
                raise MlxscoreError(
                    f"{self.path} holds another run, which differs in {', '.join(found[:6])}. "
                    "Choose another --out, or delete that folder."
                )
        elif others := sorted(p.name for pattern in OUTPUTS for p in self.path.glob(pattern)):
            raise MlxscoreError(
                f"{self.path} holds other data, such as {others[0]}, which a run could overwrite. "
                "Choose a new or empty folder for --out."
            )
        else:
            write_json(self.path / MANIFEST, manifest)

    def has_table(self, table: str) -> bool:
        return self._file(table).exists()

    def write_table(self, table: str, frame: pl.DataFrame) -> None:
        write_atomically(self._file(table), _parquet(frame))

    def saved_places(self, table: str) -> pl.DataFrame:
        """The job and request of each row of an unfinished table that needs no more scoring."""
        shards = [shard.select(PLACE) for shard in self._read_shards(table)]
        return pl.concat(shards) if shards else pl.DataFrame(schema=dict.fromkeys(PLACE, pl.Int64))

    @contextmanager
    def saving(self, table: str) -> Iterator[Callable[[pl.DataFrame], None]]:
        """Gives a function that takes rows. They are saved every few seconds and on any exit."""
        waiting: list[pl.DataFrame] = []
        last_saved = time.monotonic()

        def save() -> None:
            nonlocal last_saved
            if waiting:
                content = _parquet(pl.concat(waiting))
                waiting.clear()
                self._shards(table).mkdir(parents=True, exist_ok=True)
                name = f"{hashlib.sha256(content).hexdigest()}.parquet"
                write_atomically(self._shards(table) / name, content)
            last_saved = time.monotonic()

        def add(rows: pl.DataFrame) -> None:
            waiting.append(rows)
            if time.monotonic() - last_saved >= SAVE_SECONDS:
                save()

        try:
            yield add
        finally:
            save()

    def finish(self, rows: Mapping[str, int]) -> None:
        """Turn the shards into tables of so many rows, and only then delete them."""
        for table, expected in rows.items():
            if self.has_table(table):
                continue
            shards = self._read_shards(table)
            if not shards or (whole := _in_plan_order(shards)).height != expected:
                raise MlxscoreError(
                    f"Some scores went missing from {self._shards(table)} during the run. "
                    "Repeat the command to score them again."
                )
            self.write_table(table, whole)
        shutil.rmtree(self.path / SHARDS, ignore_errors=True)

    def read_tables(self) -> dict[str, pl.DataFrame]:
        """Every table, the unfinished ones as far as they go."""
        tables = {file.stem: _read(file) for file in sorted(self.path.glob("[!.]*.parquet"))}
        for folder in sorted(self.path.glob(f"{SHARDS}/*/")):
            if folder.name not in tables and (shards := self._read_shards(folder.name)):
                tables[folder.name] = _in_plan_order(shards)
        return tables

    def _file(self, table: str) -> Path:
        return self.path / f"{table}.parquet"

    def _shards(self, table: str) -> Path:
        return self.path / SHARDS / table

    def _read_shards(self, table: str) -> list[pl.DataFrame]:
        """A shard's name is its hash."""
        shards = []
        for file in sorted(self._shards(table).glob("[!.]*.parquet")):
            if file_digest(file) == file.stem:
                shards.append(_read(file))
            else:
                log.warning("%s is damaged. It is set aside, and its rows count as unscored.", file)
                file.rename(file.with_suffix(".damaged"))
        return shards


def _in_plan_order(shards: list[pl.DataFrame]) -> pl.DataFrame:
    rows = pl.concat(shards, how="diagonal")
    return rows.unique(PLACE, keep="first").sort(PLACE).drop(PLACE)


def _parquet(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def _read(file: Path) -> pl.DataFrame:
    try:
        return pl.read_parquet(file.read_bytes())
    except pl.exceptions.PolarsError as error:
        raise MlxscoreError(
            f"{file} is damaged ({error}). Restore it, or delete it and repeat the command that "
            "made the run."
        ) from error
