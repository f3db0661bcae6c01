"""Batched generation, for exact match and for the harness."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import mlx.core as mx

from mlxscore.engine import Engine
from mlxscore.engine.device import keeping_buffers
from mlxscore.requests import TokenIds


class Generation(NamedTuple):
    """What to generate after one context."""

    context: TokenIds
    max_tokens: int
    is_done: Callable[[list[int]], bool] | None = None  # asked after each token, with all so far
    sampler: Callable[[mx.array], mx.array] | None = None  # log-probabilities to a token; or greedy
    processors: Sequence[Callable[[mx.array, mx.array], mx.array]] = ()  # as mlx-lm's, on logits


def generate(
    engine: Engine, generations: Sequence[Generation], stop_ids: Collection[int]
) -> Iterator[tuple[int, list[int]]]:
    """Each generation's index and tokens, less its stop token, as they finish."""
    from mlx_lm.generate import BatchGenerator

    # Contexts of like length need the least padding, and the longest show first if memory is short.
    order = sorted(range(len(generations)), key=lambda index: -len(generations[index].context))
    queued = [generations[index] for index in order]
    generator = BatchGenerator(engine.model, stop_tokens=[[stop] for stop in stop_ids])
    with closing(generator), keeping_buffers():
        uids = generator.insert(
            [each.context.tolist() for each in queued],
            [each.max_tokens for each in queued],
            samplers=[each.sampler for each in queued],
            logits_processors=[list(each.processors) for each in queued],
        )
        index_of = dict(zip(uids, order, strict=True))
        generated: dict[int, list[int]] = {uid: [] for uid in uids}
        while generated:
            with engine.kernels():
                responses = generator.next_generated()
            for response in responses:
                index, ids = index_of[response.uid], generated[response.uid]
                if response.finish_reason != "stop":
                    ids.append(response.token)
                is_done = generations[index].is_done
                if response.finish_reason is None:
                    if not (is_done and is_done(ids)):
                        continue
                    generator.remove([response.uid])
                yield index, generated.pop(response.uid)
