"""Terminal tables, HTML pages and CSV files. Each study has a module with `summary` and `html`."""

from mlxscore.report.spreadsheet import csv_bytes

__all__ = ["csv_bytes"]
