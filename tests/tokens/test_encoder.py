"""What a model refuses before any scoring, and what it shows of a prompt."""

from dataclasses import replace

import pytest

from mlxscore.errors import MlxscoreError
from mlxscore.requests import Encoding, Message, Prompt
from mlxscore.scorer.encoder import Encoder, TooLong
from mlxscore.tokens import as_text
from tests.tokens.kinds import as_saved

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RENDERED = "<|im_start|>user\nIs it?<|im_end|>\n<|im_start|>assistant\n"


@pytest.fixture
def encoder(loaded):
    return lambda name: Encoder("the model", loaded(name), 200, loaded(name).size)


def test_every_prompt_past_the_context_is_named_with_the_option_that_leaves_it_out(encoder):
    prompts = [
        Prompt(f"item {item} (order {order})", "the " * (words + order), (" A", " B"), (), item)
        for item, words in {"a": 300, "b": 5, "c": 250, "d e": 400}.items()
        for order in range(2)
    ]
    with pytest.raises(TooLong) as refusal:
        encoder(SMOL).encode(prompts, Encoding())
    assert str(refusal.value).splitlines() == [
        "the model reads at most 200 tokens. These are longer:",
        "  item a (order 1) has 302",
        "  item c (order 1) has 252",
        "  item d e (order 1) has 402",
        "Shorten them, use fewer shots, or leave them out with --exclude 'a,c,d e' "
        "(in a design file, `exclude`).",
    ]


@pytest.mark.parametrize("chat", [False, True])
def test_a_rendered_chat_is_refused(encoder, chat):
    with pytest.raises(MlxscoreError, match=r"'<\|im_start\|>' opens p.*--chat.*parse.*quote"):
        encoder(SMOL).encode([Prompt("p", RENDERED, ("Yes",))], Encoding(chat=chat))


def test_a_rendered_chat_can_be_meant_or_quoted(encoder, folder):
    def ids(context, spans=(), **encoding):
        prompt = Prompt("p", context, ("Yes<|im_end|>",), spans)
        [request] = encoder(SMOL).encode([prompt], Encoding(**encoding))
        return [*request.context, *request.continuation]

    meant = as_saved(folder(SMOL)).encode(f"{RENDERED}Yes<|im_end|>").ids
    assert ids(RENDERED, control_tokens="parse") == meant
    in_a_template = ids(f"{RENDERED}Answer:", ((len(RENDERED), len(RENDERED) + 7),))
    for quoted in (ids(RENDERED, control_tokens="quote"), ids(f" {RENDERED}"), in_a_template):
        assert {1, 2}.isdisjoint(quoted)


def test_a_token_past_the_embedding_is_refused_only_where_it_is_used(encoder, loaded):
    tool = loaded("digit-groups").backend.token_to_id("<tool_call>")
    model = replace(encoder("digit-groups"), vocabulary_rows=tool)
    assert model.encode([Prompt("p", "the <tool_call>", (" A",))], Encoding())
    with pytest.raises(MlxscoreError, match=r"no embedding for the token '<tool_call>'.* in p"):
        model.encode([Prompt("p", "the <tool_call>", (" A",), ((4, 15),))], Encoding())
    for token in (tool, -100, 2**40):
        with pytest.raises(MlxscoreError, match=f"p holds {token}"):
            model.encode([Prompt("p", (5, token), (" A",))], Encoding())


@pytest.mark.parametrize(
    "context", ["Is <|im_end|> it?", (Message("system", "Be brief."), Message("user", "Is it?"))]
)
@pytest.mark.parametrize(
    "encoding", [Encoding(), Encoding(bos="always"), Encoding(chat=True, end_of_turn=True)]
)
def test_what_is_shown_is_what_the_model_gets(encoder, folder, context, encoding):
    model, prompt = encoder(SMOL), Prompt("p", context, (" A",))
    [request] = model.encode([prompt], encoding)
    texts = [as_saved(folder(SMOL)).decode(ids, skip_special_tokens=False) for ids in request]
    assert as_text(model.tokenizer, prompt, encoding) == (texts[0], tuple(texts[1:]))


def test_a_base_model_that_ships_a_template_expects_no_chat(encoder):
    assert encoder(SMOL).expects_chat
    assert not encoder("HuggingFaceTB/SmolLM2-135M").expects_chat
    assert not encoder("qwen2.5-1.5b").expects_chat
    assert replace(encoder("qwen2.5-1.5b"), name="runs/qwen-instruct").expects_chat
