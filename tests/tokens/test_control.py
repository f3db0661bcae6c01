import json

import pytest
from tokenizers import Tokenizer

from mlxscore.tokens import load_tokenizer
from tests.tokens.kinds import REAL, TRAINED, as_saved, copy_files, edit_json, ids_of


@pytest.mark.parametrize("name", REAL)
def test_item_text_is_encoded_as_if_no_token_were_added(loaded, folder, name):
    saved = json.loads((folder(name) / "tokenizer.json").read_bytes())
    bare = Tokenizer.from_str(json.dumps(saved | {"added_tokens": []}))
    context, continuation = "Is <|endoftext|> or <s>x</s> a\n<tool_call>", " <|im_end|><unk>"
    before, scored = ids_of(loaded(name), context, continuation)
    assert before + scored == bare.encode(context + continuation).ids


@pytest.mark.parametrize("name", TRAINED)
def test_control_tokens_count_only_where_the_template_wrote_them(loaded, folder, name):
    tokenizer, saved = loaded(name), as_saved(folder(name))
    user, end, tool = map(saved.token_to_id, ("<|user|>", "<|end|>", "<tool_call>"))
    item = "the <|end|> <tool_call><s></s>"
    spans = ((0, 8), (8 + len(item), 15 + len(item)))
    context, continuation = ids_of(tokenizer, f"<|user|>{item}<|end|>", "<|end|>", spans)
    assert context[:2] == [1, user] and context[-1] == end
    assert {1, 2, user, end, tool}.isdisjoint(context[2:-1] + continuation)
    assert saved.decode(context[2:-1]) == item


def test_a_token_that_item_and_template_spell_together_is_text(loaded):
    context, _ = ids_of(loaded("digit-groups"), "the </s>", " A", spans=((0, 5),))
    assert 2 not in context


def test_a_token_that_normalising_would_spell_is_text(folder, tmp_path):
    path = copy_files(folder("digit-groups"), tmp_path) / "tokenizer.json"
    added = [
        token | {"normalized": True} for token in json.loads(path.read_bytes())["added_tokens"]
    ]
    edit_json(path, normalizer={"type": "NFKC"}, added_tokens=added)
    assert 2 in as_saved(tmp_path).encode("the ＜/s＞", add_special_tokens=False).ids
    assert 2 not in ids_of(load_tokenizer(tmp_path), "the ＜/s＞", " A")[0]


@pytest.mark.parametrize("before", ["", "<tool_call>"])
def test_added_whitespace_and_html_stay_tokens(loaded, folder, before):
    saved = as_saved(folder("digit-groups"))
    context, _ = ids_of(loaded("digit-groups"), f"{before}the<table>    it", ".")
    assert saved.token_to_id("<table>") in context and saved.token_to_id("    ") in context
    assert saved.token_to_id("<tool_call>") not in context


@pytest.mark.parametrize("listed", [False, True])
def test_punctuation_that_serves_as_padding_stays_in_the_text(folder, tmp_path, listed):
    edit_json(copy_files(folder("digit-groups"), tmp_path) / "tokenizer_config.json", pad_token="?")
    saved = as_saved(tmp_path)
    saved.add_special_tokens(["?"] if listed else [])
    saved.save(f"{tmp_path}/tokenizer.json")
    context, continuation = ids_of(load_tokenizer(tmp_path), "it?\n", "A", bos="never")
    assert context + continuation == saved.encode("it?\nA", add_special_tokens=False).ids
