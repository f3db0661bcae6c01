"""From an item, its shots and an order to a prompt, as plain text or as a chat."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlxscore.errors import MlxscoreError
from mlxscore.items.orders import Order
from mlxscore.items.templates import Item, Template, Text, join
from mlxscore.requests import Message, Prompt

_BLANK_LINE = Text("\n\n")

# An item as a condition shows it: in one language, or in several of which the last is asked.
Shown = Sequence[tuple[Template, Item]]


class Shot(NamedTuple):
    question: Text
    answer: str


class Framing(NamedTuple):
    """How a model is addressed."""

    chat: bool = False
    system: str | None = None
    turns: bool = False  # in a chat, shots are turns and the header is in the system message
    # Spaces that end a plain context start each continuation instead, as in lm-eval.
    moves_spaces: bool = False


class Opening(NamedTuple):
    """All that stands before an item."""

    messages: tuple[Message, ...]
    text: Text  # what the item's own text, or turn, starts with
    moves_spaces: bool


def build_shot(shown: Shown) -> Shot:
    """A solved example. It keeps its stored order, so all orders of an item share the opening."""
    template, item = shown[-1]
    if template.blank:
        filled, rest = _blank_filled(template, item, "a shot")
        return Shot(filled[item.gold], rest)
    [question] = _questions(shown, [tuple(range(len(item.options)))])
    return Shot(question, template.answers(item)[item.gold])


def build_opening(header: Text, shots: Sequence[Shot], space: str, framing: Framing) -> Opening:
    system = [Text(framing.system)] if framing.system else []
    if framing.chat and framing.turns:
        if header.text:
            system = [join([*system, *[_BLANK_LINE] * len(system), header])]
        messages = [Message("system", *text) for text in system]
        for question, answer in shots:
            messages += [Message("user", *question), Message("assistant", answer)]
        return Opening(tuple(messages), Text(), False)
    parts = [header]
    for question, answer in shots:
        parts += [question, Text(space + answer), _BLANK_LINE]
    if framing.chat:
        return Opening(tuple(Message("system", *text) for text in system), join(parts), False)
    return Opening((), join([*system, *[_BLANK_LINE] * len(system), *parts]), framing.moves_spaces)


def build_prompts(
    names: Sequence[str],
    opening: Opening,
    shown: Shown,
    orders: Sequence[Order],
    id: str | None = None,
) -> Iterator[Prompt]:
    """One for each order, under its name. A question with a blank has one for each option."""
    template, item = shown[-1]
    if template.blank:
        filled, rest = _blank_filled(template, item, names[0])
        yield from (_prompt(names[0], opening, text, (f" {rest}",), id) for text in filled)
        return
    for name, order, question in zip(names, orders, _questions(shown, orders), strict=True):
        yield _prompt(name, opening, question, template.continuations(item, order), id)


def _prompt(
    name: str, opening: Opening, question: Text, answers: tuple[str, ...], id: str | None
) -> Prompt:
    text, spans = join([opening.text, question]) if opening.text.text else question
    if opening.messages:
        return Prompt(name, (*opening.messages, Message("user", text, spans)), answers, (), id)
    if opening.moves_spaces and text[-1:].isspace():
        text, spaces = text.rstrip(), text[len(text.rstrip()) :]
        answers = tuple(spaces + answer for answer in answers)
    return Prompt(name, text, answers, spans, id)


def _questions(shown: Shown, orders: Sequence[Order]) -> Iterator[Text]:
    *assists, (template, item) = shown
    asked = template.fill(item, orders)
    for assisting, same_item in reversed(assists):
        pairs = zip(assisting.fill(same_item, orders, cue=False), asked, strict=True)
        asked = (join([first, _BLANK_LINE, second]) for first, second in pairs)
    return asked


def _blank_filled(template: Template, item: Item, name: str) -> tuple[list[Text], str]:
    """The prompt up to each option in the question's blank, and the rest of the question."""
    before, blank, rest = item.fields["question"].partition(template.blank or "")
    if not blank:
        raise MlxscoreError(
            f"The question of {name} has no blank {template.blank!r}. Add one, or leave it out."
        )
    cut = [item._replace(fields={**item.fields, "question": before + o}) for o in item.options]
    return [text for each in cut for text in template.fill(each, [()])], rest.strip()
