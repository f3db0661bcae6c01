"""Windows over long documents, in which every token is scored once."""

from dataclasses import dataclass

import numpy as np

from mlxscore.engine.tree import Indices
from mlxscore.requests import Request, TokenIds


@dataclass(frozen=True)
class Windows:
    """Window `i` scores the tokens `bounds[i]:bounds[i + 1]`, and is as long as it may be."""

    ids: TokenIds  # of all documents, one after the other
    document_bounds: Indices
    bounds: Indices
    room: int  # the tokens of text that a window can score
    opening: TokenIds  # what a document's first token is predicted from
    reopens: bool  # whether later windows start with it too, in place of a token of text

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def request(self, index: int) -> Request:
        start, stop = self.bounds[index : index + 2]
        document = self.document_bounds[self.document_of(np.array(index))]
        first = max(document, stop - self.room)
        lead = self.opening if self.reopens or first == document else self.ids[first - 1 : first]
        return Request(np.concatenate([lead, self.ids[first:start]]), self.ids[start:stop])

    def holding(self, tokens: Indices) -> Indices:
        return np.searchsorted(self.bounds, tokens, "right") - 1

    def scored_by(self, windows: Indices) -> Indices:
        return np.concatenate([np.arange(*self.bounds[index : index + 2]) for index in windows])

    def document_of(self, windows: Indices) -> Indices:
        return np.searchsorted(self.document_bounds, self.bounds[windows], "right") - 1

    def lengths(self) -> Indices:
        """The tokens that go through the model for each."""
        documents = self.document_of(np.arange(len(self)))
        return (self.bounds[1:] - self.document_bounds[documents]).clip(max=self.room)


def window_bounds(document_bounds: Indices, room: int, stride: int) -> Indices:
    """A document's first window scores all that it holds, and each later one `stride` more."""
    starts, stops = document_bounds[:-1], document_bounds[1:]
    long = stops - starts > room
    later = (np.arange(a + room, b, stride) for a, b in zip(starts[long], stops[long], strict=True))
    return np.unique(np.concatenate([document_bounds, *later]))
