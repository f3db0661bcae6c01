"""Whatever is edited or added, a reused `--out` gives what a fresh one does, or refuses."""

import json
import random
from contextlib import suppress
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

import mlxscore
from mlxscore.engine import Engine
from tests.cli.support import write_items, write_lines
from tests.runs.support import contents, edit, retrain


def edit_row(file, rng, **changes):
    rows = [json.loads(line) for line in Path(file).read_text().splitlines()]
    row = rng.choice(rows)
    row.update({field: change(row[field]) for field, change in changes.items()})
    write_lines(Path(file), rows)


def next_letter(letter):
    return "BCDA"["ABCD".index(letter)]


EDITS = {
    "a question": lambda rng: edit_row("bench/test.jsonl", rng, question="{}?".format),
    "an id": lambda rng: edit_row("bench/test.jsonl", rng, id="new-{}".format),
    "the options": lambda rng: edit_row("bench/test.jsonl", rng, choices=lambda old: old[::-1]),
    "a key": lambda rng: edit_row("bench/test.jsonl", rng, answer=next_letter),
    "a shot": lambda rng: edit_row("bench/dev.jsonl", rng, answer=next_letter),
    "the template": lambda rng: edit("template.txt", "Answer", rng.choice(["Reply", "answer"])),
    "a weight": lambda rng: retrain("model", seed=rng.randrange(100)),
    "a weight of the second": lambda rng: retrain("second", seed=rng.randrange(1, 100)),
    "the line ends": lambda rng: edit("bench/test.jsonl", "\n", "\r\n"),
    "nothing": lambda rng: None,
}
HARMLESS = ("the line ends", "nothing")


def grown(rng, command):
    more = [{"limit": 3}, {"items": ["bench", "other.jsonl"]}, {"models": ["model", "second"]}]
    return command | {
        key: value for each in rng.sample(more, rng.randrange(4)) for key, value in each.items()
    }


def score(command, out):
    options = {"shots": 2, "shots_from": {"bench": "bench"}, "template": "template.txt"}
    return mlxscore.score(**command, out=out, **options)


@pytest.mark.parametrize("seed", range(2 * len(EDITS)))
def test_a_reused_folder_gives_the_fresh_result_or_refuses(format_1, monkeypatch, seed):
    rng, change = random.Random(seed), list(EDITS)[seed % len(EDITS)]
    retrain("second", "model")
    write_items(Path("other.jsonl"), count=4, seed=seed)
    Path("template.txt").write_text("{question}\n{options}\nAnswer:")
    command = {"models": ["model"], "items": ["bench"], "limit": 2}

    stream = Engine.stream

    def cut_short(engine, requests, fast):
        yield from stream(engine, requests[: rng.randrange(1, len(requests))])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        if rng.random() < 0.5:
            patch.setattr(Engine, "stream", cut_short)
        score(command, "reused")

    EDITS[change](rng)
    command, before = grown(rng, command), contents("reused")
    # The folder remembers the rest, so it is enough to name what is new.
    only_new = {"models": command["models"][-1:]} if change in HARMLESS else {}
    try:
        reused = score(command | only_new, "reused")
    except mlxscore.MlxscoreError as error:
        assert "holds another run" in str(error)
        assert change not in (*HARMLESS, "a weight of the second")
        assert contents("reused") == before
        return
    fresh = score(command, "fresh")
    assert_frame_equal(reused.scores, fresh.scores, abs_tol=1e-4)
    assert reused.tables.keys() == fresh.tables.keys()
    for name, table in fresh.tables.items():
        assert_frame_equal(reused.tables[name], table, abs_tol=1e-4)
