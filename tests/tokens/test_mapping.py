import pytest

from mlxscore.tokens.mapping import map_by_bytes, map_by_strings
from tests.tokens.kinds import REAL, as_saved

QWEN, METASPACE, PREPEND = REAL
SMOL = "HuggingFaceTB/SmolLM2-135M"


def described(origins, old, new, token):
    route, old_ids = origins[new.backend.token_to_id(token)]
    return route, [old.backend.id_to_token(old_id) for old_id in old_ids]


def test_bytes_mean_the_same_text_in_both_vocabularies(loaded):
    old, new = loaded(QWEN), loaded(PREPEND)
    origins = map_by_bytes(old, new, {"eos_token": 151643, "bos_token": 151644})
    expected = {
        "▁A": ("copied", ["ĠA"]),
        "A": ("copied", ["A"]),
        "ó": ("copied", ["Ã³"]),
        "ł": ("copied", ["ÅĤ"]),
        "<0x0A>": ("copied", ["Ċ"]),
        "<0xC5>": ("copied", ["Å"]),
        "▁": ("copied", ["Ġ"]),
        "<s>": ("role", ["<|im_start|>"]),
        "</s>": ("role", ["<|endoftext|>"]),
        "<unk>": ("mean", []),
    }
    assert {token: described(origins, old, new, token) for token in expected} == expected


def test_strings_repeat_the_faults_of_the_authors_rule(loaded):
    old, new = loaded(QWEN), loaded(PREPEND)
    origins = map_by_strings(old, new)
    expected = {
        "▁A": ("averaged", ["A"]),
        "ó": ("copied", ["ó"]),  # there, the byte F3
        "<0x0A>": ("averaged", ["<", "0", "x", "0", "A", ">"]),
        "<s>": ("copied", ["<s>"]),  # there, ordinary text
        "▁": ("averaged", ["Ġ"]),
    }
    assert {token: described(origins, old, new, token) for token in expected} == expected


@pytest.mark.parametrize("name", [METASPACE, PREPEND])
def test_an_old_sentencepiece_vocabulary_adds_no_space(loaded, folder, name):
    old, new = loaded(name), loaded("digit-groups")
    origins = map_by_bytes(old, new, {})
    decoders = as_saved(folder(name)), as_saved(folder("digit-groups"))
    x = old.backend.token_to_id("x")  # in front, or decoding would strip a leading space
    for new_id in new.text_tokens.values():
        text = decoders[1].decode([new_id])
        if "\ufffd" not in text:
            assert decoders[0].decode([x, *origins[new_id].old_ids]) == f"x{text}"
    assert described(origins, old, new, "A") == ("copied", ["A"])  # and not <0x41>
    assert described(origins, old, new, "Å") == ("copied", ["<0xC5>"])
    assert described(origins, old, new, "èªŀ") == ("averaged", ["<0xE8>", "<0xAA>", "<0x9E>"])


def test_parts_of_characters_are_spelt_by_their_bytes(loaded):
    old, new = loaded("digit-groups"), loaded(SMOL)
    route, pieces = described(map_by_bytes(old, new, {}), old, new, "ĠâĢ")  # 20 E2 80
    assert route == "averaged" and "".join(pieces) == "ĠâĢ" and len(pieces) < 3


def test_a_byte_that_the_old_vocabulary_lacks_gets_the_mean(loaded):
    old, new = loaded(SMOL), loaded("across-spaces")
    assert described(map_by_bytes(old, new, {}), old, new, "<0x04>") == ("mean", [])


@pytest.mark.parametrize("name", ["across-spaces", "digit-groups", "unigram"])
def test_a_vocabulary_maps_to_itself(loaded, name):
    tokenizer = loaded(name)
    expected = [("copied", (token_id,)) for token_id in range(tokenizer.size)]
    assert map_by_bytes(tokenizer, tokenizer, {"bos_token": 0}) == expected
    assert map_by_strings(tokenizer, tokenizer) == expected
