"""A list of items to leave out, each with its reason."""

from pathlib import Path
from unicodedata import normalize

from mlxscore.errors import MlxscoreError
from mlxscore.items.text import read_json_values


def read_exclusions(path: Path) -> dict[str, str]:
    """The reasons by id. Keys that start with `_` are comments."""
    values = [value for _, value in read_json_values(path)]
    if len(values) != 1 or not isinstance(values[0], dict):
        raise MlxscoreError(
            f"{path} must hold one JSON object from id to reason, "
            'such as {"mmlu-3484": "two options are equal"}.'
        )
    reasons = {key.strip(): value for key, value in values[0].items() if not key.startswith("_")}
    for item_id, reason in reasons.items():
        if not isinstance(reason, str):
            raise MlxscoreError(
                f"{path}: {item_id!r} has no reason in words. Give one, "
                "or start the key with `_` if it is a comment."
            )
    # Items' ids are composed too, and would not match a decomposed one.
    return {normalize("NFC", item_id): reason.strip() for item_id, reason in reasons.items()}
