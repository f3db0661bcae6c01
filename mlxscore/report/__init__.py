"""What all reports share: terminal tables, pages, figures, CSV files and progress."""

from mlxscore.report.spreadsheet import csv_bytes

__all__ = ["csv_bytes"]
