"""Files from the Hugging Face Hub, or from its cache when the Hub cannot be reached."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]  # exported lazily

from mlxscore.errors import MlxscoreError

PATIENCE_SECONDS = 10
PATIENCE_WITH_CACHE_SECONDS = 2


def snapshot(
    repo: str, kind: Literal["model", "dataset"], revision: str | None, patterns: Sequence[str]
) -> Path:
    """The folder, named after its commit, with those of the repository's files that match."""
    download = partial(
        huggingface_hub.snapshot_download,
        repo,
        repo_type=kind,
        revision=revision,
        allow_patterns=list(patterns),
    )

    def from_cache() -> Path | None:
        with suppress(errors.LocalEntryNotFoundError):
            return Path(download(local_files_only=True))
        return None

    cached, commit = None, revision
    try:
        cached = from_cache()
        if not cached or cached.name != revision:
            # A branch may have moved. Ask first, since the download itself has no time limit.
            patience = PATIENCE_WITH_CACHE_SECONDS if cached else PATIENCE_SECONDS
            commit = huggingface_hub.repo_info(
                repo, repo_type=kind, revision=revision, timeout=patience
            ).sha
        if cached and cached.name == commit and _is_listed(repo, kind, cached):
            return cached
        folder = Path(download())
        if commit not in (None, folder.name) and folder == cached:
            raise ConnectionError  # the client fell back on a commit known to be out of date
    except (OSError, httpx.HTTPError, errors.HFValidationError, errors.XetDownloadError) as error:
        # A download that failed after listing the files has shown that some are not cached.
        if not cached or commit not in (revision, cached.name) or not from_cache():
            raise MlxscoreError(_explain(error, repo, kind, revision)) from None
        folder = cached
    # A model's own files say what it needs. Of a data set, only the listing says what is all.
    if kind == "dataset" and not (
        _is_listed(repo, kind, folder) or (folder / patterns[0]).is_file()
    ):
        raise MlxscoreError(
            f"The cache may hold only some of the files {patterns[0]} of {repo}, and the Hugging "
            "Face Hub cannot be reached to list them. Try again when it can, or pass a local "
            f"folder, such as {folder}."
        )
    return folder


def _is_listed(repo: str, kind: str, folder: Path) -> bool:
    """Only with a cached listing does the client check that a snapshot lacks none of the files."""
    with suppress(errors.CachedRepoTreeNotFoundError):
        huggingface_hub.get_cached_repo_tree(repo, repo_type=kind, revision=folder.name)
        return True
    return False


def _explain(error: BaseException, repo: str, kind: str, revision: str | None) -> str:
    """Cause and mend. The library's own words stay out, as they can quote a request's headers."""
    match error:
        case errors.LocalEntryNotFoundError() if error.__cause__:
            return _explain(error.__cause__, repo, kind, revision)
        case errors.GatedRepoError():
            page = f"https://huggingface.co/{'datasets/' if kind == 'dataset' else ''}{repo}"
            return (
                f"{repo} is gated. Ask for access at {page} and sign in with `hf auth login`, "
                "or pass a local folder with its files."
            )
        case errors.RevisionNotFoundError():
            return f"{repo} has no revision {revision}. Give one of its branches, tags or commits."
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            return (
                f"{repo} is neither a local path nor a {kind} on the Hugging Face Hub. Check the "
                "spelling; if it is private, sign in with `hf auth login` or pass a local folder."
            )
        case errors.HfHubHTTPError():
            return (
                f"{repo} is not a local path, and the Hugging Face Hub answered HTTP "
                f"{error.response.status_code} for it. Check the name and your access "
                "(`hf auth login`), try later, or pass a local folder."
            )
        case errors.OfflineModeIsEnabled():
            return (
                f"{repo} is not a local path and is not in the cache, and HF_HUB_OFFLINE is set. "
                "Unset it, or pass a local folder."
            )
        case OSError(strerror=str(cause)):
            return f"Cannot store {repo}: {cause}. Set HF_HOME to a writable folder with room."
    return (
        f"{repo} is not a local path and is not in the cache, and the Hugging Face Hub cannot be "
        f"reached ({type(error).__name__}). Check the connection, or pass a local folder."
    )
