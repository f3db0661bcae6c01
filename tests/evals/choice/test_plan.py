"""From a design to prompts: selection, templates, orders and shots."""

import random
from importlib.resources import files
from itertools import permutations
from string import ascii_uppercase

import polars as pl
import pytest

from mlxscore.errors import MlxscoreError
from mlxscore.evals.choice import plan, tables
from mlxscore.evals.choice.design import Design
from mlxscore.items.audit import refers_to_positions
from tests.items.files import item, without_id, write

TEMPLATES = {
    "en": {"prompt": "Passage: {passage}\nQuestion: {question}\n{options}\nAnswer:"},
    "pl": {"prompt": "Tekst: {passage}\nPytanie: {question}\n{options}\nOdpowiedź:"},
}
ASSISTED = {"language": "pl", "template": "pl", "assist": {"language": "en", "template": "en"}}
SKY = {"id": "s", "question": "Sky?", "choices": ["red", "blue", "green"], "answer": "B"}
NIEBO = SKY | {"question": "Niebo?", "choices": ["czerwone", "błękitne", "zielone"]}


@pytest.fixture
def planned(tmp_path):
    def build(en, pl=None, benchmark=None, **design):
        rows = {"en": en, "pl": pl} if pl else {"en": en}
        sources = {name: write(tmp_path / f"{name}.jsonl", rows[name]).name for name in rows}
        defaults = {
            "models": {"m": {"path": "m"}},
            "benchmarks": {"b": {"sources": sources} | (benchmark or {})},
            "templates": TEMPLATES,
            "conditions": {name: {"language": name, "template": name} for name in rows},
        }
        return plan(Design.model_validate(defaults | design), tmp_path)

    return build


def numbered(count, language="en", **changes):
    return [item(n, language, **changes.get(f"q{n}", {})) for n in range(count)]


def contexts(result):
    return [prompt.context for prompt in result.jobs[0].prompts]


def template(prompt, **more):
    return {"en": {"prompt": prompt, **more}}


def test_cyclic_prompts(planned):
    result = planned([SKY, SKY | {"id": "p", "passage": "Noon."}])
    assert contexts(result)[:4] == [
        "Question: Sky?\nA. red\nB. blue\nC. green\nAnswer:",
        "Question: Sky?\nA. blue\nB. green\nC. red\nAnswer:",
        "Question: Sky?\nA. green\nB. red\nC. blue\nAnswer:",
        "Passage: Noon.\nQuestion: Sky?\nA. red\nB. blue\nC. green\nAnswer:",
    ]
    assert result.jobs[0].prompts[1].continuations == (" A", " B", " C")
    assert result.jobs[0].prompts[1].name == "item s (en, order 1)"


def test_assisted_options_rotate_together(planned):
    result = planned([SKY], [NIEBO], conditions={"pl_assisted": ASSISTED})
    assert contexts(result)[1] == (
        "Question: Sky?\nA. blue\nB. green\nC. red\n\n"
        "Pytanie: Niebo?\nA. błękitne\nB. zielone\nC. czerwone\nOdpowiedź:"
    )


def test_each_key_describes_its_continuation(planned):
    rows = [item(n, choices=[f"o{i}" for i in range(n)], answer="B") for n in (26, 2, 5)]
    job = planned(rows, continuation="letter-text").jobs[0]
    assert job.keys.schema == tables.SCORE_KEYS
    assert job.keys.height == 26**2 + 2**2 + 5**2
    scored = [(prompt, text) for prompt in job.prompts for text in prompt.continuations]
    for key, (prompt, text) in zip(job.keys.iter_rows(named=True), scored, strict=True):
        assert key["option"] == (key["slot"] + key["order"]) % int(key["item_id"][1:])
        assert text == f" {ascii_uppercase[key['slot']]}. o{key['option']}"
        assert f"\n{text[1:]}\n" in prompt.context
        assert prompt.name == f"item {key['item_id']} (en, order {key['order']})"


def test_text_continuation_shows_no_options(planned):
    [job] = planned([SKY], continuation="text").jobs
    assert [(p.context, p.continuations) for p in job.prompts] == [
        ("Question: Sky?\nAnswer:", (" red", " blue", " green"))
    ]


