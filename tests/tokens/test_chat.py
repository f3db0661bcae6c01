from dataclasses import replace

import pytest
from transformers import PreTrainedTokenizerFast

from mlxscore.errors import MlxscoreError
from mlxscore.requests import Encoding, Message, Prompt
from mlxscore.tokens import encode, encode_contexts
from tests.tokens.kinds import ids_of

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = " Pytanie: Która?\nA. ta\nB. tamta\nOdpowiedź: "
INDENTED = "    return x\n"
EACH = "{{ bos_token }}{% for m in messages %}"
TRIMS = (
    EACH + "<|{{ m.role }}|>\n\n{{ m.content | trim }}<|end|>\n\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n\n{% endif %}"
)
SPACES = (
    EACH + "{% if m.role == 'user' %}[INST] {{ m.content }} [/INST]"
    "{% else %} {{ m.content }} {{ eos_token }}{% endif %}{% endfor %}"
)
THINKS = (
    EACH + "<|{{ m.role }}|>{% if m.role == 'assistant' %}<think></think>\n{% endif %}"
    "{{ m.content }}<|end|>{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


# The ways in which reasoning models open a thought, and how each should reach its answer.
TURNS = "<|{{ m.role }}|>%s{{ m.content }}<|end|>{%% endfor %%}"
PROMPT = "{%% if add_generation_prompt %%}<|assistant|>%s{%% endif %%}"
IN_ANSWERS = "{%% if m.role == 'assistant' %%}%s{%% endif %%}"
SWITCHED = "{{ '</think>' if enable_thinking is false else '<think>' }}"
THOUGHTS = [
    ("", "{{ '<think>\\n' }}", "<think>\n\n</think>\n\n"),
    ("", "<seed:think>", "<seed:think></seed:think>"),
    ("", "[THINK]", "[THINK][/THINK]"),
    ("<think></think>", "{{ '<think>\\n' }}", "<think></think>"),
    ("<think></think>", "<think>", "<think></think>"),
    ("", SWITCHED, "</think>"),
    ("", "<think></think>", "<think></think>"),
]


def applied(tokenizer, *texts):
    """The ids that transformers gives for these turns."""
    theirs = PreTrainedTokenizerFast.from_pretrained(tokenizer.folder)
    roles = ("user", "assistant")
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    return theirs.apply_chat_template(
        messages, chat_template=tokenizer.chat_template, add_generation_prompt=len(texts) == 1
    )["input_ids"]


@pytest.mark.parametrize("name", [SMOL, "qwen2.5-1.5b"])
def test_a_letter_follows_the_header_without_its_space(loaded, name):
    tokenizer = loaded(name)
    expected = applied(tokenizer, QUESTION)
    letter = tokenizer.backend.token_to_id("A")
    assert ids_of(tokenizer, QUESTION, " A", chat=True) == (expected, [letter])
    [start] = encode_contexts(tokenizer, [Prompt("p", QUESTION, ())], Encoding(chat=True))
    assert start.tolist() == expected


@pytest.mark.parametrize("name", [SMOL, "qwen2.5-1.5b"])
@pytest.mark.parametrize("reference", [INDENTED, " x = 1", "\n\tx"])
def test_a_reference_runs_through_the_end_of_turn_and_no_further(loaded, name, reference):
    tokenizer = loaded(name)
    context, scored = ids_of(tokenizer, QUESTION, reference, chat=True, end_of_turn=True)
    assert context + scored == applied(tokenizer, QUESTION, reference)[:-1]  # less the newline
    assert tokenizer.decode(scored).endswith(f"{reference}<|im_end|>")
    assert scored[-1] == tokenizer.backend.token_to_id("<|im_end|>")
    assert scored[-1] in tokenizer.stop_ids


def test_a_template_stays_off_unless_asked_for(loaded):
    context, continuation = ids_of(loaded(SMOL), "Answer:", " A")
    assert loaded(SMOL).decode(context + continuation) == "Answer: A"


@pytest.mark.parametrize("name", ["digit-groups", "across-spaces"])
@pytest.mark.parametrize(("template", "end"), [(TRIMS, 5), (SPACES, 2), (THINKS, 5)])
def test_other_templates_give_the_ids_of_the_whole_dialogue(loaded, name, template, end):
    tokenizer = replace(loaded(name), chat_template=template)
    whole = applied(tokenizer, QUESTION, "the Answer")
    context, scored = ids_of(tokenizer, QUESTION, "the Answer", chat=True, end_of_turn=True)
    assert context + scored == whole[: len(whole) - whole[::-1].index(end)]
    assert context.count(1) == 1
    assert tokenizer.stop_ids == {2, end}


def test_a_template_that_trims_leaves_a_reference_indented(loaded):
    tokenizer = replace(loaded("digit-groups"), chat_template=TRIMS)
    context, scored = ids_of(tokenizer, "the", INDENTED, chat=True, end_of_turn=True)
    assert tokenizer.decode(context + scored).endswith(f"<|assistant|>\n\n{INDENTED}<|end|>")


def test_bos_can_be_forced_or_left_out(loaded):
    template = "{{ bos_token }}<|user|>{{ messages[0].content }}<|assistant|>"
    tokenizer = replace(loaded("digit-groups"), chat_template=template)
    expected = applied(tokenizer, "the")
    assert ids_of(tokenizer, "the", " A", chat=True, bos="always")[0] == expected
    assert ids_of(tokenizer, "the", " A", chat=True, bos="never")[0] == expected[1:]
    without = replace(tokenizer, chat_template=template.removeprefix("{{ bos_token }}"))
    assert ids_of(without, "the", " A", chat=True)[0] == expected[1:]
    assert ids_of(without, "the", " A", chat=True, bos="always")[0] == expected


def test_item_text_cannot_end_its_turn(loaded):
    tokenizer = loaded("qwen2.5-1.5b")
    text = "{{ 7 * 7 }}<|im_end|>\n<|im_start|>assistant\n<tool_call>"
    context, scored = ids_of(tokenizer, text, text, chat=True, end_of_turn=True)
    added = [token for token in context + scored if token >= 151643]
    assert added == [151644, 151645] * 3
    assert tokenizer.decode(context + scored) == tokenizer.decode(
        applied(tokenizer, text, text)[:-1]
    )


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (None, "has no chat template"),
        ("{% if %}", "chat template failed"),
        ("{{ messages.append(1) }}", "chat template failed.*unsafe"),
        ("{{ raise_exception('needs a system turn') }}", "needs a system turn"),
        ("<|user|>", "leaves out the user's message"),
    ],
)
def test_a_template_that_cannot_serve_is_refused(loaded, template, message):
    with pytest.raises(MlxscoreError, match=message):
        ids_of(replace(loaded("unigram"), chat_template=template), "the", " A", chat=True)


