"""Running the command line in this process, and small files to run it on."""

import json
import random
import subprocess

import polars as pl
from click.testing import CliRunner

from mlxscore.cli import main

WORDS = ["river", "long", "true", "which", "following", "passage", "question", "answer"]


def succeed(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def refuse(*arguments):
    """The message of a command that fails as a user's mistake should: with no traceback."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code in (1, 2), result.output
    return result.stderr


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_items(path, count=12, words=6, seed=0):
    rng = random.Random(seed)
    rows = [
        {
            "id": f"q{index}",
            "question": " ".join(rng.choices(WORDS, k=words)),
            "choices": rng.sample(WORDS, 4),
            "answer": "ABCD"[index % 4],
        }
        for index in range(count)
    ]
    return write_lines(path, rows)


def assert_same_scores(folder, other):
    found, expected = (pl.read_parquet(each / "scores.parquet") for each in (folder, other))
    assert found.drop("logprob").equals(expected.drop("logprob"))
    assert (found["logprob"] - expected["logprob"]).abs().max() < 1e-4


def git(folder, *arguments):
    command = ["git", "-c", "user.name=T", "-c", "user.email=t@example.com", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
