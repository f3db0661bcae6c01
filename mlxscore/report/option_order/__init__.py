"""The option-order study, and `mlxscore score`, in the terminal and as a page."""

from mlxscore.report.option_order.document import html
from mlxscore.report.option_order.overview import summary

__all__ = ["html", "summary"]
