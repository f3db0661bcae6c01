"""The token tree: every distinct prefix of a set of requests, once, in depth-first order."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from mlxscore.requests import Request, TokenIds

Indices = NDArray[np.intp]
HEAD_BYTES = 64


@dataclass(frozen=True)
class Reads:
    """The logits at `nodes[i]` score token `targets[i]` of request `requests[i]`."""

    nodes: Indices  # ascending
    targets: TokenIds
    requests: Indices

    @staticmethod
    def by_node(nodes: Indices, targets: TokenIds, requests: Indices) -> "Reads":
        order = np.argsort(nodes, kind="stable")
        return Reads(nodes[order], targets[order], requests[order])

    def between(self, start: int, stop: int) -> "Reads":
        """The reads of nodes `start:stop`, which count from `start` in the result."""
        part = slice(*np.searchsorted(self.nodes, [start, stop]))
        return Reads(self.nodes[part] - start, self.targets[part], self.requests[part])


@dataclass(frozen=True)
class PathReads:
    """As `Reads`, with a node named by a path and a position on it. Sorted by path."""

    paths: Indices
    positions: Indices
    targets: TokenIds
    requests: Indices

    def within(self, paths: Indices, start: int, stop: int) -> "PathReads":
        """The reads of these paths, which ascend, at the positions `start:stop`."""
        first, last = np.searchsorted(self.paths, [paths, paths + 1])
        at = _ranges(first, last - first)
        at = at[(self.positions[at] >= start) & (self.positions[at] < stop)]
        return PathReads(self.paths[at], self.positions[at], self.targets[at], self.requests[at])


class Paths:
    """The tree's paths from root to leaf: the model's inputs, less those that begin another.

    A continuation's last token is only predicted, so is no input. Sorting puts each path next to
    the one that shares most with it.
    """

    def __init__(self, requests: Sequence[Request]) -> None:
        # A prompt's letters have one input, so such a run of requests is sorted as one.
        starts = np.fromiter(_new_inputs(requests), np.intp)
        order, leaves, lengths, shared = (array("q") for _ in range(4))
        previous = np.empty(0, np.int32)
        for (key, run), (following, _) in pairwise(chain(_sorted(requests, starts), [(b"", 0)])):
            if not following.startswith(key):
                tokens = np.frombuffer(key, np.int32)
                leaves.append(len(order))
                lengths.append(len(tokens))
                shared.append(_common_length(tokens, previous))
                previous = tokens
            order.append(run)
        counts = np.diff(starts, append=len(requests))[order]
        self.requests = requests
        self._order = _ranges(starts[order], counts)
        self._bounds = np.append(0, counts.cumsum()[leaves])  # of each path's requests in `_order`
        self.lengths = np.array(lengths, np.intp)
        self.shared = np.array(shared, np.intp)  # how many tokens the previous path has too

    @staticmethod
    def of(requests: Sequence[Request]) -> "Paths":
        return requests.paths if isinstance(requests, Sweep) else Paths(requests)

    @property
    def nodes(self) -> int:
        return int((self.lengths - self.shared).sum())

    def __len__(self) -> int:
        return len(self.lengths)

    def tokens(self, path: int) -> TokenIds:
        context, continuation = self.requests[self._order[self._bounds[path + 1] - 1]]
        return np.concatenate([context, continuation[:-1]])

    def requests_on(self, first: int, stop: int) -> Indices:
        return self._order[self._bounds[first] : self._bounds[stop]]

    @cached_property
    def reads(self) -> PathReads:
        contexts, counts = np.empty((2, len(self._order)), np.intp)
        targets = bytearray()  # joining millions of arrays at once would take far more
        for place, index in enumerate(self._order):
            context, continuation = self.requests[index]
            contexts[place], counts[place] = len(context), len(continuation)
            targets += continuation.tobytes()
        paths = np.repeat(np.arange(len(self)), np.diff(self._bounds))
        return PathReads(
            np.repeat(paths, counts),
            _ranges(contexts - 1, counts),
            np.frombuffer(targets, np.int32),
            np.repeat(self._order, counts),
        )


class Sweep(tuple[Request, ...]):
    """Requests that remember their paths, so that counting and scoring sort them only once."""

    @cached_property
    def paths(self) -> Paths:
        return Paths(self[:])  # a plain tuple, so that the two do not keep each other alive


class Tree:
    """Depth-first order makes depths enough: a node's parent is the last node one level up."""

    def __init__(self, paths: Paths) -> None:
        self._paths, reads = paths, paths.reads
        self._firsts = np.append(0, np.cumsum(paths.lengths - paths.shared))  # of each path's nodes
        bounds = np.searchsorted(reads.paths, np.arange(len(paths) + 1))
        nodes = np.empty_like(reads.positions)
        lineage = np.empty(paths.lengths.max(), np.intp)  # the current path's node at each depth
        for path, (shared, length) in enumerate(zip(paths.shared, paths.lengths, strict=True)):
            own = slice(bounds[path], bounds[path + 1])
            lineage[shared:length] = np.arange(self._firsts[path], self._firsts[path + 1])
            nodes[own] = lineage[reads.positions[own]]
        self.reads = Reads.by_node(nodes, reads.targets, reads.requests)

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def nodes(self, start: int, stop: int) -> tuple[TokenIds, NDArray[np.int32]]:
        """Their tokens and depths, made only when asked for. A depth is a position in a text."""
        first, last = np.searchsorted(self._firsts, [start, min(stop, len(self)) - 1], "right") - 1
        shared, lengths = (a[first : last + 1] for a in (self._paths.shared, self._paths.lengths))
        tokens = [self._paths.tokens(path)[known:] for path, known in enumerate(shared, first)]
        wanted = slice(start - self._firsts[first], stop - self._firsts[first])
        depths = _ranges(shared, lengths - shared).astype(np.int32)
        return np.concatenate(tokens)[wanted], depths[wanted]


