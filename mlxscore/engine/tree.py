"""The token tree: every distinct prefix of a set of requests, once, in depth-first order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from mlxscore.requests import Request, TokenIds

Indices = NDArray[np.intp]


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
        inputs, starts, last = [], [], None
        for index, (context, continuation) in enumerate(requests):
            # A prompt's letters have one input, so most requests need no key of their own.
            if context is not last or len(continuation) > 1:
                inputs.append(context.tobytes() + continuation[:-1].tobytes())
                starts.append(index)
            last = context if len(continuation) == 1 else None
        order = sorted(range(len(inputs)), key=inputs.__getitem__)
        counts = np.diff([*starts, len(requests)])[order]

        leaves, lengths, shared, previous = [], [], [], np.empty(0, np.int32)
        for place, (key, following) in enumerate(pairwise([*(inputs[i] for i in order), b""])):
            if not following.startswith(key):
                tokens = np.frombuffer(key, np.int32)
                leaves.append(place)
                lengths.append(len(tokens))
                shared.append(_common_length(tokens, previous))
                previous = tokens
        self.requests = requests
        self._order = _ranges(np.array(starts, np.intp)[order], counts)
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


@dataclass(frozen=True)
class Tree:
    """Depth-first order makes depths enough: a node's parent is the last node one level up."""

    tokens: TokenIds
    depths: NDArray[np.int32]  # a node's depth is its position in its text
    reads: Reads


def build_tree(requests: Sequence[Request] | Paths) -> Tree:
    paths = requests if isinstance(requests, Paths) else Paths.of(requests)
    reads = paths.reads
    bounds = np.searchsorted(reads.paths, np.arange(len(paths) + 1))
    tokens, depths = np.empty((2, paths.nodes), np.int32)
    nodes = np.empty_like(reads.positions)
    lineage = np.empty(paths.lengths.max(), np.intp)  # the node at each depth of the current path
    size = 0
    for path, (shared, length) in enumerate(zip(paths.shared, paths.lengths, strict=True)):
        new, own = slice(size, size + length - shared), slice(bounds[path], bounds[path + 1])
        tokens[new], depths[new] = paths.tokens(path)[shared:], np.arange(shared, length)
        lineage[shared:length] = np.arange(new.start, new.stop)
        nodes[own] = lineage[reads.positions[own]]
        size = new.stop
    return Tree(tokens, depths, Reads.by_node(nodes, reads.targets, reads.requests))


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


def _common_length(a: TokenIds, b: TokenIds) -> int:
    """Neither begins the other, unless it is empty."""
    common = min(len(a), len(b))
    return int((a[:common] != b[:common]).argmax()) if common else 0


def _ranges(starts: Indices, counts: Indices) -> Indices:
    """The ranges of `counts[i]` numbers from `starts[i]`, one after another."""
    shifts: Indices = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    return np.arange(len(shifts)) + shifts
