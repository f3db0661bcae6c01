import tracemalloc
from random import Random

import numpy as np
import pytest
from tokenizers import AddedToken, Regex, normalizers, pre_tokenizers

from mlxscore.errors import MlxscoreError
from mlxscore.requests import Encoding, Prompt
from mlxscore.tokens import encode, encode_contexts, load_tokenizer
from mlxscore.tokens.words import WITHIN_WORDS, takes_words_singly
from tests.tokens.kinds import REAL, TRAINED, as_saved, copy_files, edit_json, ids_of, random_text

QWEN, METASPACE, PREPEND = REAL
END_OF_TEXT = 151643
SMOL = "HuggingFaceTB/SmolLM2-135M"


@pytest.mark.parametrize("name", [*TRAINED, *REAL, SMOL])
def test_requests_equal_the_whole_joined_text(loaded, folder, name):
    random = Random(1)
    starts = [""]
    for _ in range(700):  # more than a chunk, and a tree of shared lines as in few-shot prompts
        starts.append(random.choice(starts) + random_text(random, 12))
    prompts = [
        Prompt("p", start, (" A", random_text(random, 2), random_text(random, 6)))
        for start in random.sample(starts[1:], 700)
    ]
    requests = iter(encode(loaded(name), prompts, Encoding(bos="always")))
    saved = as_saved(folder(name))
    for prompt in prompts:
        alone = saved.encode(prompt.context, add_special_tokens=False).ids
        for continuation in prompt.continuations:
            whole = saved.encode(prompt.context + continuation, add_special_tokens=False)
            context, scored = next(requests)
            assert [*context[1:], *scored] == whole.ids
            assert len(scored) and context.dtype == scored.dtype == np.int32
            if whole.ids[: len(alone)] == alone:
                assert context[1:].tolist() == alone
            elif prompt.context.isascii() and continuation.isascii():  # offsets are then exact
                assert len(scored) == sum(end > len(prompt.context) for _, end in whole.offsets)
    assert next(requests, None) is None


def test_a_piece_that_reaches_over_a_newline_is_joined_as_a_whole(loaded, folder):
    whole = as_saved(folder("digit-groups")).encode("the.\n/it", add_special_tokens=False).ids
    context, continuation = ids_of(loaded("digit-groups"), "the.\n/", "it", bos="never")
    assert context + continuation == whole


def test_letters_share_their_context(loaded):
    prompt = Prompt("p", "Question: why?\nAnswer:", (" A", " B", " C", " D"))
    requests = encode(loaded(QWEN), [prompt], Encoding())
    assert [request.continuation.tolist() for request in requests] == [[362], [425], [356], [422]]
    assert all(request.context is requests[0].context for request in requests)
    [start] = encode_contexts(loaded(QWEN), [prompt], Encoding())
    assert start.tolist() == requests[0].context.tolist()


def test_a_letter_gains_a_lone_marker_only_when_encoded_alone(loaded, folder):
    marker, letter = map(as_saved(folder(PREPEND)).token_to_id, ("▁", "▁A"))
    assert ids_of(loaded(PREPEND), "Answer:", " A")[1] == [letter]
    assert ids_of(loaded(PREPEND), "Answer:", " A", continuation_alone=True)[1] == [marker, letter]


@pytest.mark.parametrize(
    ("context", "continuation", "before", "scored"),
    [
        ("The Ans", "wer", ["The"], ["ĠAnswer"]),
        ("Answer: ", "A", ["Answer", ":"], ["ĠA"]),
        ("Answer:  ", "A", ["Answer", ":", "Ġ"], ["ĠA"]),
        ("Ans", "wer", ["<|endoftext|>"], ["Answer"]),
    ],
)
def test_a_spanning_token_is_scored(loaded, folder, context, continuation, before, scored):
    to_id = as_saved(folder(QWEN)).token_to_id
    expected = [*map(to_id, before)], [*map(to_id, scored)]
    assert ids_of(loaded(QWEN), context, continuation) == expected


@pytest.mark.parametrize(
    ("name", "bos", "opening"),
    [
        (QWEN, "tokenizer", []),
        (QWEN, "always", [END_OF_TEXT]),
        (METASPACE, "tokenizer", [1]),
        (PREPEND, "always", [1]),
        (PREPEND, "never", []),
        ("digit-groups", "tokenizer", [1]),  # and not the EOS that it appends
        ("HuggingFaceTB/SmolLM2-135M", "tokenizer", []),  # it has a BOS, and does not add it
    ],
)
def test_bos_follows_the_policy(loaded, folder, name, bos, opening):
    text = as_saved(folder(name)).encode("Answer: A", add_special_tokens=False).ids
    context, continuation = ids_of(loaded(name), "Answer:", " A", bos=bos)
    assert context + continuation == opening + text


