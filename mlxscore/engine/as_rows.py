"""The row route, for any causal model: paths run side by side as ordinary causal sequences.

Tokens that rows have in common pass through the weight matmuls once, and through attention or the
recurrence once a row. A long common stretch, a stem, runs first, and its rows go on from its cache.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mlxscore.engine.body import Body, Step, fork
from mlxscore.engine.limits import Limits
from mlxscore.engine.rows import Rows
from mlxscore.engine.tree import Indices, Paths, Reads
from mlxscore.requests import TokenIds

NESTED_STEMS = 4  # each holds a cache while its rows run


def as_rows(body: Body, paths: Paths, limits: Limits) -> Iterator[Step]:
    return _Walk(body, paths, limits).below(range(len(paths)), 0, body.new_caches(), NESTED_STEMS)


def as_whole_prompts(body: Body, paths: Paths, limits: Limits) -> Iterator[Step]:
    """Plain forward passes, which share nothing. Every other route is held against this one."""
    order = np.argsort(-paths.lengths, kind="stable")
    while order.size:
        length = paths.lengths[order[0]]
        rows, order = np.split(order, [max(1, limits.tokens // length)])
        rows.sort()
        read = paths.reads.within(rows, 0, length)
        nodes = np.searchsorted(rows, read.paths) * length + read.positions
        yield body(
            _tokens(paths, rows, 0, (len(rows), length)).clip(0),
            body.new_caches(),
            Reads.by_node(nodes, read.targets, read.requests),
            _settled(paths, rows, 0, length),
            keep=False,
        )


class _Walk:
    def __init__(self, body: Body, paths: Paths, limits: Limits) -> None:
        self._body, self._paths, self._limits = body, paths, limits
        self._rows, self._distinct = Rows(paths, limits), body.select_tokens()

    def below(self, group: range, depth: int, caches: list[Any], stems: int) -> Iterator[Step]:
        """`caches` hold the first `depth` tokens, which all paths of the group have."""
        found, bundles = self._rows.divide(group, depth, may_stem=stems > 0)
        for stem in found:
            own, readers = fork(caches), np.array(stem.paths)
            yield from self._run(readers[:1], readers, depth, stem.stop, own, keep=True)
            yield from self.below(stem.paths, stem.stop, own, stems - 1)
        for batch in self._rows.batches(bundles, depth):
            own = fork(caches, batch.rows)
            yield from self._run(batch.paths, batch.paths, depth, batch.stop, own, batch.rows)

    def _run(
        self,
        rows: Indices,
        readers: Indices,
        start: int,
        stop: int,
        caches: list[Any],
        height: int = 1,
        keep: bool = False,
    ) -> Iterator[Step]:
        """Positions `start:stop` of the paths `rows`, in chunks where they are too many."""
        while start < stop:
            length = min(stop - start, self._rows.chunk(start))
            tokens = _tokens(self._paths, rows, start, (height, length))
            first, sources = _distinct(tokens)
            self._distinct.choose(first, sources)

            read = self._paths.reads.within(readers, start, start + length)
            row = np.searchsorted(rows, read.paths, "right") - 1  # a stem's one row serves all
            nodes = first[sources[row, read.positions - start]]
            settled = _settled(self._paths, rows, start, start + length)
            start += length
            reads = Reads.by_node(nodes, read.targets, read.requests)
            yield self._body(tokens.clip(0), caches, reads, settled, keep or start < stop)
            if self._paths.lengths[rows].max() <= start:  # the rest is padding
                return


def _tokens(paths: Paths, rows: Indices, start: int, shape: tuple[int, int]) -> TokenIds:
    """Padded with -1 on the right, where no causal model looks."""
    tokens = np.full(shape, -1, np.int32)
    for row, path in enumerate(rows):
        own = paths.tokens(path)[start : start + shape[1]]
        tokens[row, : len(own)] = own
    return tokens


def _distinct(tokens: TokenIds) -> tuple[Indices, Indices]:
    """Where each distinct prefix first ends, and for each token which of those it ends."""
    new = tokens >= 0
    new[1:] &= np.logical_or.accumulate(tokens[1:] != tokens[:-1], axis=1)  # rows are sorted
    numbers = np.where(new, new.cumsum().reshape(new.shape) - 1, 0)
    return np.flatnonzero(new), np.maximum.accumulate(numbers, axis=0)


def _settled(paths: Paths, rows: Indices, start: int, stop: int) -> int:
    """The tree's nodes at these positions that belong to these paths, and to no earlier one."""
    own = paths.lengths[rows].clip(start, stop) - paths.shared[rows].clip(start, stop)
    return int(own.sum())
