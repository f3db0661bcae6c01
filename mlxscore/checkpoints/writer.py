"""Writing a model folder: whole or not at all, once, and never over other data."""

import glob
import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlx.core as mx
from filelock import FileLock, Timeout
from huggingface_hub import split_state_dict_into_shards_factory

from mlxscore.checkpoints.checkpoint import FORMAT, RECORD, Checkpoint, read_record, require_intact
from mlxscore.checkpoints.families import Config
from mlxscore.checkpoints.weights import Tensors
from mlxscore.errors import MlxscoreError
from mlxscore.storage import file_digest, json_digest, read_json, write_atomically, write_json
from mlxscore.tokens import Tokenizer

SHARD_BYTES = 2**29  # bounds the memory in use, and the work that an interruption loses


@dataclass(frozen=True)
class Written:
    folder: Path
    reused: bool  # the folder already held this very result


def write_model(
    source: Checkpoint,
    dest: Path,
    *,
    tensors: Tensors,
    tokenizer: Tokenizer,
    recipe: Mapping[str, Any],
    config_changes: Config,
) -> Written:
    """Write `tensors`, such as `source.tensors() | replaced`, as a model folder.

    `recipe` goes into the record, and holds whatever else decides the result. `tensors` is emptied
    on the way, so that lazy ones never fill the memory, and cost nothing if the work is done.
    """
    dest = Path(dest).expanduser().resolve()
    identity = {
        "source_weights": source.weights_digest,
        "tokenizer": tokenizer.digest,
        "recipe": json.loads(json.dumps(recipe)),
    }
    shards = split_state_dict_into_shards_factory(
        dict(sorted(tensors.items())),
        get_storage_size=lambda tensor: tensor.nbytes,
        filename_pattern="model{suffix}.safetensors",
        max_shard_size=SHARD_BYTES,
    )
    work = json_digest([identity, shards.filename_to_tensors])
    staging = dest.with_name(f".{dest.name}.{work[:12]}.partial")
    lock = dest.with_name(f".{dest.name}.lock")
    try:
        if finished := _finished(dest, identity):
            return finished
        with FileLock(lock, timeout=0):
            if finished := _finished(dest, identity):
                return finished
            for other in dest.parent.glob(f".{glob.escape(dest.name)}.{'[0-9a-f]' * 12}.partial"):
                if other != staging:  # another recipe's, since abandoned
                    shutil.rmtree(other)
            staging.mkdir(exist_ok=True)
            _write_shards(staging, tensors, shards)
            _write_configs(staging, source, config_changes)
            tokenizer.save(staging)
            if (template := tokenizer.folder / "chat_template.json").exists():
                shutil.copyfile(template, staging / template.name)
            origin = {"format": FORMAT, "source": source.source, "revision": source.revision}
            record = origin | identity | {"files": _synced_digests(staging)}
            write_json(staging / RECORD, record)
            staging.rename(dest)  # fails rather than replace a folder that holds anything
            lock.unlink()  # safe now: whoever comes next finds the folder finished
    except Timeout:
        raise MlxscoreError(f"Another process is writing {dest}. Wait for it to end.") from None
    except OSError as error:
        kept = f" Finished shards are kept in {staging}." if staging.exists() else ""
        raise MlxscoreError(
            f"Cannot write {dest}: {error.strerror}. Make room or choose another place, "
            f"and run the command again.{kept}"
        ) from None
    return Written(dest, reused=False)


def _finished(dest: Path, identity: dict[str, Any]) -> Written | None:
    if not dest.exists() or (dest.is_dir() and not any(dest.iterdir())):
        return None
    record = read_record(dest)
    if not record:
        raise MlxscoreError(f"{dest} already holds other data. Choose a new or empty folder.")
    if differing := [key.replace("_", " ") for key in identity if record[key] != identity[key]]:
        raise MlxscoreError(
            f"{dest} already holds a model made from {record['source']}, which differs in "
            f"{' and '.join(differing)}. Choose another folder, or delete this one."
        )
    require_intact(dest, record, list(record["files"]))
    return Written(dest, reused=True)


def _write_shards(folder: Path, tensors: Tensors, shards: Any) -> None:
    partial = folder / ".shard.partial"
    for file, names in shards.filename_to_tensors.items():
        shard = {name: tensors.pop(name) for name in names}
        if (folder / file).exists():  # from before an interruption
            continue
        for tensor in shard.values():
            mx.eval(tensor)
        try:
            with partial.open("wb") as stream:
                mx.save_safetensors(stream, shard, metadata={"format": "pt"})
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(folder / file)
        finally:
            partial.unlink(missing_ok=True)
    if shards.is_sharded:
        index = {"metadata": shards.metadata, "weight_map": shards.tensor_to_filename}
        write_json(folder / "model.safetensors.index.json", index)


def _write_configs(folder: Path, source: Checkpoint, changes: Config) -> None:
    config = source.config | changes
    config.pop("auto_map", None)  # names code that is not copied
    write_atomically(folder / "config.json", json.dumps(config, indent=2).encode())
    if (generation := source.folder / "generation_config.json").exists():
        token_ids = {key: value for key, value in changes.items() if key.endswith("_token_id")}
        write_json(folder / generation.name, read_json(generation) | token_ids)


def _synced_digests(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.glob("[!.]*") if path.name != RECORD)
    for path in files:
        with path.open("rb") as stream:
            os.fsync(stream.fileno())
    return {path.name: file_digest(path) for path in files}
