"""From an item, an order and a template to a prompt. Item text is inserted, never interpreted."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from string import Formatter
from string import ascii_uppercase as LETTERS
from typing import Literal, NamedTuple

from mlxscore.errors import MlxscoreError
from mlxscore.items.orders import Order
from mlxscore.requests import Prompt

Continuation = Literal["letter", "letter-text", "text"]

# Control tokens are fenced by symbols such as `<|` or `[`, so mere words need no spans.
_NOT_PROSE = re.compile(r"""[^\w\s.,:;!?()'"-]|_""")


@dataclass(frozen=True, slots=True)
class Item:
    passage: str | None
    question: str
    options: Sequence[str]
    gold: int


class Text(NamedTuple):
    text: str
    template_spans: tuple[tuple[int, int], ...] = ()


_BLANK_LINE = Text("\n\n")


@dataclass(frozen=True)
class Template:
    """A prompt with `{passage}`, `{question}` and `{options}`, and the line of each option."""

    prompt: str
    option: str
    continuation: Continuation

    def __post_init__(self) -> None:
        shown = ["question"] if self.continuation == "text" else ["question", "options"]
        _require_fields(self.prompt, ["passage", "question", "options"], required=shown)
        _require_fields(self.option, ["letter", "option"], required=["letter", "option"])

    @property
    def shows_passage(self) -> bool:
        return "passage" in _fields(self.prompt)

    def fill(self, item: Item, order: Order, cue: bool = True) -> Text:
        lists_options = self.continuation != "text"
        lines = [self._line(item, order, slot) for slot in range(len(order)) if lists_options]
        values = {
            "passage": Text(item.passage or ""),
            "question": Text(item.question),
            "options": _join([part for line in lines for part in (Text("\n"), line)][1:]),
        }
        return _fill(_trimmed(self.prompt, item.passage is not None, lists_options, cue), values)

    @property
    def space(self) -> str:
        """What joins a prompt to its answer."""
        return "" if self.prompt[-1].isspace() else " "

    def answers(self, item: Item, order: Order | None = None) -> list[str]:
        """What is scored for each slot, by default in the stored order."""
        order = order or tuple(range(len(item.options)))
        if self.continuation == "letter":
            return list(LETTERS[: len(order)])
        if self.continuation == "letter-text":
            return [self._line(item, order, slot).text.strip() for slot in range(len(order))]
        return [item.options[option] for option in order]

    def _line(self, item: Item, order: Order, slot: int) -> Text:
        values = {"letter": Text(LETTERS[slot]), "option": Text(item.options[order[slot]])}
        return _fill(self.option, values)


# An item as a condition shows it: in one language, or in several of which the last is asked.
Shown = Sequence[tuple[Template, Item]]


def build_prompt(
    name: str, header: Text, shown: Shown, order: Order, id: str | None = None
) -> Prompt:
    template, item = shown[-1]
    context = _join([header, _question(shown, order)])
    space = template.space
    answers = tuple(space + answer for answer in template.answers(item, order))
    return Prompt(name, context.text, answers, context.template_spans, id)


def build_header(shots: Iterable[Shown]) -> Text:
    """Solved examples. They keep their stored order, so all orders of an item share the header."""
    parts = []
    for shown in shots:
        template, item = shown[-1]
        identity = tuple(range(len(item.options)))
        answer = Text(template.space + template.answers(item)[item.gold])
        parts += [_question(shown, identity), answer, _BLANK_LINE]
    return _join(parts)


def content_free_item(filler: str, options: int, has_passage: bool) -> Item:
    return Item(filler if has_passage else None, filler, [filler] * options, 0)


def _question(shown: Shown, order: Order) -> Text:
    *assists, (template, item) = shown
    parts = [part for t, i in assists for part in (t.fill(i, order, cue=False), _BLANK_LINE)]
    return _join([*parts, template.fill(item, order)])


def _join(parts: Iterable[Text]) -> Text:
    text = ""
    spans: list[tuple[int, int]] = []
    for part in parts:
        if part.template_spans:
            spans += [(len(text) + start, len(text) + end) for start, end in part.template_spans]
        text += part.text
    return Text(text, tuple(spans))


def _fill(template: str, values: Mapping[str, Text]) -> Text:
    return _join([values[part] if isinstance(part, str) else part for part in _parse(template)])


@cache
def _parse(template: str) -> tuple[Text | str, ...]:
    """The template's own text, and between it the names of its fields."""
    parts: list[Text | str] = []
    for literal, name, _, _ in Formatter().parse(template):
        if literal:
            parts.append(Text(literal, ((0, len(literal)),) if _NOT_PROSE.search(literal) else ()))
        if name is not None:
            parts.append(name)
    return tuple(parts)


def _fields(template: str) -> set[str]:
    return {part for part in _parse(template) if isinstance(part, str)}


@cache
def _trimmed(prompt: str, has_passage: bool, lists_options: bool, cue: bool) -> str:
    """Without the lines that have nothing to show, and without the answer cue unless asked."""
    if not cue:
        prompt = prompt[: max(found.end() for found in re.finditer(r"\{\w+\}", prompt))]
    absent = {
        name for name, shown in (("passage", has_passage), ("options", lists_options)) if not shown
    }
    lines = prompt.split("\n")
    kept = [line for line in lines if not _fields(line) or _fields(line) - absent]
    text = "\n".join(kept)
    return text if kept[0] == lines[0] else text.lstrip("\n")


def _require_fields(template: str, known: Sequence[str], required: Sequence[str]) -> None:
    mend = (
        f"Its fields are {', '.join(f'{{{name}}}' for name in known)}; "
        "for a brace itself, write {{ or }}."
    )
    try:
        written = [field[1:] for field in Formatter().parse(template) if field[1] is not None]
    except ValueError as error:
        raise MlxscoreError(f"The template {template!r} has an unmatched brace. {mend}") from error
    for name, specification, conversion in written:
        if name not in known or specification or conversion:
            raise MlxscoreError(
                f"The template {template!r} has an unknown field, at {{{name}. {mend}"
            )
    if missing := [name for name in required if name not in _fields(template)]:
        raise MlxscoreError(f"The template {template!r} lacks {{{missing[0]}}}. Add that field.")
