"""Where a model, tokenizer or adapter lies: in a local folder, or on the Hub."""

from collections.abc import Sequence
from pathlib import Path

from mlxscore import hub
from mlxscore.errors import MlxscoreError

TOKENIZER_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
)


def locate(
    source: str | Path,
    revision: str | None,
    root: Path,
    files: Sequence[str],
    pickles: Sequence[str] = (),
) -> tuple[Path, str | None]:
    """The folder of a path, `owner/name` or `owner/name@revision`, and its commit on the Hub.

    `pickles` are downloaded only where the repository has no safetensors among `files`.
    """
    folder = root / Path(source).expanduser()
    if folder.is_dir():
        return folder.resolve(), None
    if folder.exists():
        raise MlxscoreError(f"{folder} is a file. Pass the folder that holds it.")
    repo, _, pinned = str(source).partition("@")
    if repo.startswith((".", "/", "~")) or repo.count("/") > 1:
        raise MlxscoreError(f"There is no folder {folder}. Check the path.")
    revision = pinned or revision
    folder = hub.snapshot(repo, "model", revision, files)
    if pickles and not any(folder.glob("*.safetensors")):
        folder = hub.snapshot(repo, "model", folder.name, [*files, *pickles])
    return folder, folder.name


def resolve_tokenizer(source: str | Path, revision: str | None = None, root: Path = Path()) -> Path:
    """The folder of a tokenizer. No weights are downloaded."""
    return locate(source, revision, root, TOKENIZER_FILES)[0]
