"""From items as rows of a table, with every column, to items as a template takes them."""

from collections.abc import Collection
from dataclasses import replace

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.items.layouts import Items
from mlxscore.items.templates import AS_WORDS, Item, Template
from mlxscore.items.text import first_few

OTHER = "column:"  # marks a column of the user's file, whatever it is called


def with_others(items: Items, wanted: Collection[str]) -> Items:
    """With the files' other columns, and any field that is `wanted` under its column's name."""
    frame = items.frame.hstack(items.others.rename(lambda name: OTHER + name))
    renamed = {OTHER + name: field for name, field in items.renamed.items() if name in wanted}
    return replace(items, frame=frame.with_columns(**renamed))


def items_in(rows: pl.DataFrame, template: Template, whose: str) -> list[Item]:
    """Each row with the fields that the template takes. An empty one counts as lacking."""
    columns = {name: name for name in ("question", "passage", "subject", "id")}
    columns |= {name.removeprefix(OTHER): name for name in rows.columns if name.startswith(OTHER)}
    values = {"question": pl.col("question")}
    for field in sorted(template.fields - {"question"}):
        name = field.removesuffix(AS_WORDS)
        if name not in columns:
            raise MlxscoreError(
                f"The template {template.prompt!r} has an unknown field, at {{{name}. {whose} have "
                f"{first_few([f'{{{known}}}' for known in ('options', *columns)], 30)}. Answers "
                "and single options are not fields; for a brace itself, write {{ or }}."
            )
        value = pl.col(columns[name])
        value = value.list.join(", ") if rows.schema[columns[name]] == pl.List else value
        values[field] = value if name == field else value.str.replace_all("_", " ")
    fields = [
        {name: text for name, text in row.items() if text or name == "question"}
        for row in rows.select(**values).iter_rows(named=True)
    ]
    return list(map(Item, fields, rows["options"].to_list(), rows["gold"]))