def test_all_orders_and_their_limits(planned):
    keys = planned([SKY], orders="all").jobs[0].keys
    shown = keys.group_by("order", maintain_order=True).agg("option")["option"].to_list()
    assert shown == [list(order) for order in permutations(range(3))]
    with pytest.raises(MlxscoreError, match="up to 6 options, and some here have 26"):
        planned([SKY | {"choices": list(ascii_uppercase)}], orders="all")
    with pytest.raises(MlxscoreError, match="2,160,000 prompts"):
        planned([item(n, choices=list("uvwxyz")) for n in range(3000)], orders="all")


def test_content_free_prompts(planned):
    result = planned(
        [SKY | {"passage": "Noon."}],
        models={m: {"path": m} for m in "ab"},
        fillers=["N/A", "", "[MASK]"],
    )
    first, free, second, _ = result.jobs
    assert first.prompts is second.prompts
    assert second.keys["model"].unique().to_list() == ["b"]
    assert (free.table, free.keys.schema) == ("content_free", tables.CONTENT_FREE_KEYS)
    assert [prompt.context for prompt in free.prompts] == [
        f"Passage: {f}\nQuestion: {f}\nA. {f}\nB. {f}\nC. {f}\nAnswer:"
        for f in ("N/A", "", "[MASK]")
    ]
    assert free.keys["filler"].to_list() == ["N/A"] * 3 + [""] * 3 + ["[MASK]"] * 3


def test_item_text_is_neither_a_field_nor_a_control_token(planned):
    row = SKY | {"question": "{options} <s> {0", "choices": ["{letter}", "}}"]}
    [prompt] = (
        planned([row], templates=template("<s>{{{question}\n{options}</s>"), orders="identity")
        .jobs[0]
        .prompts
    )
    assert prompt.context == "<s>{{options} <s> {0\nA. {letter}\nB. }}</s>"
    assert [prompt.context[start:end] for start, end in prompt.template_spans] == ["<s>{", "</s>"]
    assert planned([row]).jobs[0].prompts[0].template_spans == ()


def test_a_template_of_ones_own(planned):
    own = template("{passage}{question}\n{options}\nAnswer:\n", option="({letter}) {option}")
    prompt = planned([SKY], templates=own).jobs[0].prompts[0]
    assert prompt.context == "Sky?\n(A) red\n(B) blue\n(C) green\nAnswer:\n"
    assert prompt.continuations == ("A", "B", "C")
    hidden = planned([SKY | {"passage": "Noon."}], templates=template("{question}\n{options}\n>"))
    assert "b: en hides the items' passages: its template has no {passage}." in hidden.notes


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        ("{question}\n{options}{o0}", "unknown field"),
        ("{question.upper}{options}", "unknown field"),
        ("{question}{options} }", "unmatched brace"),
        ("{question}\nAnswer:", "lacks {options}"),
    ],
)
def test_faulty_templates(planned, prompt, cause):
    with pytest.raises(MlxscoreError, match=cause):
        planned([SKY], templates=template(prompt))


def test_the_audit_drops_a_pair_everywhere(planned):
    english = numbered(24, q0={"question": " "}, q5={"choices": ["AA", "Aa", "aa", "x"]})
    polish = numbered(
        25,
        "pl",
        q1={"choices": ["a", "b", "", "d"]},
        q2={"choices": ["ó  x", "o\u0301\u00a0x", "c", "d"]},
        q3={"answer": "A"},
        q4={"choices": ["a", "b"]},
    )
    result = planned(english, polish[::-1])
    assert result.tables["dropped"].select("item_id", "reason").rows() == [
        ("q0", "the question is empty in en"),
        ("q1", "an option is empty in pl"),
        ("q2", "two options are equal in pl"),
        ("q3", "the answer keys disagree"),
        ("q4", "the languages differ in their number of options"),
    ]
    assert result.tables["unpaired"].rows() == [("b", "q24", "pl")]
    assert result.tables["items"]["item_id"].value_counts()["count"].to_list() == [2] * 19
    assert "Dropped item q3 from the benchmark b: the answer keys disagree." in result.notes
    assert "Left out 1 item of pl that another language lacks (q24)." in result.notes


