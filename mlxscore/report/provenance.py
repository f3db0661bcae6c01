"""The manifest as a page shows it. Pages are sent to others, so local folders are left out."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from mlxscore.items.sources import short_names

# The folders of an absolute path within a sentence. Their names may hold spaces.
_FOLDERS = re.compile(r"""(?<![^\s('"])~?/(?:[^/:;\n]*[^/:;\s]/)+""")


def without_folders(manifest: Mapping[str, Any]) -> dict[str, Any]:
    jobs, inputs = manifest["jobs"], manifest["inputs"]
    short = _shortened(inputs) | _shortened(job["model"] for job in jobs.values())
    return {
        **manifest,
        "inputs": {short.get(name, name): digest for name, digest in inputs.items()},
        "jobs": {
            name: {**job, "model": short.get(job["model"], job["model"])}
            for name, job in jobs.items()
        },
        "notes": [_FOLDERS.sub("…/", note) for note in manifest["notes"]],
    }


def _shortened(names: Iterable[str]) -> dict[str, str]:
    absolute = sorted({name for name in names if name.startswith(("/", "~"))})
    return {path: f"…/{name}" for name, path in short_names(absolute).items()}
