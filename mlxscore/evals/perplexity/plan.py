"""The design of a perplexity run, from the command's arguments to the pieces that it scores."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from pydantic import Field, PositiveInt

from mlxscore import plans
from mlxscore.errors import MlxscoreError
from mlxscore.evals.arguments import Source, Sources, by_name, listed
from mlxscore.evals.growth import merged_by_path
from mlxscore.items.documents import Document, Piece, Texts, find_texts
from mlxscore.plans import Dtype, Input, Job, Location, ModelSpec, Plan, Windowed
from mlxscore.requests import Bos

_SPACES = re.compile(r"\s+")


class Design(plans.Design):
    study: Literal["perplexity"] = "perplexity"
    models: dict[str, ModelSpec] = Field(min_length=1)  # the first is the baseline
    texts: Location
    window: int | None = Field(ge=2)
    stride: PositiveInt | None
    limit: PositiveInt | None  # so many documents, from the first
    dtype: Dtype
    columns: dict[str, str]


def design_from(
    models: Sources,
    texts: Source,
    *,
    window: int | None = None,
    stride: int | None = None,
    limit: int | None = None,
    bos: Bos = "tokenizer",
    dtype: Dtype = "float32",
    columns: Mapping[str, str] | None = None,
) -> Design:
    if len(sources := listed(texts)) != 1:
        raise MlxscoreError("Give the texts as one path: a file, a folder or a glob.")
    return Design(
        models={name: ModelSpec(path=path, bos=bos) for name, path in by_name(models).items()},
        texts=sources[0][1],
        window=window,
        stride=stride,
        limit=limit,
        dtype=dtype,
        columns=dict(columns or {}),
    )


def grow(stored: Design, asked: Design) -> Design:
    models = merged_by_path(stored.models, asked.models, lambda model: model.path)
    if (baseline := next(iter(stored.models))) != next(iter(models)):
        raise MlxscoreError(
            f"The divergences of the run in --out are from {baseline}, which must stay its first "
            "model. Put new models last, or choose another --out."
        )
    return asked.model_copy(update={"models": models})


def plan(design: Design, root: Path) -> Plan:
    texts, digest = find_texts(design.texts, root, design.columns), hashlib.sha256()
    names, sizes = [], []
    for document, pieces in groupby(_read(texts, design.limit, digest), lambda each: each[0]):
        names.append(document.name)
        sizes += _sizes(document, (piece for _, piece in pieces))
    if not names:
        raise MlxscoreError(f"{design.texts} holds no text. Check the export that wrote it.")
    table = pl.DataFrame(sizes, ["document", "bytes", "words"], orient="row")
    table = table.with_row_index("piece", 1).select("document", "piece", "bytes", "words")

    def read_again() -> Iterator[Piece]:
        again = hashlib.sha256()
        yield from (piece for _, piece in _read(texts, design.limit, again))
        if again.digest() != digest.digest():
            raise MlxscoreError(f"{design.texts} changed while it was read. Repeat the command.")

    windowed = Windowed(read_again, design.window, design.stride)
    jobs = [
        Job(
            name,
            model,
            prompts=(),
            keys=table.select(pl.lit(name).alias("model"), "document", "piece"),
            dtype=design.dtype,
            windowed=windowed,
        )
        for name, model in design.models.items()
    ]
    return Plan(
        jobs,
        inputs=[Input("the texts", design.texts, digest.hexdigest())],
        tables={
            "pieces": table,
            "documents": pl.DataFrame({"source": names}).with_row_index("document", 1),
        },
        notes=tuple(texts.notes),
    )


def _read(
    texts: Texts, limit: int | None, digest: "hashlib._Hash"
) -> Iterator[tuple[Document, Piece]]:
    for document, piece in texts.pieces():
        if limit and piece.document > limit:
            return
        content = piece.text.encode()
        digest.update(b"%d %d %b" % (piece.document, len(content), content))
        yield document, piece


def _sizes(document: Document, pieces: Iterable[Piece]) -> list[tuple[int, int, int]]:
    """Each piece's document, bytes and words. As in lm-eval, each run of spaces starts a word."""
    sizes, last = [], ""
    for number, text in pieces:
        continues_spaces = last.isspace() and text[0].isspace()
        words = len(_SPACES.findall(text)) - continues_spaces + (not last)
        sizes.append((number, len(text.encode()), words))
        last = text[-1]
    if document.original is None:
        return sizes
    # The original's totals, shared out in proportion.
    running = np.cumsum(sizes, axis=0)[:, 1:]
    totals = len(document.original.encode()), len(_SPACES.findall(document.original)) + 1
    shares = np.diff(running * totals // running[-1], axis=0, prepend=0)
    return [(number, size, words) for size, words in shares.tolist()]