def distinct_tokens(requests: Sequence[Request]) -> int:
    return Paths.of(requests).nodes


def share_out(requests: Sequence[Request], parts: int) -> list[Indices]:
    """Split the requests into parts of about equal distinct tokens, between shared contexts."""
    paths = Paths.of(requests)
    shared = np.append(paths.shared, 0)
    before = np.append(0, np.cumsum(paths.lengths - paths.shared))

    cuts = [0]
    for part in range(1, parts):
        imbalance = np.abs(before - before[-1] * part / parts)
        # A cut repeats the tokens shared across it, so it moves some way to find a shallow fork.
        cost = shared + imbalance / 20
        cost[imbalance > max(before[-1] / parts / 4, imbalance.min())] = np.inf
        cuts.append(max(cuts[-1], int(cost.argmin())))
    return [paths.requests_on(*ends) for ends in zip(cuts, [*cuts[1:], len(paths)], strict=True)]


def _new_inputs(requests: Sequence[Request]) -> Iterator[int]:
    last = None
    for index, (context, continuation) in enumerate(requests):
        if context is not last or len(continuation) > 1:
            yield index
        last = context if len(continuation) == 1 else None


def _sorted(requests: Sequence[Request], starts: Indices) -> Iterator[tuple[bytes, int]]:
    """Each run's input and number. Their heads are sorted first, so that few are held whole."""

    def input_of(run: int) -> bytes:
        context, continuation = requests[int(starts[run])]
        return context.tobytes() + continuation[:-1].tobytes()

    head_of = [input_of(run)[:HEAD_BYTES] for run in range(len(starts))].__getitem__
    for _, alike in groupby(sorted(range(len(starts)), key=head_of), head_of):
        yield from sorted((input_of(run), run) for run in alike)


def _common_length(a: TokenIds, b: TokenIds) -> int:
    """Neither begins the other, unless it is empty."""
    common = min(len(a), len(b))
    return int((a[:common] != b[:common]).argmax()) if common else 0


def _ranges(starts: Indices, counts: Indices) -> Indices:
    """The ranges of `counts[i]` numbers from `starts[i]`, one after another."""
    shifts: Indices = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    return np.arange(len(shifts)) + shifts