def test_a_wrong_pairing_is_refused(planned):
    wrong = {"answer": "D"}
    assert planned(numbered(20), numbered(20, "pl", q0=wrong)).tables["dropped"].height == 1
    with pytest.raises(MlxscoreError, match=r"disagree on 2 of 20 pairs \(q0, q1\)"):
        planned(numbered(20), numbered(20, "pl", q0=wrong, q1=wrong))
    with pytest.raises(MlxscoreError, match="No id is in every one"):
        planned([item(1)], [item(2)])


def test_files_without_ids_are_not_paired(planned):
    rows = [without_id(SKY)]
    result = planned(rows, rows)
    assert result.tables["items"]["item_id"].to_list() == ["en#1", "pl#1"]
    assert any("not paired" in note for note in result.notes)
    with pytest.raises(MlxscoreError, match="needs the languages of b paired"):
        planned(rows, rows, conditions={"pl_assisted": ASSISTED})


def test_a_frozen_list_replaces_the_audit(planned, tmp_path):
    rows = numbered(5, q1={"choices": ["a", "a", "b"]})
    with pytest.raises(MlxscoreError, match=r"(?s)4 items left.*expects 3.*q1: two.*audit = false"):
        planned(rows, benchmark={"expected_count": 3})
    write(tmp_path / "frozen.json", '{"q2": "unclear", "q3": "unclear", "q33": "a slip"}')
    frozen = {"expected_count": 3, "exclusions": "frozen.json", "audit": False}
    result = planned(rows, benchmark=frozen)
    assert result.tables["items"]["item_id"].to_list() == ["q0", "q1", "q4"]
    assert "Kept item q1 in b, as the audit is off, though two options are equal." in result.notes
    assert "The exclusions name q33, which no benchmark has." in result.notes


def test_inputs_change_with_the_items_alone(planned):
    digest = planned([SKY]).inputs
    assert planned([dict(reversed(SKY.items())) | {"answer": "b"}]).inputs == digest
    assert planned([SKY | {"answer": "C"}]).inputs != digest


def test_a_passage_shared_in_any_language_is_one_cluster(planned):
    english = numbered(4, q0={"passage": "x"}, q1={"passage": "x"})
    polish = numbered(4, "pl", q1={"passage": "y"}, q2={"passage": "y"})
    assert (
        planned(english, polish).tables["items"]["cluster"].to_list()
        == ["q0", "q0", "q0", "q3"] * 2
    )


POSITIONAL = [
    "All of the above.", "none of above", "Both (a) and (b).", "A, B, and C", "neither A nor B",
    "B and C only",
    "żadne z powyższych", "Wszystkie powyższe", "zarówno A, jak i B", "ani A, ani B",
    "Alle oben genannten", "Keine der obigen Antworten", "Sowohl A als auch B", "weder A noch B",
]  # fmt: skip
FIXED = [
    "Vitamin A and D", "above average", "No one is above the law", "I and II only", "A", "None",
    "powyżej cieśni tarczycy", "witaminy A i D", "oben auf dem Berg", "all above 50 kg",
    "None of these", "All of these options.", "Żadne z nich", "keine davon",
]  # fmt: skip


def test_options_that_refer_to_positions(planned):
    options = pl.DataFrame({"text": POSITIONAL + FIXED})
    assert options.filter(refers_to_positions(pl.col("text")))["text"].to_list() == POSITIONAL
    result = planned(numbered(2), numbered(2, "pl", q1={"choices": ["a", "b", "c", "A i B"]}))
    assert result.tables["items"]["position_dependent"].to_list() == [False, True] * 2


def test_a_limit_counts_kept_pairs_and_a_sample_drawn_ones(planned):
    order = list(range(9))
    random.Random(42).shuffle(order)
    rows = numbered(9, **{f"q{order[n]}": {"question": ""} for n in (1, 7)})

    def kept(**benchmark):
        found = planned(rows, benchmark=benchmark).tables
        return {int(name[1:]) for name in found["items"]["item_id"]}, found["dropped"].height

    assert kept(sample=3) == ({order[0], order[2]}, 1)
    assert kept(limit=3) == ({order[0], order[2], order[3]}, 1)
    assert kept(limit=8) == (set(order) - {order[1], order[7]}, 2)


