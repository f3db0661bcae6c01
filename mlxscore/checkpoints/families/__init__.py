"""All that mlxscore corrects in mlx-lm or assumes of it.

`table.py` says it by family. RoPE, sliding windows and unread settings are dealt with for every
family alike, in `rope.py`, `windows.py` and `unread.py`.
"""

from mlxscore.checkpoints.families.family import Config, Family, text_part, unsupported
from mlxscore.checkpoints.families.table import FAMILIES

__all__ = ["FAMILIES", "Config", "Family", "family_of", "text_part", "unsupported"]


def family_of(config: Config) -> Family:
    """The entry that governs this config's language model."""
    family = FAMILIES.get(config["model_type"], Family())
    if family.holds:
        return FAMILIES.get(text_part(config)["model_type"], Family())
    return family
