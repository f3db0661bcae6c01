"""The token tree: every distinct prefix of a set of requests, once, in depth-first order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlxscore.requests import Request, TokenIds

Indices = NDArray[np.intp]


class Path(NamedTuple):
    """One distinct model input. A continuation's last token is only predicted, so is no input."""

    tokens: TokenIds
    shared: int  # how many leading tokens the previous path has too
    requests: list[int]


@dataclass(frozen=True)
class Reads:
    """The logits at `nodes[i]` score token `targets[i]` of request `requests[i]`."""

    nodes: Indices  # ascending
    targets: TokenIds
    requests: Indices

    def between(self, start: int, stop: int) -> "Reads":
        """The reads of nodes `start:stop`, which count from `start` in the result."""
        part = slice(*np.searchsorted(self.nodes, [start, stop]))
        return Reads(self.nodes[part] - start, self.targets[part], self.requests[part])


@dataclass(frozen=True)
class Tree:
    """Depth-first order makes depths enough: a node's parent is the last node one level up."""

    tokens: TokenIds
    depths: NDArray[np.int32]  # a node's depth is its position in its text
    reads: Reads


def paths(requests: Sequence[Request]) -> Iterator[Path]:
    """The distinct inputs, sorted, which puts each next to the one that shares most with it."""
    owners = defaultdict(list)
    for index, (context, continuation) in enumerate(requests):
        owners[context.tobytes() + continuation[:-1].tobytes()].append(index)

    previous = np.empty(0, np.int32)
    for key in sorted(owners):
        tokens = np.frombuffer(key, np.int32)
        common = min(len(tokens), len(previous))
        differences = np.flatnonzero(tokens[:common] != previous[:common])
        yield Path(tokens, int(differences[0]) if differences.size else common, owners[key])
        previous = tokens


def collect_reads(requests: Sequence[Request], nodes: dict[int, Indices]) -> Reads:
    """Sort by node; `nodes[r]` are the nodes that predict the continuation of request `r`."""
    flat = np.concatenate(list(nodes.values()))
    targets = np.concatenate([requests[index].continuation for index in nodes])
    owners = np.repeat(list(nodes), [len(each) for each in nodes.values()])
    order = np.argsort(flat, kind="stable")
    return Reads(flat[order], targets[order], owners[order])


def build_tree(requests: Sequence[Request]) -> Tree:
    tokens, depths, read_nodes = [], [], {}
    lineage = np.empty(0, np.intp)  # the node at each depth of the current path
    size = 0
    for path in paths(requests):
        new = path.tokens[path.shared :]
        tokens.append(new)
        depths.append(np.arange(path.shared, len(path.tokens), dtype=np.int32))
        lineage = np.concatenate([lineage[: path.shared], np.arange(size, size + len(new))])
        size += len(new)
        for index in path.requests:
            read_nodes[index] = lineage[len(requests[index].context) - 1 :].copy()
    return Tree(np.concatenate(tokens), np.concatenate(depths), collect_reads(requests, read_nodes))


def distinct_tokens(requests: Sequence[Request]) -> int:
    return sum(len(path.tokens) - path.shared for path in paths(requests))


def share_out(requests: Sequence[Request], parts: int) -> list[Indices]:
    """Split the requests into parts of about equal distinct tokens, between shared contexts."""
    branches = list(paths(requests))
    shared = np.array([path.shared for path in branches] + [0])
    before = np.cumsum([0] + [len(path.tokens) - path.shared for path in branches])

    cuts = [0]
    for part in range(1, parts):
        imbalance = np.abs(before - before[-1] * part / parts)
        # A cut repeats the tokens shared across it, so it moves some way to find a shallow fork.
        cost = shared + imbalance / 20
        cost[imbalance > max(before[-1] / parts / 4, imbalance.min())] = np.inf
        cuts.append(max(cuts[-1], int(cost.argmin())))
    return [
        np.array([index for path in branches[start:stop] for index in path.requests], np.intp)
        for start, stop in zip(cuts, [*cuts[1:], len(branches)], strict=True)
    ]
