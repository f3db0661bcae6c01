"""Whatever happens to a run, its scores are never lost, mixed or overwritten."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import mlx.core as mx
import polars as pl
import pytest
from click.testing import CliRunner

import mlxscore
from mlxscore import checkpoints, runs
from mlxscore.cli import main
from mlxscore.engine import Engine
from mlxscore.pipeline import tasks
from mlxscore.runs import folder as folder_module
from tests.cli.support import assert_same_scores, refuse, succeed, write_items, write_lines

# The command line, saving after every batch and slowed down enough to be caught at work.
SLOWED = """
import os, sys, time
sys.modules["torch"] = None  # as for most users; transformers would spend seconds importing it
from mlxscore.cli import main
from mlxscore.engine import routes
from mlxscore.pipeline import ranks
from mlxscore.runs import folder
folder.SAVE_SECONDS = ranks.ROUND_SECONDS = 0
routes.drop_stale_buffers = lambda: time.sleep(float(os.environ["PAUSE"]))
open(f"rank-{os.environ.get('MLX_RANK')}.pid", "w").write(str(os.getpid()))
main()
"""


@pytest.fixture(scope="module")
def command(tiny, tmp_path_factory):
    items = write_items(tmp_path_factory.mktemp("items") / "items.jsonl", count=100, words=30)
    return ["score", "-m", str(tiny()), str(items), "--out"]


@pytest.fixture(scope="module")
def whole(command, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    succeed(*command, out)
    return out


def shards(out):
    return sorted(out.glob("shards/scores/[!.]*.parquet"))


def interrupt(monkeypatch, arguments, owner=Engine, method="stream", after=2):
    """Ctrl-C once the engine has given that many results."""
    original, given = getattr(owner, method), []

    def cut_short(*arguments, **options):
        for result in original(*arguments, **options):
            if len(given) == after:
                raise KeyboardInterrupt
            given.append(result)
            yield result

    with monkeypatch.context() as patch:
        patch.setattr(owner, method, cut_short)
        result = CliRunner().invoke(main, list(map(str, arguments)))
    assert (result.exit_code, "resumes" in result.stderr) == (130, True)


def start(tmp_path, arguments, launcher=(), pause=0.2):
    (tmp_path / "slowed.py").write_text(SLOWED)
    return subprocess.Popen(
        [*launcher, sys.executable, "slowed.py", *map(str, arguments)],
        cwd=tmp_path,
        env=os.environ | {"PAUSE": str(pause)},
        stdin=subprocess.PIPE,
    )


def launch(tmp_path, arguments, turn, pause=0):
    """On two ranks. Each turn has its own ports, since the last ones may still be taken."""
    port = 20_000 + os.getpid() % 2_000 * 6 + 2 * turn
    launcher = [Path(sys.executable).with_name("mlx.launch"), "--backend", "ring", "-n", "2"]
    return start(tmp_path, arguments, [*launcher, "-p", str(port), "--"], pause)


def kill_at_first_shard(process, out, pid_file):
    while not shards(out):
        assert process.poll() is None
        time.sleep(0.02)
    os.kill(int(pid_file.read_text()), signal.SIGKILL)
    process.wait(60)
    assert not (out / "scores.parquet").exists()


def test_kill_9_loses_no_saved_batch(command, whole, tmp_path):
    out = tmp_path / "run"
    kill_at_first_shard(start(tmp_path, [*command, out]), out, tmp_path / "rank-None.pid")
    saved = pl.read_parquet(shards(out)).height

    assert f"{saved} of 1,600 scores are saved already" in succeed(*command, out).stderr
    assert_same_scores(out, whole)
    assert not (out / "shards").exists()


def test_two_ranks_resume_after_one_is_killed_and_give_the_scores_of_one(command, whole, tmp_path):
    out = tmp_path / "run"

    kill_at_first_shard(launch(tmp_path, [*command, out], 0, 0.2), out, tmp_path / "rank-1.pid")
    launch(tmp_path, [*command, out], 1).wait(120)
    assert_same_scores(out, whole)


def test_two_ranks_settle_a_mixed_run_together(command, whole, tmp_path, monkeypatch):
    monkeypatch.setenv("MLXSCORE_FORCE_MIXED", "1")
    out = tmp_path / "run"
    launch(tmp_path, [*command, out, "--dtype", "mixed"], 2).wait(120)
    assert 0 < pl.read_parquet(out / "scores.parquet")["exact"].mean() < 1
    assert (out / "predictions.csv").read_text() == (whole / "predictions.csv").read_text()


def test_ctrl_c_saves_what_is_done_and_a_damaged_shard_is_scored_again(
    command, whole, tmp_path, monkeypatch
):
    interrupt(monkeypatch, [*command, tmp_path], after=1)
    [damaged] = shards(tmp_path)
    interrupt(monkeypatch, [*command, tmp_path], after=1)
    damaged.write_bytes(damaged.read_bytes().replace(b"PAR1", b"PAR0", 1))

    notes = succeed(*command, tmp_path).stderr
    assert f"{damaged.name} is damaged" in notes
    assert "saved already" in notes
    assert_same_scores(tmp_path, whole)


def test_generation_resumes_too(tiny, tmp_path, monkeypatch):
    rows = [{"prompt": f"Question {i}", "reference": "A B" * i} for i in range(1, 6)]
    examples = write_lines(tmp_path / "examples.jsonl", rows)
    command = ["likelihood", "-m", tiny("llama"), examples, "--exact-match", "--out"]
    succeed(*command, tmp_path / "whole")

    interrupt(monkeypatch, [*command, tmp_path / "run"], tasks, "generate")
    assert "2 of 5 scores are saved already" in succeed(*command, tmp_path / "run").stderr
    assert_same_scores(tmp_path / "run", tmp_path / "whole")


@pytest.mark.parametrize("writes", [0, 1, 4, 9, 13])
def test_a_full_disk_at_any_write_is_explained_and_resumed(
    command, whole, tmp_path, monkeypatch, writes
):
    room = iter(range(writes))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(folder_module, "SAVE_SECONDS", 0)
        patch.setattr(os, "fsync", fsync)
        message = refuse(*command, tmp_path)
    assert "No space left on device" in message
    assert str(tmp_path) in message
    succeed(*command, tmp_path)
    assert_same_scores(tmp_path, whole)


def test_a_finished_run_is_not_scored_again(command, whole, tmp_path, monkeypatch):
    out = shutil.copytree(whole, tmp_path / "run")
    monkeypatch.delattr(Engine, "stream")
    assert "1,600 of 1,600 scores are saved already" in succeed(*command, out).stderr
    files = whole.glob("[!.]*.*")
    assert all((out / file.name).read_bytes() == file.read_bytes() for file in files)


@pytest.mark.parametrize("change", ["weights", "items", "dtype", "orders"])
def test_a_folder_never_takes_another_run(tiny, tmp_path, change):
    model = shutil.copytree(tiny(), tmp_path / "model")
    items = write_items(tmp_path / "items.jsonl", count=2)
    command = ["score", "-m", model, items, "--out", tmp_path / "run"]
    succeed(*command)
    before = {file: file.read_bytes() for file in (tmp_path / "run").rglob("*.*")}

    if change == "weights":
        shutil.copy(tiny(seed=1) / "model.safetensors", model)
    elif change == "items":  # only an answer, which no prompt shows
        items.write_text(items.read_text().replace('"answer": "B"', '"answer": "C"'))
    else:
        command += [f"--{change}", {"dtype": "bfloat16", "orders": "identity"}[change]]
    message = refuse(*command)
    assert "holds another run" in message
    assert change in message.rpartition("differs in")[2]
    assert {file: file.read_bytes() for file in (tmp_path / "run").rglob("*.*")} == before


def test_models_in_another_order_do_not_take_each_others_scores(tiny, tmp_path, monkeypatch):
    first, second = ["-m", tiny()], ["-m", tiny("llama")]
    rest = [write_items(tmp_path / "items.jsonl", count=60), "--out", tmp_path / "run"]
    interrupt(monkeypatch, ["score", *first, *second, *rest], after=1)
    assert "the order of its models" in refuse("score", *second, *first, *rest)


def test_a_shard_lost_during_the_run_leaves_no_short_table(command, whole, tmp_path, monkeypatch):
    finish = runs.RunFolder.finish
    with monkeypatch.context() as patch:
        patch.setattr(folder_module, "SAVE_SECONDS", 0)
        patch.setattr(
            runs.RunFolder, "finish", lambda *given: shards(tmp_path)[0].unlink() or finish(*given)
        )
        assert "went missing" in refuse(*command, tmp_path)
    succeed(*command, tmp_path)
    assert_same_scores(tmp_path, whole)


def test_analysis_removes_its_own_stale_tables_and_no_others(whole, tmp_path):
    out = shutil.copytree(whole, tmp_path / "run")
    (out / "results.json").write_text('{"csv_files": ["cells.csv", "stale.csv"]}')
    for name in ("stale.csv", "mine.csv"):
        (out / name).touch()
    written = mlxscore.analyze(out).results["csv_files"]
    assert {file.name for file in out.glob("*.csv")} == {*written, "mine.csv"}


def test_a_model_is_freed_before_the_next_is_read(tiny, tmp_path, monkeypatch):
    held, load = [], checkpoints.load_model
    monkeypatch.setattr(
        checkpoints,
        "load_model",
        lambda *given: held.append(mx.get_active_memory()) or load(*given),
    )
    items = write_items(tmp_path / "items.jsonl", count=1)
    mlxscore.score([tiny(), tiny("llama")], items, tmp_path / "run")
    assert held[1] - held[0] < (tiny() / "model.safetensors").stat().st_size / 10


def test_a_model_that_changes_while_it_waits_its_turn_is_refused(tiny, tmp_path, monkeypatch):
    second, stream = shutil.copytree(tiny(), tmp_path / "second"), Engine.stream

    def while_a_trainer_saves(*arguments, **options):
        shutil.copy(tiny(seed=1) / "model.safetensors", second)
        return stream(*arguments, **options)

    monkeypatch.setattr(Engine, "stream", while_a_trainer_saves)
    items = write_items(tmp_path / "items.jsonl", count=2)
    message = refuse("score", "-m", tiny(), "-m", second, items, "--out", tmp_path / "run")
    assert "second has changed since this run began" in message


@pytest.mark.parametrize("name", ["cells.csv", "shards/00.tar"])
def test_other_data_is_not_overwritten(command, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert "holds other data" in refuse(*command, tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_a_second_process_is_turned_away(command, tmp_path):
    with runs.locked(tmp_path):
        assert "Another process" in refuse(*command, tmp_path)


def test_a_newer_or_damaged_folder_is_refused_by_name(whole, tmp_path):
    out = shutil.copytree(whole, tmp_path / "run")
    (out / "scores.parquet").write_bytes((out / "scores.parquet").read_bytes()[:-20])
    assert "scores.parquet is damaged" in refuse("analyze", out)

    manifest = json.loads((out / "manifest.json").read_text())
    (out / "manifest.json").write_text(json.dumps(manifest | {"format": 3}))
    assert "format version 3" in refuse("analyze", out)
    (out / "manifest.json").write_text("{")
    assert "manifest.json is damaged" in refuse("analyze", out)
    with pytest.raises(mlxscore.MlxscoreError, match="no run folder"):
        mlxscore.analyze(tmp_path / "nowhere")
