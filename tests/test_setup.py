import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil

from mlxscore import awake

ROOT = Path(__file__).parents[1]


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def make_venv(folder, *arguments):
    shutil.copy(ROOT / "Makefile", folder)
    shutil.copytree(ROOT / ".ci", folder / ".ci")
    inherited = {k: v for k, v in os.environ.items() if k not in ("PYTHON", "MAKEFLAGS")}
    environment = inherited | {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}
    command = ["make", ".venv/suitable", *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_make_passes_over_an_old_python_and_replaces_the_venv_that_it_left(tmp_path):
    for old in ("bin/python3", ".venv/bin/python"):
        script(tmp_path / old, "exit 1")
    new = f'[ "$1" = -m ] && echo "$@" > made || exec {sys.executable} "$@"'
    script(tmp_path / "bin/python3.13", new)
    assert make_venv(tmp_path).returncode == 0
    assert (tmp_path / "made").read_text() == "-m venv --clear .venv\n"


def test_make_says_what_to_install(tmp_path):
    made = make_venv(tmp_path, "PYTHON=false")
    assert made.returncode and "needs Python 3.11 or later" in made.stderr
    assert not (tmp_path / ".venv").exists()


def test_a_mac_is_held_awake_for_the_run_and_no_longer(tmp_path, monkeypatch):
    held = tmp_path / "held"
    script(
        tmp_path / "caffeinate", f'echo $$ "$@" > {held}.new; mv {held}.new {held}; exec sleep 9'
    )
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(awake.sys, "platform", "darwin")
    with awake.staying_awake():
        while not held.exists():
            time.sleep(0.01)
        pid, *arguments = held.read_text().split()
        assert arguments == ["-i", "-w", str(os.getpid())] and psutil.pid_exists(int(pid))
    assert not psutil.pid_exists(int(pid))