def test_an_item_is_never_its_own_shot(planned):
    for number, context in enumerate(contexts(planned(numbered(3), shots=2, orders="identity"))):
        assert [context.count(f"question {n}?") for n in range(3)] == [1, 1, 1]
        assert context.rpartition("\n\n")[2].startswith(f"Question: en question {number}?")
    with pytest.raises(MlxscoreError, match="only 2 of the 3 shots"):
        planned(numbered(3), shots=3)


def test_no_shot_shares_the_passage(planned):
    rows = [item(n, passage=f"text {n // 2}") for n in range(6)]
    for number, context in enumerate(contexts(planned(rows, shots=4, orders="identity"))):
        assert context.count(f"text {number // 2}") == 1


def test_own_shots_lie_outside_the_sample_and_are_alike_in_each_language(planned):
    result = planned(numbered(12), numbered(12, "pl"), {"sample": 8}, shots=3)
    english, polish = sorted({context.rpartition("\n\n")[0] for context in contexts(result)})[::-1]
    shots = {f"q{n}" for n in range(12) if f"question {n}?" in english}
    assert shots == {f"q{n}" for n in range(12) if f"question {n}?" in polish}
    assert len(shots - set(result.tables["items"]["item_id"])) == 3


def test_shots_come_from_the_items_subject_in_one_order(planned, tmp_path):
    # The example's id is also the item's, by chance: its answer differs.
    sea = {
        "id": "s",
        "subject": "nature",
        "question": "Sea?",
        "choices": ["wet", "dry"],
        "answer": "A",
    }
    write(tmp_path / "dev.jsonl", [item(1, subject="law"), sea])
    result = planned(
        [SKY | {"subject": "nature"}], None, {"shots_from": {"en": "dev.jsonl"}}, shots=1
    )
    assert {context.partition("Sky?")[0] for context in contexts(result)} == {
        "Question: Sea?\nA. wet\nB. dry\nAnswer: A\n\nQuestion: "
    }
    assert not any("other subjects" in note for note in result.notes)
    mixed = planned([SKY | {"subject": "law"}], None, {"shots_from": {"en": "dev.jsonl"}}, shots=2)
    assert "b: other subjects fill up the shots of 1 item." in mixed.notes


@pytest.mark.parametrize("copy", [NIEBO, SKY | {"id": "other", "choices": SKY["choices"][::-1]}])
def test_neither_a_translation_nor_a_copy_is_a_shot(planned, tmp_path, copy):
    write(tmp_path / "dev.jsonl", [copy, item(1)])
    result = planned([SKY], None, {"shots_from": {"en": "dev.jsonl"}}, shots=1)
    assert contexts(result)[0].startswith("Question: en question 1?")


def test_the_published_belebele_sample(planned, data):
    sources = {"en": str(data / "belebele/data/eng_Latn.jsonl")}
    result = planned([SKY], benchmark={"sources": sources, "sample": 600}, orders="identity")
    ids = set(result.tables["items"]["item_id"])
    assert {f"belebele-{n}" for n in (92, 877, 443, 474, 589, 873, 251)} <= ids
    assert (len(ids), result.tables["dropped"]["item_id"].to_list()) == (599, ["belebele-401"])
    keys = result.jobs[0].keys.filter(pl.col("item_id") != "belebele-431", slot=0)
    assert (keys.height, (keys["gold"] == 1).sum()) == (598, 176)  # published: B is right 176 times


def test_the_demo_items(planned):
    demo = files("mlxscore") / "data" / "demo"
    sources = {name: str(demo / f"{name}.jsonl") for name in ("en", "pl")}
    result = planned([SKY], [SKY], {"sources": sources, "expected_count": 24}, orders="identity")
    assert result.notes == []
    assert result.tables["items"]["cluster"].n_unique() == 20
    gold = result.jobs[0].keys.filter(condition="pl", slot=0)["gold"]
    assert gold.value_counts()["count"].to_list() == [6] * 4


