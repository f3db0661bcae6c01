"""A text encoded piece by piece has the ids of the whole."""

from itertools import pairwise
from random import Random

import pytest

from mlxscore.tokens.streaming import encode_stream
from tests.tokens.kinds import REAL, TRAINED, random_text


@pytest.mark.parametrize("kind", [*TRAINED, *REAL])
def test_pieces_cut_anywhere_give_the_ids_of_each_whole_document(loaded, kind):
    tokenizer, random = loaded(kind), Random(0)
    runs = ["7" * 700, " " * 500, "\n" * 300, "a" * 600, "</s>", "<|endoftext|>"]
    documents = [
        "".join(random_text(random, 30) + random.choice(runs) for _ in range(3)) for _ in range(8)
    ]
    pieces = []
    for number, text in enumerate(documents):
        cuts = sorted({0, len(text), *random.sample(range(len(text)), len(text) // 40)})
        pieces += [(number, text[start:stop]) for start, stop in pairwise(cuts)]

    ids, document_bounds, piece_bounds = encode_stream(tokenizer, pieces)
    found = [ids[start:stop].tolist() for start, stop in pairwise(document_bounds)]
    assert found == [whole.tolist() for whole in tokenizer.control.encode(documents)]
    assert len(piece_bounds) == len(pieces) + 1
    assert piece_bounds.tolist() == sorted(piece_bounds)
    assert set(document_bounds) <= set(piece_bounds)
