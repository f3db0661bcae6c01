"""Arranging the tree's paths for the row route: stems that run first, and batches of rows."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mlxscore.engine.limits import Limits, floor_power
from mlxscore.engine.tree import Indices, Paths

SHORTEST_STEM = 16  # a shorter one is not worth a forward pass
SHORTEST_BOND = 8  # paths that share fewer tokens may go to different batches
FULL_SPEED_ON_A_CPU = 256  # the tokens that a matmul needs for it
LENGTH_STEP = 64  # with few shapes, lengths are multiples of this


class Stem(NamedTuple):
    paths: range
    stop: int  # they all begin with the same `stop` tokens


class RowBatch(NamedTuple):
    paths: Indices  # ascending
    rows: int  # with padding
    stop: int  # the position that its rows run to, with padding


class Rows:
    """Throughout, `depth` is how many tokens a group of paths has in its cache already."""

    def __init__(self, paths: Paths, limits: Limits) -> None:
        self._paths, self._limits = paths, limits

    def divide(self, group: range, depth: int, may_stem: bool) -> tuple[list[Stem], list[range]]:
        """The stems in a group, and the rest as bundles: paths that should share a batch."""
        stems, bundles = [], []
        pending = self._split(group, depth + SHORTEST_BOND)
        while pending:
            part = pending.pop()
            shared = self._paths.shared[part.start + 1 : part.stop]
            if not shared.size:
                bundles.append(part)
                continue
            common = int(shared.min())
            fits = len(part) <= self._capacity(self._longest(part), depth)
            stop = common - (common - depth) % (LENGTH_STEP if self._limits.few_shapes else 1)
            if may_stem and stop - depth >= SHORTEST_STEM and (not fits or self._pays(part, depth)):
                stems.append(Stem(part, stop))
                continue
            below = self._split(part, common + 1)
            if fits and not (may_stem and any(self._pays(each, depth) for each in below)):
                bundles.append(part)
            else:
                pending += below
        return stems, [each for each in bundles if self._longest(each) > depth]

    def batches(self, bundles: Sequence[range], depth: int) -> Iterator[RowBatch]:
        """The longest first, so that a batch's rows are about as long as each other."""
        waiting = sorted(bundles, key=lambda bundle: (self._longest(bundle), -bundle.start))
        while waiting:
            longest = self._longest(waiting[-1])
            capacity, paths = self._capacity(longest, depth), list(waiting.pop())
            while waiting and len(paths) + len(waiting[-1]) <= capacity:
                paths += waiting.pop()
            rows = min(capacity, self._limits.at_least(len(paths)))
            yield RowBatch(np.sort(paths), rows, self._padded(longest, depth))

    def chunk(self, depth: int) -> int:
        """How many tokens of a single long row to run at once."""
        tokens = self._limits.tokens
        return self._limits.at_most(min(tokens, self._limits.mask_cells // (depth + tokens)))

    def _pays(self, group: range, depth: int) -> bool:
        """Whether a stem would spare enough repeated tokens to be worth a forward pass."""
        shared = self._paths.shared[group.start + 1 : group.stop]
        length = int(shared.min()) - depth if shared.size else 0
        enough = self._limits.tokens // 2
        if length >= FULL_SPEED_ON_A_CPU and not self._limits.few_shapes:
            enough = min(enough, 3 * FULL_SPEED_ON_A_CPU)
        return len(shared) * length >= enough

    def _capacity(self, longest: int, depth: int) -> int:
        """How many rows of this length fit in a batch."""
        stop = self._padded(longest, depth)
        rows = self.chunk(depth) // max(1, stop - depth)
        return max(1, min(rows, self._limits.gathered_keys // stop))

    def _padded(self, longest: int, depth: int) -> int:
        length = self._limits.at_least(longest - depth, steps=4, smallest=LENGTH_STEP)
        # Context lengths are powers of two, and padding must not pass one that the text keeps to.
        return min(depth + length, floor_power(2 * longest - 1))

    def _longest(self, group: range) -> int:
        return int(self._paths.lengths[group.start : group.stop].max())

    def _split(self, group: range, tokens: int) -> list[range]:
        """Into runs of paths that share at least so many tokens."""
        cuts = np.flatnonzero(self._paths.shared[group.start + 1 : group.stop] < tokens)
        bounds = [group.start, *(cuts + group.start + 1).tolist(), group.stop]
        return [range(*ends) for ends in pairwise(bounds)]
