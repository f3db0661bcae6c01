import shutil
from pathlib import Path

import pytest

from tests.cli.support import succeed, write_lines
from tests.runs.support import editing

pytestmark = pytest.mark.usefixtures("format_1")


def test_a_dry_run_shows_the_exact_text_that_each_model_gets():
    question = "Is\tthis  " + "long " * 30 + "\x1b[0m?"
    write_lines(Path("one.jsonl"), [{"question": question, "choices": ["y", "n"], "answer": "A"}])
    with editing(Path(shutil.copytree("model", "other"), "tokenizer_config.json")) as config:
        config["chat_template"] = config["chat_template"].replace("assistant\n", "bot\n")

    shown = succeed(
        "score", "-m", "model", "-m", "other", "one.jsonl", "--chat", "--dry-run"
    ).stdout
    text = "Question: " + question.replace("\x1b", r"\x1b") + "\nA. y\nB. n\nAnswer:"
    for model, role in (("model", "assistant"), ("other", "bot")):
        assert f"for {model}\n<|im_start|>user\n{text}<|im_end|>\n<|im_start|>{role}\n" in shown


def test_a_model_tuned_for_chat_gets_a_hint_without_chat():
    shutil.copytree("model", "model-Instruct")
    command = ["score", "-m", "model", "-m", "model-Instruct", "quiz.jsonl", "--limit", "1"]
    for ending in (["--dry-run"], ["--out", "run"]):
        hints = [
            line for line in succeed(*command, *ending).stderr.splitlines() if "--chat" in line
        ]
        assert hints == ["model-Instruct seems tuned for chat, and gets plain text. Try --chat."]
    assert "--chat" not in succeed(*command, "--chat", "--dry-run").stderr
