from pathlib import Path

import pytest

from mlxscore.errors import MlxscoreError
from mlxscore.evals.choice.arguments import design_from

PAIRED = {"my en": Path("x.csv"), "pl": "y.csv"}


def test_named_items_are_paired_and_unnamed_ones_are_not():
    named = design_from(["a/m", {"tuned": "c"}, "b/m"], PAIRED)
    assert list(named.models) == ["a/m", "tuned", "b/m"]
    assert list(named.conditions_of("items")) == ["my en", "pl"]
    unnamed = design_from("a/m", ["dir/x.csv", "lang=pl.csv"])
    assert {b: list(unnamed.conditions_of(b)) for b in unnamed.benchmarks} == {
        "x": ["x"],
        "lang=pl": ["lang=pl"],
    }


def test_shots_without_a_name_serve_one_condition_alone():
    one = design_from("m", "x.csv", shots=2, shots_from=Path("d.csv"))
    assert one.benchmarks["x"].shots_from == {"x": "d.csv"}
    with pytest.raises(MlxscoreError, match="NAME=ITEMS for each of my en, pl"):
        design_from("m", PAIRED, shots=2, shots_from="d.csv")


@pytest.mark.parametrize("items", [[{"en": "x.csv"}, {"en": "y.csv"}], ["x.csv", "x.csv"]])
def test_a_repeat_is_refused(items):
    with pytest.raises(MlxscoreError, match="twice"):
        design_from("m", items)


def conditions(design):
    return {
        benchmark: {name: each.template for name, each in design.conditions_of(benchmark).items()}
        for benchmark in design.benchmarks
    }


def test_named_benchmarks_keep_their_own_continuations_and_pair_their_languages():
    design = design_from("m", ["belebele:pl", "ARC_Easy", "belebele", "x.csv", "gpqa:diamond"])
    assert design.benchmarks["belebele"].sources == {
        "belebele:pl": "hf://datasets/facebook/belebele/data/pol_Latn.jsonl",
        "belebele:en": "hf://datasets/facebook/belebele/data/eng_Latn.jsonl",
    }
    assert {name: design.orders_of(name) for name in design.benchmarks} == {
        "belebele": "cyclic",
        "arc-easy": "identity",
        "x": "cyclic",
        "gpqa:diamond": "cyclic",
    }
    assert [name for name, each in design.benchmarks.items() if each.audit] == ["x"]
    assert design_from("m", "piqa", continuation="letter").orders_of("piqa") == "cyclic"


@pytest.mark.parametrize(
    "as_", [["arc-easy", "piqa"], [{"b": "piqa"}, "arc-easy"], {"b": "piqa", "a": "arc-easy"}]
)
def test_each_file_can_have_a_benchmark_of_its_own(as_):
    design = design_from("m", ["a.jsonl", "b.jsonl"], as_=as_)
    assert {name: each.sources[name] for name, each in design.benchmarks.items()} == {
        "arc-easy": "a.jsonl",
        "piqa": "b.jsonl",
    }


@pytest.mark.parametrize("given", ["", "ARC-Easy", "ARC-Easy/test-00000-of-00001.parquet"])
def test_a_copy_of_a_data_set_gives_a_benchmark_its_own_items_and_shots(tmp_path, given):
    for subset in ("ARC-Easy", "ARC-Challenge"):
        (tmp_path / subset).mkdir()
        for split in ("test", "train"):
            (tmp_path / subset / f"{split}-00000-of-00001.parquet").touch()
    [found] = design_from("m", tmp_path / given, as_="arc-easy", shots=1).benchmarks.values()
    shots = tmp_path / "ARC-Easy/train-00000-of-00001.parquet"
    assert found.sources == {"arc-easy": str(shots.with_name("test-00000-of-00001.parquet"))}
    assert found.shots_from == {"arc-easy": str(shots)}

    own = design_from("m", shots.with_name("mine.jsonl"), as_="arc-easy", shots=1)
    assert not own.benchmarks["arc-easy"].shots_from


def test_a_word_that_names_nothing_leads_to_the_list_of_benchmarks():
    with pytest.raises(MlxscoreError, match="no file, folder or benchmark lambada"):
        design_from("m", "lambada")


def test_names_pair_a_benchmark_with_its_translations_and_not_with_another():
    def grouped(items, **options):
        benchmarks = design_from("m", items, **options).benchmarks
        return {name: list(each.sources) for name, each in benchmarks.items()}

    assert grouped({"en": "mmlu", "pl": "global-mmlu:pl"}) == {"mmlu": ["en", "pl"]}
    assert grouped({"en": "arc-easy", "pl": "pl.csv"}) == {"items": ["en", "pl"]}
    apart = grouped({"a": "a.jsonl", "b": "mmlu"}, as_={"a": "piqa"})
    assert apart == {"piqa": ["a"], "mmlu": ["b"]}


def test_a_local_path_outranks_a_benchmark_unless_it_is_a_run(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    Path("piqa").mkdir()
    assert design_from("m", "piqa").benchmarks["piqa"].sources == {"piqa": "piqa"}
    assert "add --as piqa" in caplog.text
    Path("piqa/manifest.json").touch()
    assert design_from("m", "piqa").benchmarks["piqa"].sources["piqa"].startswith("hf://")


def test_templates_are_conditions_unless_they_are_named_after_items(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        Path(f"{name}.txt").write_text(name + "{question}{options}")
    varied = design_from("m", ["x.csv", "piqa"], template=["default", {"own": "a.txt"}, "b.txt"])
    assert conditions(varied) == {
        "x": {"x": "default", "own": "own", "b": "b"},
        "piqa": {"piqa": "piqa", "own": "own", "b": "b"},
    }
    paired = design_from("m", PAIRED, template=["a.txt", "b.txt"])
    assert list(paired.conditions) == ["my en/a", "my en/b", "pl/a", "pl/b"]
    one_each = design_from("m", PAIRED, template={"pl": "b.txt"})
    assert conditions(one_each) == {"items": {"my en": "default", "pl": "pl"}}
    assert one_each.templates["pl"].prompt.startswith("b")


def test_chat_system_and_adapter_differ_by_model():
    design = design_from(
        {"base": "m", "instruct": "i", "tuned": "m"},
        "x.csv",
        chat_for="instruct",
        system="All.",
        system_for={"instruct": "a=b"},
        adapters={"tuned": "lora"},
    )
    assert [(design.chat_of(n), m.system, m.adapter) for n, m in design.models.items()] == [
        (False, "All.", None),
        (True, "a=b", None),
        (False, "All.", "lora"),
    ]
    beside = design_from("m", "x.csv", adapters="runs/lora").models
    assert {name: (m.path, m.adapter) for name, m in beside.items()} == {
        "m": ("m", None),
        "lora": ("m", "runs/lora"),
    }


@pytest.mark.parametrize(
    ("items", "options", "cause"),
    [
        ("belebele:xx", {}, "no language or subset 'xx'. Use one of: af"),
        ("piqa:pl", {}, "Write piqa alone"),
        ("x.csv", {"as_": "arc"}, "no benchmark 'arc'. Use one of: arc-challenge"),
        ("piqa", {"as_": "piqa"}, "--as is for files"),
        (["x.csv", "y.csv", "z.csv"], {"as_": ["piqa", "mmlu"]}, "which file each --as is for"),
        ("x.csv", {"chat_for": "c"}, "'c' is none. The models are a, b"),
        ("x.csv", {"adapters": "lora"}, "which model the adapter lora is for"),
    ],
)
def test_slips_are_named(items, options, cause):
    with pytest.raises(MlxscoreError, match=cause):
        design_from(["a", "b"], items, **options)
