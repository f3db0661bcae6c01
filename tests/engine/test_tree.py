import numpy as np
import pytest

from mlxscore import tokens
from mlxscore.checkpoints import resolve_tokenizer
from mlxscore.engine import Limits, Sweep, distinct_tokens, share_out
from mlxscore.engine.batches import cut
from mlxscore.engine.tree import Paths, Tree
from mlxscore.evals.choice import plan
from mlxscore.evals.choice.arguments import design_from
from mlxscore.requests import Encoding, Request
from tests.engine.trees import prefixes, random_requests


def ids(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize("seed", range(30))
def test_each_token_sees_exactly_its_own_prefix(seed, monkeypatch):
    monkeypatch.setattr("mlxscore.engine.tree.HEAD_BYTES", 4 * seed)
    rng = np.random.default_rng(seed)
    requests = random_requests(seed, vocabulary=4)
    limits = Limits(*map(int, rng.integers([1, 1, 20, 50], [90, 20, 400, 4000])))
    tree = Tree(Paths(requests))
    cached, seen, read = ids(), [], [[] for _ in requests]
    for batch in cut(tree, limits):
        pool = np.concatenate([cached, batch.tokens.ravel()])
        texts = [
            tuple(pool[sources[visible]])
            for sources, mask in zip(batch.sources, batch.mask, strict=True)
            for visible in mask
        ]
        assert [len(text) - 1 for text in texts] == batch.positions.ravel().tolist()
        reads = batch.reads
        for node, target, request in zip(reads.nodes, reads.targets, reads.requests, strict=True):
            read[request].append((*texts[node], target))
        seen += texts
        cached = pool[batch.keep]

    assert len(tree) == distinct_tokens(requests) == len(prefixes(requests))
    assert set(seen[: len(tree)]) == prefixes(requests)
    assert read == [[(*c, *t[: i + 1]) for i in range(len(t))] for c, t in requests]


def test_a_long_prompt_runs_in_bounded_batches():
    limits = Limits()
    for batch in cut(Tree(Paths([Request(np.ones(20_000, np.int32), ids(1))])), limits):
        assert batch.sources.size <= 1.2 * limits.gathered_keys
        assert batch.mask.size <= 1.2 * limits.mask_cells


def test_a_sweep_is_sorted_once_however_often_it_is_counted(monkeypatch):
    sweep = Sweep(random_requests(0))
    expected = distinct_tokens(sweep)
    monkeypatch.delattr(Paths, "__init__")
    assert len(Tree(Paths.of(sweep))) == distinct_tokens(sweep) == expected


def test_ranks_get_equal_shares_and_whole_contexts():
    rng = np.random.default_rng(0)
    contexts = [rng.integers(999, size=rng.integers(30, 90), dtype=np.int32) for _ in range(60)]
    requests = [
        Request(np.concatenate([ids(7), context, ids(order, 1, 2)]), ids(letter))
        for context in contexts
        for order in range(4)
        for letter in range(4)
    ]
    shares = share_out(requests, 3)
    sizes = [distinct_tokens([requests[index] for index in share]) for share in shares]

    assert sorted(np.concatenate(shares)) == list(range(len(requests)))
    assert sum(len(set(share // 16)) for share in shares) == len(contexts)
    assert max(sizes) < 1.1 * min(sizes)
    assert sorted(map(len, share_out(requests[:1], 3))) == [0, 0, 1]


def test_all_of_belebele_costs_its_distinct_tokens_and_hardly_more(data):
    files = {name: f"{data}/belebele/data/{name}_Latn.jsonl" for name in ("eng", "deu")}
    [job] = plan(design_from(["m"], files), data).jobs
    tokenizer = tokens.load_tokenizer(resolve_tokenizer("HuggingFaceTB/SmolLM2-135M"))
    requests = tokens.encode(tokenizer, job.prompts, Encoding())

    computed = sum(batch.tokens.size for batch in cut(Tree(Paths(requests)), Limits()))
    assert len(requests) > 28_000
    assert distinct_tokens(requests) <= computed <= 1.05 * distinct_tokens(requests)