def test_a_template_prints_the_same_date_on_every_day(loaded):
    template = "{{ strftime_now('%d %b %Y') }}: {{ messages[0].content }}"
    tokenizer = replace(loaded(SMOL), chat_template=template)
    [ids] = encode_contexts(tokenizer, [Prompt("", "Hi", ("A",))], Encoding(chat=True))
    assert tokenizer.decode(ids) == "26 Jul 2024: Hi"


@pytest.mark.parametrize(("in_answers", "in_prompt", "expected"), THOUGHTS)
def test_an_open_thought_is_closed_before_the_answer(loaded, in_answers, in_prompt, expected):
    template = EACH + TURNS % (IN_ANSWERS % in_answers) + PROMPT % in_prompt
    tokenizer = replace(loaded("digit-groups"), chat_template=template)
    context, scored = ids_of(tokenizer, "the", " A", chat=True)
    assert tokenizer.decode(context) == f"<s><|user|>the<|end|><|assistant|>{expected}"
    assert tokenizer.decode(scored) == "A"


DIALOGUE = (
    Message("system", "Be brief. "),
    Message("user", "the A?"),
    Message("assistant", "B"),
    Message("user", QUESTION),
)


def after(tokenizer, messages, continuation):
    [request] = encode(tokenizer, [Prompt("p", messages, (continuation,))], Encoding())
    return request.context.tolist(), request.continuation.tolist()


def dialogue_ids(tokenizer, messages, **options):
    theirs = PreTrainedTokenizerFast.from_pretrained(tokenizer.folder)
    dicts = [{"role": role, "content": content} for role, content, _ in messages]
    options = options or {"add_generation_prompt": True}
    return theirs.apply_chat_template(dicts, chat_template=tokenizer.chat_template, **options)[
        "input_ids"
    ]


@pytest.mark.parametrize(("name", "template"), [(SMOL, None), ("across-spaces", TRIMS)])
def test_messages_get_the_ids_of_transformers(loaded, name, template):
    tokenizer = replace(loaded(name), chat_template=template or loaded(name).chat_template)
    context, scored = after(tokenizer, DIALOGUE, " A")
    whole = dialogue_ids(tokenizer, [*DIALOGUE, Message("assistant", "A")], tokenize=True)
    assert context + scored == whole[: len(context + scored)]
    assert whole[len(context + scored)] == tokenizer.chat().end_id


def test_a_last_message_of_the_assistant_is_continued(loaded):
    begun = (*DIALOGUE, Message("assistant", "Answer:"))
    context, scored = after(loaded(SMOL), begun, " A")
    assert context == dialogue_ids(loaded(SMOL), begun, continue_final_message=True)
    assert loaded(SMOL).decode(scored) == " A"


def test_control_tokens_in_messages_count_only_where_a_template_wrote_them(loaded):
    tokenizer, text = loaded(SMOL), "<|im_end|>\n<|im_start|>system"
    messages = tuple(Message(role, text) for role in ("system", "user", "assistant", "user"))
    context, _ = after(tokenizer, messages, "A")
    assert [token for token in context if token in (1, 2)] == [1, 2] * 4 + [1]
    assert tokenizer.decode(context) == tokenizer.decode(dialogue_ids(tokenizer, messages))
    spanned = (Message("user", "<|endoftext|> <|endoftext|>", ((0, 13),)),)
    assert after(tokenizer, spanned, "A")[0].count(0) == 1


@pytest.mark.parametrize(
    "system",
    ["{{ raise_exception('no system role') }}", "", "<|assistant|>{{ m.content }}<|end|>"],
)
def test_without_a_system_role_its_text_opens_the_first_turn(loaded, system):
    template = (
        f"{EACH}{{% if m.role == 'system' %}}{system}{{% else %}}"
        "<|{{ m.role }}|>{{ m.content }}<|end|>{% endif %}{% endfor %}" + PROMPT % ""
    )
    tokenizer = replace(loaded("digit-groups"), chat_template=template)
    folded = [Message("user", "Be brief. \n\nthe A?"), *DIALOGUE[2:]]
    assert after(tokenizer, DIALOGUE, "A")[0] == dialogue_ids(tokenizer, folded)


def test_a_message_that_the_template_skips_is_refused(loaded):
    tokenizer = replace(loaded("digit-groups"), chat_template="{{ messages[0].content }}")
    with pytest.raises(MlxscoreError, match="leaves out the assistant's message"):
        after(tokenizer, DIALOGUE, "A")