EXAM = "On {subject:words}.\n\n{shots}\nHint: {Hint}\n{question}\n{options}\n>"
TAUGHT = [
    SKY | {"subject": "the_sky", "hint": "{question} <s>"},
    {"id": "w", "subject": "the_sky", "question": "Sea?", "choices": ["wet", "dry"], "answer": "A"},
]
SEA, ASKED = "Sea?\n1. wet\n2. dry\n>", "Hint: {question} <s>\nSky?\n1. red\n2. blue\n3. green\n>"


@pytest.mark.parametrize(
    ("chat", "turns", "expected"),
    [
        (False, True, f"Be <s>.\n\nOn the sky.\n\n{SEA} 1\n\n{ASKED}"),
        (True, False, [("system", "Be <s>."), ("user", f"On the sky.\n\n{SEA} 1\n\n{ASKED}")]),
        (
            True,
            True,
            [
                ("system", "Be <s>.\n\nOn the sky.\n\n"),
                ("user", SEA),
                ("assistant", "1"),
                ("user", ASKED),
            ],
        ),
    ],
)
def test_a_system_prompt_a_header_shots_and_columns(planned, chat, turns, expected):
    result = planned(
        TAUGHT,
        benchmark={"turns": turns},
        models={"plain": {"path": "m"}, "own": {"path": "m", "chat": chat, "system": "Be <s>."}},
        templates=template(EXAM, labels=["1", "2", "3"]),
        shots=1,
    )
    plain, own = (job.prompts[0] for job in result.jobs)
    assert plain.context == f"On the sky.\n\n{SEA} 1\n\n{ASKED}"
    assert ([message[:2] for message in own.messages] or own.context) == expected
    assert own.continuations == (" 1", " 2", " 3")
    parts = [message[1:] for message in own.messages] or [(own.context, own.template_spans)]
    assert {text[start:end] for text, spans in parts for start, end in spans} == {"\n>"}


def test_too_few_labels_and_a_misplaced_header_are_refused(planned):
    with pytest.raises(MlxscoreError, match="3 options, and there are 2 labels"):
        planned([SKY], templates=template("{question}{options}", labels=["x", "y"]))
    with pytest.raises(MlxscoreError, match=r"\{shots\} once"):
        planned([SKY], templates=template("{question}{shots}{options}"))
    with pytest.raises(MlxscoreError, match="Answers and single options are not fields"):
        planned([SKY], templates=template("{question}{options}{answer}"))


def test_a_published_layout_is_recognised_and_keeps_the_default_prompt(planned):
    arc = {"question": "Sky?", "choices": {"text": ["red", "blue"], "label": ["2", "1"]}}
    piqa = {"goal": "Sky?", "sol1": "red", "sol2": "blue ", "label": 1}
    wino = {"sentence": "Sky?", "option1": "red", "option2": "blue", "answer": "2"}
    for row in (arc | {"answerKey": "1"}, piqa, wino):
        [job] = planned([row]).jobs
        assert job.prompts[0].context == "Question: Sky?\nA. red\nB. blue\nAnswer:"
        assert set(job.keys["gold"]) == {1}
    by_column = planned([piqa], templates=template("{goal}\n{options}"))
    assert contexts(by_column)[0].startswith("Sky?\n")
    with pytest.raises(MlxscoreError, match=r"line 1: the answer is not among its choices\.label"):
        planned([arc | {"answerKey": "A"}])
    with pytest.raises(MlxscoreError, match="layout of piqa, which needs the columns goal, sol1"):
        planned([wino], benchmark={"layouts": {"en": "piqa"}})


def test_options_that_are_sorted_by_truth_are_shuffled_before_they_are_shown(planned):
    targets = {"choices": ["true", "true too", "false", "false too"], "labels": [1, 1, 0, 0]}
    rows = [{"question": f"{n}?", "mc2_targets": targets} for n in range(20)]
    named = {"layouts": {"en": "truthfulqa-mc2"}}
    items = planned(rows, benchmark=named).tables["items"]
    assert items["true_options"].n_unique() > 3
    true = items.select(pl.col("choices").list.gather("true_options").list.sort())["choices"]
    assert true.to_list() == [["true", "true too"]] * 20
    as_text = planned(rows, benchmark=named, continuation="text").tables["items"]
    assert as_text["choices"].to_list() == [targets["choices"]] * 20
