"""From users' files to prompts: read, pair, audit and sample items, then order their options."""

from mlxscore.items.examples import Examples, read_examples
from mlxscore.items.exclusions import read_exclusions
from mlxscore.items.formats import read_table
from mlxscore.items.layouts import Items, read_items
from mlxscore.items.options import AnswerFormat
from mlxscore.items.orders import Orders, option_orders
from mlxscore.items.table import Table
from mlxscore.items.templates import Continuation
from mlxscore.items.text import read_text

__all__ = [
    "AnswerFormat", "Continuation", "Examples", "Items", "Orders", "Table", "option_orders",
    "read_examples", "read_exclusions", "read_items", "read_table", "read_text",
]  # fmt: skip
