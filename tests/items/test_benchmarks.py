"""The published layouts, their ids, their pairing and the reproducible sample."""

import json
from functools import cache

import polars as pl
import pytest

from mlxscore.errors import MlxscoreError
from mlxscore.items import read_items
from mlxscore.items.audit import audit
from mlxscore.items.mmlu import TEST_SIZES
from mlxscore.items.pairing import pair, shuffled
from tests.items.files import item, without_id, write

ENGLISH, GERMAN = "belebele/data/eng_Latn.jsonl", "belebele/data/deu_Latn.jsonl"
read = cache(read_items)


def records(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def faults(pairs):
    return dict(audit(pairs).drop_nulls("fault").select("id", "fault").rows())


def test_the_published_sample():
    assert shuffled(900, 42)[:7] == [92, 877, 443, 474, 589, 873, 251]
    assert {401, 431} <= set(shuffled(900, 42)[:600])
    assert {3484, 8632, 8642, 8927, 9211, 9307} <= set(shuffled(14_042, 42)[:600])


def test_belebele_pairs_by_key_whatever_the_row_order(data):
    pairs, unpaired = pair({"en": read(ENGLISH, data), "de": read(GERMAN, data)})
    rows = sorted(records(data / GERMAN), key=lambda row: (row["link"], row["question_number"]))
    assert pairs.filter(language="de").select("id", "question", "gold").rows() == [
        (f"belebele-{index}", row["question"].strip(), int(row["correct_answer_num"]) - 1)
        for index, row in enumerate(rows)
    ]
    assert (pairs.height, unpaired.height, pairs["cluster"].n_unique()) == (1800, 0, 488)
    options = pairs.filter(id="belebele-401", language="en")["options"][0]
    assert options[1] == options[3]
    assert faults(pairs)["belebele-401"] == "two options are equal in en"


def test_part_of_belebele_takes_its_ids_from_the_whole(data, tmp_path):
    part = read_items(str(write(tmp_path / "de.jsonl", records(data / GERMAN)[:10])))
    pairs, unpaired = pair({"de": part, "en": read(ENGLISH, data)})
    whole = dict(read(GERMAN, data).frame.select("id", "question").rows())
    found = dict(pairs.filter(language="de").select("id", "question").rows())
    assert (len(found), unpaired.height) == (10, 890)
    assert found.items() <= whole.items()


def test_mmlu_ids(data):
    frame = read("mmlu", data).frame
    stored = pl.read_parquet(data / "mmlu/all/test-00000-of-00001.parquet")
    assert frame["id"].to_list() == [f"mmlu-{index}" for index in range(14_042)]
    assert frame["gold"].to_list() == stored["answer"].to_list()
    assert dict(stored["subject"].value_counts().rows()) == TEST_SIZES
    assert len(TEST_SIZES) == 57
    assert frame["key"][3484] == "high_school_geography/test/37"
    assert frame["key"][8642] == "moral_scenarios/test/129"
    assert frame["options"].list.contains("None").sum() == 10


def test_a_folder_gives_the_split_that_is_asked_for(data):
    assert "not 1 other file (dev-00000-of-00001.parquet)" in read("mmlu", data).notes[0]
    assert read("mmlu", data, split="dev").frame.height == 285


def test_headerless_csvs_equal_the_parquet(data):
    frame = read("mmlu-csv", data).frame
    subjects = ["anatomy", "college_chemistry", "high_school_computer_science"]
    assert frame.equals(read("mmlu", data).frame.filter(pl.col("subject").is_in(subjects)))


@pytest.mark.parametrize("english", ["mmlu", "global-mmlu/en"])
def test_polish_global_mmlu_is_a_subset_of_the_english(data, english):
    pairs, unpaired = pair({"en": read(english, data), "pl": read("global-mmlu/pl", data)})
    assert (pairs.height, unpaired.height) == (2 * 4215, 14_042 - 4215)
    assert "the answer keys disagree" not in faults(pairs).values()


def test_the_audit_finds_the_ten_polish_items_with_equal_options(data):
    found = faults(pair({"pl": read("global-mmlu/pl", data)})[0])
    assert list(found.values()) == ["two options are equal"] * 10


def test_two_languages_in_one_folder_are_refused(data):
    with pytest.raises(MlxscoreError, match="two languages"):
        read_items("belebele", data)


@pytest.fixture
def mmlux(tmp_path):
    """Two subjects in the layouts of cais/mmlu and of mmlux, with answers all within 1 to 3."""
    english = []
    for subject in ("virology", "anatomy"):
        rows = [item(n, "pl", answer=n % 3 + 1) for n in range(TEST_SIZES[subject])]
        write(tmp_path / f"hendrycks_{subject}_PL_test.jsonl", rows)
        english += [without_id(row) | {"subject": subject} for row in rows]
    pl.DataFrame(english).write_parquet(tmp_path / "test.parquet")
    return tmp_path


def test_mmlux_pairs_by_subject_and_row(mmlux):
    sources = {"en": "test.parquet", "pl": "hendrycks_*_PL_test.jsonl"}
    pairs, _ = pair({name: read_items(source, mmlux) for name, source in sources.items()})
    assert pairs.height == 2 * (135 + 166)
    assert pairs.select("id", "subject", "gold").row(2) == ("mmlu-102", "anatomy", 3)


def test_a_missing_row_stops_pairing_by_row(mmlux):
    path = mmlux / "hendrycks_anatomy_PL_test.jsonl"
    polish = read_items(str(write(path, records(path)[:-1])))
    assert polish.frame["id"].null_count() == 134
    with pytest.raises(MlxscoreError, match=r"anatomy is numbered over 135 rows .* over 134"):
        pair({"en": read_items("test.parquet", mmlux), "pl": polish})


def test_a_plain_copy_pairs_by_published_id(mmlux):
    frozen = write(mmlux / "frozen.jsonl", [item(1, id="mmlu-101", answer="C")])
    pairs, _ = pair({"en": read_items("test.parquet", mmlux), "pl": read_items(str(frozen))})
    assert pairs["question"].to_list() == ["pl question 1?", "en question 1?"]


@pytest.mark.parametrize(
    ("repo", "revision"),
    [("Eurolingua/mmlux", "6412d5d5d03a7b31d02f4ba34b787c2e7939a800"), ("me/mine@v2", "v2")],
)
def test_hub_files_come_from_a_pinned_revision(mmlux, monkeypatch, repo, revision):
    calls = []
    monkeypatch.setattr("mlxscore.hub.snapshot", lambda *call: calls.append(call) or mmlux)
    assert read_items(f"hf://datasets/{repo}/hendrycks_*_PL_test.jsonl").frame.height == 301
    [(name, kind, asked, patterns)] = calls
    assert (name, kind, asked) == (repo.split("@")[0], "dataset", revision)
    assert patterns[0] == "hendrycks_*_PL_test.jsonl"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("hf://datasets/cais/mmlu", "OWNER/NAME@REVISION/PATH"),
        ("absent.csv", r"Found no .*absent\.csv"),
        ("*", "differ in their layout"),
    ],
)
def test_unusable_sources(mmlux, source, cause):
    write(mmlux / "plain.jsonl", [item(0)])
    with pytest.raises(MlxscoreError, match=cause):
        read_items(source, mmlux)
