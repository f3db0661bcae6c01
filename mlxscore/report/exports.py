"""A summary as Markdown, LaTeX or a notebook's HTML, and a page's figures as files."""

import html
import re

from mlxscore.report import page
from mlxscore.report.terminal import Stack, Table

_FIGURE = re.compile(r"<figure>(<svg.*?</svg>)\s*<figcaption>(.*?)</figcaption>", re.DOTALL)
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, it would be read as a length
    "*": "{*}",
    "\n": " ",
}


def files(summary: Stack, report: str) -> dict[str, str]:
    """By name."""
    found = {"summary.md": markdown(summary), "tables.tex": latex(summary)}
    for number, (svg, caption) in enumerate(_FIGURE.findall(report), 1):
        words = re.findall(r"[a-z0-9]+", html.unescape(caption).lower())
        found[f"figure-{number}-{'-'.join(words[:6])[:60]}.svg"] = svg
    return found


def markdown(summary: Stack) -> str:
    def plain(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&#$~]", r"\\\g<0>", text).replace("\n", " ")

    def table(block: Table) -> str:
        columns = len(block.headers)
        rules = [":--"] * block.labels + ["--:"] * (columns - block.labels)
        rows = [
            [f"**{plain(row[0])}**"] + [""] * (columns - 1)
            if len(row) < columns
            else map(plain, row)
            for row in block.rows
        ]
        lines = (f"| {' | '.join(row)} |" for row in (map(plain, block.headers), rules, *rows))
        return "\n".join([f"**{plain(block.title)}**\n", *lines])

    parts = (table(b) if isinstance(b, Table) else plain(str(b)) for b in summary.blocks)
    return "\n\n".join(parts) + "\n"


def latex(summary: Stack) -> str:
    """The tables alone. They need the package booktabs."""

    def plain(text: str) -> str:
        return text.translate(str.maketrans(_LATEX))

    def line(row: list[str], columns: int) -> str:
        if len(row) < columns:
            return rf"\multicolumn{{{columns}}}{{l}}{{\emph{{{plain(row[0])}}}}} \\"
        return " & ".join(map(plain, row)) + r" \\"

    lines = []
    for table in (block for block in summary.blocks if isinstance(block, Table)):
        columns = len(table.headers)
        lines += [
            r"\begin{table}\centering",
            rf"\caption{{{plain(table.title)}}}",
            rf"\begin{{tabular}}{{{'l' * table.labels}{'r' * (columns - table.labels)}}}",
            *(r"\toprule", line(table.headers, columns), r"\midrule"),
            *(line(row, columns) for row in table.rows),
            *(r"\bottomrule", r"\end{tabular}", r"\end{table}", ""),
        ]
    return "\n".join(lines)


def notebook(summary: Stack) -> str:
    return page.fill("report/templates/notebook.html", blocks=summary.blocks)
