"""Fills a template, named by its path in the package, giving one self-contained file."""

from collections.abc import Mapping
from typing import Any

import jinja2

from mlxscore.report import formats, precision
from mlxscore.report.provenance import without_folders
from mlxscore.report.terminal import Stack

FORMATS = {
    name: getattr(formats, name)
    for name in ("count", "interval", "number", "percent", "points", "signed")
}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mlxscore", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(FORMATS)
_TEMPLATES.globals.update(FORMATS)


def render(template: str, manifest: Mapping[str, Any], **values: object) -> str:
    mixed = precision.summary(manifest.get("mixed", {}))
    return fill(template, manifest=without_folders(manifest), mixed=mixed, **values)


def render_summary(
    title: str, answer: str, summary: Stack, figures: Mapping[str, str], manifest: Mapping[str, Any]
) -> str:
    values = {"title": title, "answer": answer, "summary": summary, "figures": figures}
    return render("report/templates/summary.html", manifest, **values)


def fill(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(**values)
