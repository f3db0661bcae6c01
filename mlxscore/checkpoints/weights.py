"""Weight files: finding, checking, hashing and opening them."""

import os
import pickle
import re
import time
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import cast

import mlx.core as mx
from filelock import FileLock
from huggingface_hub import constants
from safetensors import SafetensorError, safe_open

from mlxscore.errors import MlxscoreError
from mlxscore.storage import file_digest, json_digest, read_json, write_atomically

Tensors = dict[str, mx.array]

CACHE = Path(constants.HF_ASSETS_CACHE) / "mlxscore"
QUICKLY_HASHED_BYTES = 2**24
CLOCK_TICK_SECONDS = 2  # of the coarsest file system


def find_weight_files(folder: Path) -> list[Path]:
    """The files that transformers would read, in its order of preference."""
    for stem, suffix in (("model", ".safetensors"), ("pytorch_model", ".bin")):
        if (single := folder / f"{stem}{suffix}").exists():
            return [single]
        index = folder / f"{stem}{suffix}.index.json"
        names = set(read_json(index).get("weight_map", {}).values()) if index.exists() else set()
        # mlx-vlm has copied a source's index beside the fewer shards of its quantised model.
        if not any((folder / name).exists() for name in names):
            names = _numbered_shards(folder, stem, suffix) or names
        if missing := sorted(name for name in names if not (folder / name).exists()):
            raise MlxscoreError(f"{folder} lacks {', '.join(missing)}. Copy or download it again.")
        if names:
            return [folder / name for name in sorted(names)]
    raise MlxscoreError(
        f"{folder} has no weights: neither model.safetensors nor pytorch_model.bin, whole or in "
        "shards. Pass a folder written by `save_pretrained` or by mlx-lm."
    )


def _numbered_shards(folder: Path, stem: str, suffix: str) -> set[str]:
    """All the shards that the names of those in the folder imply."""
    return {
        f"{stem}-{number:05}-of-{numbered[1]}{suffix}"
        for path in folder.glob(f"{stem}-*{suffix}")
        if (numbered := re.search(r"-of-(\d{5})\.", path.name))
        for number in range(1, int(numbered[1]) + 1)
    }


def open_tensors(files: Iterable[Path]) -> Tensors:
    """Lazy arrays: each is read when first evaluated, and freed with its last reference."""
    tensors: Tensors = {}
    for file in files:
        shard = file if file.suffix == ".safetensors" else _unpickled(file)
        try:
            safe_open(shard, "numpy")  # checks that the file is as long as its header says
            tensors |= cast(Tensors, mx.load(str(shard)))
        except (SafetensorError, OSError, RuntimeError) as error:
            raise MlxscoreError(
                f"{shard} is truncated or damaged ({error}). Copy or download it again; "
                "in a git clone, run `git lfs pull`."
            ) from None
    return tensors


def remembered_digest(path: Path) -> str:
    """A file's sha256. A large file is hashed again only once it has been written to."""
    stat = path.stat()
    # A file written within the clock's last tick could change again and keep its timestamps.
    if stat.st_size < QUICKLY_HASHED_BYTES or time.time() - stat.st_ctime < CLOCK_TICK_SECONDS:
        return file_digest(path)
    state = [str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    memo = CACHE / "digests" / json_digest(state)
    with suppress(OSError):
        return memo.read_text()
    digest = file_digest(path)
    with suppress(OSError):  # a read-only cache only costs time
        memo.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(memo, digest.encode())
    return digest


def _unpickled(file: Path) -> Path:
    """The cached safetensors form of a torch pickle, made on first use."""
    shard = CACHE / "unpickled" / f"{remembered_digest(file)}.safetensors"
    if shard.exists():
        return shard
    partial = shard.with_suffix(".partial")
    try:
        with FileLock(shard.with_suffix(".lock")):
            if not shard.exists():
                _unpickle(file, partial)
                with partial.open("rb") as written:
                    os.fsync(written.fileno())
                partial.replace(shard)
    except (OSError, SafetensorError) as error:
        raise MlxscoreError(
            f"Cannot convert {file} into {shard.parent} ({error}). "
            "Set HF_HOME to a writable folder with room."
        ) from None
    return shard


def _unpickle(file: Path, dest: Path) -> None:
    try:
        import torch
        from safetensors.torch import save_file
    except ImportError:
        raise MlxscoreError(
            f"{file} is a torch pickle, and reading it needs torch. Run `pip install torch`, "
            "or save the model as safetensors."
        ) from None
    try:
        tensors = torch.load(file, "cpu", weights_only=True, mmap=zipfile.is_zipfile(file))
        storages = set()
        for name, tensor in tensors.items():
            # Tied tensors share their memory, which safetensors refuses.
            storage = tensor.untyped_storage().data_ptr()
            tensors[name] = (tensor.clone() if storage in storages else tensor).contiguous()
            storages.add(storage)
    except (pickle.UnpicklingError, AttributeError, EOFError, OSError, RuntimeError):
        raise MlxscoreError(
            f"{file} is truncated, or holds more than tensors, and mlxscore runs no code from a "
            "checkpoint. Copy it again, or save the model as safetensors."
        ) from None
    save_file(tensors, dest)
