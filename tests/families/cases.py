"""The families and models that are held against torch, and the part of them that CI runs."""

import json
import os
import random
from pathlib import Path

import yaml

from mlxscore.checkpoints import load_model, resolve
from mlxscore.checkpoints.families import FAMILIES
from tests.checkpoints.helpers import IDS, distance
from tests.families.tiny import IN_BOTH_LIBRARIES, save_checkpoint, tiny_config

EVERYTHING = bool(os.environ.get("MLXSCORE_ALL_FAMILIES"))  # `make families` sets it
PUBLISHED = yaml.safe_load(Path(__file__).with_name("published.yaml").read_text())
CHECKED = [name for name in IN_BOTH_LIBRARIES if name in FAMILIES and not FAMILIES[name].refused]


def seeded_part(cases, count, seed=""):
    cases = list(cases)
    return cases if EVERYTHING else random.Random(seed).sample(cases, min(count, len(cases)))


def config_of(name, **settings):
    """The config of a published model or of a family, by name."""
    return tiny_config(**PUBLISHED.get(name, {"family": name}) | settings)


def save_as_written(folder, config):
    """A checkpoint with this very config.json, in place of the one that transformers saves."""
    reference = save_checkpoint(folder, config)
    (folder / "config.json").write_text(json.dumps(config))
    return reference


def error_of(folder, reference):
    checkpoint = resolve(folder)
    return distance(load_model(checkpoint), reference, IDS[:, : checkpoint.context_length])
