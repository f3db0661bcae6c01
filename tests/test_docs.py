"""The manual's commands and code, run as written but on a tiny model."""

import re
import shlex
import shutil
from pathlib import Path

import polars as pl
import pytest

from mlxscore import hub
from mlxscore.cli import main
from mlxscore.pipeline.registering import DATA
from tests.checkpoints.test_adapters import save_peft
from tests.cli.support import succeed, write_lines

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "convert/README.md", *sorted(ROOT.glob("docs/*.md"))]
# These need a large or gated model, lm-eval's data, or a design that its owner has filled in.
OUT_OF_REACH = re.compile(r"Qwen/|speakleash/|1\.7B|hf://|--tasks|study|analyze run |MODEL|SOURCE")
NAMES_A_BENCHMARK = re.compile(r"arc-|belebele")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    fenced = "".join(blocks(page, "(?:sh|console)")).replace("\\\n", " ").splitlines()
    indented = re.findall(r"^    (.*)", page.read_text(), re.MULTILINE)
    lines = [line.removeprefix("$ ") for line in fenced + indented]
    return [line for line in lines if line.startswith("mlxscore ")]


@pytest.fixture
def workplace(tiny, tmp_path, monkeypatch):
    """The files that the manual names. A local folder outranks the Hub model of its name."""
    monkeypatch.chdir(tmp_path)
    for name in ("SmolLM2-135M", "SmolLM2-135M-Instruct"):
        shutil.copytree(tiny(), tmp_path / "HuggingFaceTB" / name)
    shutil.copytree(DATA / "demo", tmp_path, dirs_exist_ok=True)
    Path("quiz.csv").write_text(blocks(ROOT / "docs/scoring.md", "csv")[0])
    Path("exam.txt").write_text(blocks(ROOT / "docs/prompts.md", "text")[1])
    write_lines(Path("held-out.jsonl"), [{"prompt": "Which?", "reference": "This one."}])
    Path("wikitext").write_text("The river is long. " * 20)
    save_peft(tiny(), tmp_path / "adapters/tuned")


@each_page
def test_commands_run_or_at_least_parse(page, workplace):
    for line in commands(page):
        name, *arguments = shlex.split(line, comments=True)[1:]
        known = {flag for option in main.commands[name].params for flag in option.opts}
        flags = {word for word in arguments if word.startswith("-")}
        assert name == "lm-eval" or flags <= known, line
        if name == "demo":
            arguments += ["-m", "HuggingFaceTB/SmolLM2-135M"]
        if not (OUT_OF_REACH.search(line) or NAMES_A_BENCHMARK.search(line)):
            succeed(name, *arguments)


def test_commands_on_named_benchmarks_run(workplace, data, monkeypatch):
    copies = {"mmlu": data / "mmlu", "belebele": Path("copy")}
    Path("copy/data").mkdir(parents=True)
    for ours, theirs in {"eng": "eng", "deu": "pol"}.items():
        shutil.copy(data / f"belebele/data/{ours}_Latn.jsonl", f"copy/data/{theirs}_Latn.jsonl")
    for name, file in {"arc": "ai2_arc/ARC-Easy/*.parquet", "piqa": "piqa/*.parquet"}.items():
        pl.read_parquet(data / "benchmarks" / file).head(5).write_ndjson(f"{name}.jsonl")

    def snapshot(repo, *_):
        return copies.get(Path(repo).name, data / "benchmarks" / Path(repo).name)

    monkeypatch.setattr(hub, "snapshot", snapshot)
    succeed("convert", "HuggingFaceTB/SmolLM2-135M", "4-bit", "--bits", 4)
    lines = [line for page in PAGES for line in commands(page) if NAMES_A_BENCHMARK.search(line)]
    for line in lines:
        assert "Report: " in succeed(*shlex.split(line)[1:], "--limit", 2).stdout
    assert len(lines) >= 4


def test_the_python_page_runs(workplace):
    names = {}
    exec("\n".join(blocks(ROOT / "docs/python.md", "python")), names)
    assert len(names["scores"]) == 2
    assert names["verdicts"]["probability"].sum() == pytest.approx(2)
    assert names["results"].cells["n"].unique().to_list() == [10]


def test_the_complete_design_of_the_manual_runs(workplace):
    Path("design.toml").write_text(blocks(ROOT / "docs/option-order.md", "toml")[0])
    Path("pl.jsonl").rename("de.jsonl")
    succeed("register", "design.toml")
    assert "Outcome: " in succeed("run", "design.toml", "--out", "run").stdout


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
