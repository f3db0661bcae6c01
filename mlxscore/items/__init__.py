"""From users' files to prompts: read, pair, audit and sample items, then order their options."""

from mlxscore.items.examples import Examples, read_examples
from mlxscore.items.exclusions import read_exclusions
from mlxscore.items.table import Table, read_table
from mlxscore.items.text import read_text

__all__ = ["Examples", "Table", "read_examples", "read_exclusions", "read_table", "read_text"]
