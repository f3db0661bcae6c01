"""The scripts in convert/, on tiny stand-ins for the study's checkpoints."""

import runpy
from pathlib import Path

import tokenizers
import transformers
from click.testing import CliRunner

from mlxscore.checkpoints import open_tokenizer, resolve
from mlxscore.reference import load_reference
from tests.checkpoints.helpers import TOLERANCE, distance, load
from tests.tiny_models import CORPUS

SCRIPTS = Path(__file__).parents[2] / "convert"


def save_foreign_tokenizer(folder):
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        CORPUS[1:], min_frequency=1, special_tokens=["</s>"], show_progress=False
    )
    backend = tokenizers.Tokenizer.from_str(tokenizer.to_str())
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="</s>"
    ).save_pretrained(folder)
    return backend


def test_the_scripts_rebuild_the_embedding_and_convert_three_models(tiny, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    apt4, start, out = tmp_path / "apt4", tmp_path / "start", tmp_path / "models"
    foreign = save_foreign_tokenizer(apt4)

    def run(script, *arguments, exit_code=0):
        command = runpy.run_path(str(SCRIPTS / script))["main"]
        arguments = [*arguments, "--base", tiny(), "--apt4", apt4]
        result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    run("apt4_embedding.py", start)
    rows = foreign.get_vocab_size() - 1
    assert f"bytes rule gives {rows} of {rows} text rows" in run(
        "apt4_embedding.py", start, "--compare", start
    )

    run("arms.py", out, "--arm-a", tiny(seed=1), "--arm-b", start)
    for name, source in {"base": tiny(), "arm-a": tiny(seed=1), "arm-b": start}.items():
        assert distance(load(out / name), load_reference(source)) < TOLERANCE
    assert open_tokenizer(resolve(out / "arm-b")).backend.get_vocab() == foreign.get_vocab()
    assert "Error: " in run("arms.py", tmp_path / "wrong", "--arm-b", tiny(), exit_code=1)
