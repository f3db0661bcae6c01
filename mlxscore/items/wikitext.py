"""WikiText-2 by article, treated as lm-eval's `wikitext` task treats it so that figures agree."""

import re

SOURCE = (
    "hf://datasets/EleutherAI/wikitext_document_level/"
    "wikitext-2-raw-v1/wikitext-2-raw-v1-test.parquet"
)
COLUMN = "page"
TREATMENT = "the spaces around its punctuation are undone, and bytes and words are counted before."

# The corpus was cut into words at punctuation. These put it together again, one after the other.
_REPAIRS = [
    ("s '", "s'"),
    *((f" @{re.escape(mark)}@ ", mark) for mark in "-,."),
    *((f" {re.escape(mark)} ", f"{mark} ") for mark in ":;.!?,"),
    *(
        (rf"\{opening}\s*([^\{closing}]*?)\s*\{closing}", rf"{opening}\1{closing}")
        for opening, closing in ("()", "[]", "{}", '""', "''")
    ),
    *((" ".join("=" * level), "=" * level) for level in (4, 3, 2)),
    (" ° ", "°"),
    (" \n", "\n"),
    ("\n ", "\n"),
    (" N ", " 1 "),
    (" 's", "'s"),
]


def detokenise(page: str) -> str:
    for pattern, replacement in _REPAIRS:
        page = re.sub(pattern, replacement, page)
    return page