def test_a_bos_in_the_template_is_not_doubled(loaded):
    context, _ = ids_of(loaded("across-spaces"), "<s>Answer:", " A", spans=((0, 3),))
    assert context[0] == 1 and context.count(1) == 1


@pytest.mark.parametrize(
    ("name", "start"), [(QWEN, END_OF_TEXT), (PREPEND, 1), ("distilbert/distilgpt2", 50256)]
)
@pytest.mark.parametrize("bos", ["tokenizer", "never"])
def test_an_empty_context_stands_on_bos_else_eos(loaded, folder, name, start, bos):
    hello = as_saved(folder(name)).encode("Hello", add_special_tokens=False).ids
    assert ids_of(loaded(name), "", "Hello", bos=bos) == ([start], hello)


def test_an_empty_context_without_bos_or_eos_is_refused(folder, tmp_path):
    edit_json(copy_files(folder("unigram"), tmp_path) / "tokenizer.json", post_processor=None)
    (tmp_path / "tokenizer_config.json").unlink()
    with pytest.raises(MlxscoreError, match="neither a BOS nor an EOS"):
        ids_of(load_tokenizer(tmp_path), "", "Hello")


def test_a_continuation_without_tokens_is_refused(loaded):
    with pytest.raises(MlxscoreError, match="item 7 is empty"):
        ids_of(loaded("unigram"), "Answer:", "")
    with pytest.raises(MlxscoreError, match="item 7 has no tokens"):  # it lacks that byte
        ids_of(loaded("HuggingFaceTB/SmolLM2-135M"), "Answer", "\x04")


def test_half_a_character_is_refused(loaded):
    with pytest.raises(MlxscoreError, match="item 7 holds half of a character"):
        ids_of(loaded("unigram"), "cut off at \ud83d", " A")


def test_without_chat_a_turn_ends_at_eos(loaded):
    assert ids_of(loaded(QWEN), "Answer:", " A", end_of_turn=True)[1] == [362, END_OF_TEXT]


@pytest.mark.parametrize("name", [QWEN, METASPACE, PREPEND])
def test_ids_are_kept_as_given_and_text_continues_them(loaded, folder, name):
    saved = as_saved(folder(name))
    given = saved.encode("It is the Ans", add_special_tokens=False).ids
    prompt = Prompt("p", tuple(given), (" A", "wer"))
    spaced, merging = encode(loaded(name), [prompt], Encoding())
    assert spaced.context.tolist() == merging.context.tolist() == given
    whole = saved.encode("It is the Ans A", add_special_tokens=False).ids
    assert [*given, *spaced.continuation] == whole
    assert saved.decode([*given, *merging.continuation]) == "It is the Answer"


def splitter(regex):
    split = pre_tokenizers.Split(Regex(regex), "isolated")
    return pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])


def test_no_trusted_pattern_reaches_across_the_start_of_a_word():
    random = Random(2)
    for _ in range(60):
        steps = splitter("|".join([*random.sample(WITHIN_WORDS, 6), r"\s+"]))

        def pieces(text, steps=steps):
            return [piece for piece, _ in steps.pre_tokenize_str(text)]

        for _ in range(40):
            left, right = f"{random_text(random, 4)}".rstrip() or "a", random_text(random, 4)
            assert pieces(f"{left} {right}") == pieces(left) + pieces(f" {right}")
            assert pieces(f"{left}\nA{right}") == pieces(f"{left}\n") + pieces(f"A{right}")


@pytest.mark.parametrize(
    "change",
    [
        lambda backend: backend.add_tokens(["of the"]),
        lambda backend: backend.add_tokens([AddedToken("<x>", rstrip=True)]),
        lambda backend: setattr(backend, "normalizer", normalizers.Strip()),
        lambda backend: setattr(backend, "pre_tokenizer", pre_tokenizers.ByteLevel(True)),
        lambda backend: setattr(backend, "pre_tokenizer", splitter(r"[\p{L} ]+|\s+")),
    ],
)
def test_words_are_encoded_singly_only_where_that_is_sure(folder, change):
    backend = as_saved(folder(SMOL))
    assert takes_words_singly(backend)
    change(backend)
    assert not takes_words_singly(backend)


def test_many_prompts_report_progress_and_take_little_more_memory_than_their_ids(loaded):
    tokenizer, done = loaded(QWEN), []
    prompts = [Prompt("p", f"{'Why so? ' * 40}{n}\nAnswer:", (" A", " B")) for n in range(3000)]
    assert tokenizer.takes_words_singly
    tracemalloc.start()
    requests = encode(tokenizer, prompts, Encoding(), done.append)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(done) > 1 and sum(done) == len(prompts)
    assert held < sum(4 * len(context) + 400 for context, _ in requests[::2])
