"""CSV files that are safe to open in a spreadsheet."""

import polars as pl

# Where a cell can begin: at the start, and after a semicolon, tab or line break, on which
# spreadsheets in many locales split a comma-separated file whatever its quotes.
FORMULA = r"""(^|[;\t\r\n])([ "]*[=+\-@＝＋－＠])"""
AS_TEXT = "${1}'${2}"


def csv_bytes(frame: pl.DataFrame) -> bytes:
    """Text that would run as a formula gains an apostrophe; numbers stay numbers."""
    text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    safe = frame.with_columns(text.str.replace_all(FORMULA, AS_TEXT))
    headers = pl.Series(frame.columns, dtype=pl.String)
    safe.columns = headers.str.replace_all(FORMULA, AS_TEXT).to_list()
    return safe.write_csv().encode()
