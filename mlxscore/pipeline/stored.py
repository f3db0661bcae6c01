"""The designs that run folders and locks hold, as this version reads them."""

from pathlib import Path

from mlxscore import runs
from mlxscore.pipeline.designs import parse_design
from mlxscore.pipeline.kinds import from_format_1
from mlxscore.plans import Design


def stored_design(manifest: runs.Manifest, folder: Path) -> Design:
    fields = manifest["design"]
    if manifest["format"] == 1:
        fields = from_format_1(fields, manifest["registration"] is not None)
    return parse_design(fields, folder / "manifest.json")
