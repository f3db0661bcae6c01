"""Fills a template, named by its path in the package, giving one self-contained file."""

from collections.abc import Mapping
from typing import Any

import jinja2

from mlxscore.report import formats, precision
from mlxscore.report.provenance import without_folders

FORMATS = (
    formats.count,
    formats.interval,
    formats.number,
    formats.percent,
    formats.points,
    formats.signed,
)


def render(template: str, manifest: Mapping[str, Any], **values: object) -> str:
    mixed = precision.summary(manifest.get("mixed", {}))
    return fill(template, manifest=without_folders(manifest), mixed=mixed, **values)


def fill(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mlxscore", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    by_name = {form.__name__: form for form in FORMATS}
    environment.filters.update(by_name)
    environment.globals.update(by_name)
    return environment.get_template(template).render(**values)
