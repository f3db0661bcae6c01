"""Starting a study: a design to fill in, and its registration."""

import shutil
from importlib.resources import files
from pathlib import Path

from mlxscore.errors import MlxscoreError

DATA = Path(str(files("mlxscore") / "data"))


def init(study: str, folder: str | Path) -> Path:
    """Copy a study's commented design into a folder, and give the design's path."""
    if study not in (known := ("option-order", "reference-likelihood")):
        raise MlxscoreError(f"There is no study {study!r}. Choose {' or '.join(known)}.")
    folder = Path(folder)
    sources = sorted((DATA / study).iterdir())
    if taken := [source.name for source in sources if (folder / source.name).exists()]:
        raise MlxscoreError(f"{folder} already has {taken[0]}. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for source in sources:
        shutil.copyfile(source, folder / source.name)
    return folder / "design.toml"


def register(design: str | Path) -> Path:
    """Freeze a design with its items, prompts and weights, and give the lock file's path."""
    from mlxscore.pipeline.locks import write_lock  # opens models, which `init` has no need of

    return write_lock(Path(design))
