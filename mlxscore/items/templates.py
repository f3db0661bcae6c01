"""Templates, and filling them with an item. Item text is inserted, never interpreted."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from string import Formatter
from string import ascii_uppercase as LETTERS
from typing import Any, Literal, NamedTuple

from mlxscore.errors import MlxscoreError
from mlxscore.items.orders import Order
from mlxscore.items.table import column_name
from mlxscore.requests import Spans

Continuation = Literal["letter", "letter-text", "text"]

DEFAULT_PROMPT = "Passage: {passage}\nQuestion: {question}\n{options}\nAnswer:"
DEFAULT_OPTION = "{letter}. {option}"
AS_WORDS = ":words"  # `{subject:words}` shows `college_physics` as `college physics`
# Control tokens are fenced by symbols such as `<|` or `[`, so mere words need no spans.
_NOT_PROSE = re.compile(r"""[^\w\s.,:;!?()'"-]|_""")
_FIELD = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")


class Item(NamedTuple):
    fields: Mapping[str, str]  # by a template's names for them; without those that it lacks
    options: Sequence[str]
    gold: int


class Text(NamedTuple):
    text: str = ""
    template_spans: Spans = ()


# A template's own text, each stretch with what follows it: a field, a slot, or nothing ("").
_Parts = tuple[tuple[Text, str | int], ...]


@dataclass(frozen=True)
class Template:
    """A prompt with fields in braces, and the line of each option."""

    prompt: str
    option: str
    continuation: Continuation
    labels: tuple[str, ...] = ()  # in place of the letters
    blank: str | None = None  # where in the question each option goes

    def __post_init__(self) -> None:
        _require_well_formed(self.prompt)
        _require_well_formed(self.option)
        header, body = map(_fields, self._halves)
        if {"shots", "options", "question"} & header or "shots" in body:
            raise MlxscoreError(
                f"The template {self.prompt!r} must have {{shots}} once, after its header and "
                "before {question} and {options}. Move it."
            )
        if _fields(self.option) != {"letter", "option"}:
            raise MlxscoreError(
                f"The option line {self.option!r} must have the fields {{letter}} and {{option}}, "
                "and no others. Mend it."
            )
        if not body - {"passage", "options"}:
            _refuse_lack(self.prompt, "question")
        if self.continuation != "text" and "options" not in body:
            _refuse_lack(self.prompt, "options")

    @cached_property
    def fields(self) -> frozenset[str]:
        """What it takes from an item, beside the options."""
        return _fields(self.prompt) - {"options", "shots"}

    @cached_property
    def space(self) -> str:
        """What joins a prompt to its answer."""
        return "" if self.prompt[-1].isspace() else " "

    def header(self, item: Item) -> Text:
        return _fill(_parse(_trimmed(self._halves[0], self._absent(item))), item.fields)

    def fill(self, item: Item, orders: Iterable[Order], cue: bool = True) -> Iterator[Text]:
        """The item under each order."""
        lines = () if self.continuation == "text" else self._labels(len(item.options))
        parts = _with_lines(self._halves[1], self._absent(item), cue, self.option, lines)
        values: dict[Any, str] = dict(item.fields)
        for order in orders:
            for slot, option in enumerate(order):
                values[slot] = item.options[option]
            yield _fill(parts, values)

    def answers(self, item: Item, order: Order | None = None) -> Sequence[str]:
        """What is scored for each slot, by default in the stored order."""
        if self.continuation == "letter":
            return self._labels(len(item.options))
        options = [item.options[option] for option in order] if order else item.options
        if self.continuation == "text":
            return options
        return [
            _fill(_parse(self.option), {"letter": label, "option": option}).text.strip()
            for label, option in zip(self._labels(len(options)), options, strict=True)
        ]

    def continuations(self, item: Item, order: Order) -> tuple[str, ...]:
        """The answers, each with what joins it to the prompt."""
        if self.continuation == "letter":
            return _spaced(self.space, self._labels(len(order)))
        return tuple(self.space + answer for answer in self.answers(item, order))

    @cached_property
    def _halves(self) -> tuple[str, str]:
        """The header, and the rest. `{shots}` parts them, and takes its own line's end along."""
        for found in _FIELD.finditer(self.prompt):
            if column_name(found[1] or "") == "shots":
                rest = re.sub(r"\A[ \t]*\n", "", self.prompt[found.end() :])
                return self.prompt[: found.start()], rest
        return "", self.prompt

    def _absent(self, item: Item) -> frozenset[str]:
        return self.fields.difference(item.fields)

    def _labels(self, count: int) -> Sequence[str]:
        if count > len(self.labels or LETTERS):
            raise MlxscoreError(
                f"Some items have {count} options, and there are {len(self.labels)} labels "
                f"({', '.join(self.labels)}). Give --labels one for each option."
            )
        return (self.labels or LETTERS)[:count]


def join(parts: Iterable[Text]) -> Text:
    text = ""
    spans: list[tuple[int, int]] = []
    for part in parts:
        if part.template_spans:
            spans += [(len(text) + start, len(text) + end) for start, end in part.template_spans]
        text += part.text
    return Text(text, tuple(spans))


@cache  # so that all prompts share one tuple
def _spaced(space: str, labels: Sequence[str]) -> tuple[str, ...]:
    return tuple(space + label for label in labels)


def _fill(parts: _Parts, values: Mapping[Any, str]) -> Text:
    text = ""
    spans: list[tuple[int, int]] = []
    for (literal, own_spans), key in parts:
        if own_spans:
            spans += [(len(text) + start, len(text) + end) for start, end in own_spans]
        text += literal + values.get(key, "")
    return Text(text, tuple(spans))


@cache
def _parse(template: str) -> _Parts:
    return tuple(
        (
            Text(literal, ((0, len(literal)),) if _NOT_PROSE.search(literal) else ()),
            column_name(name or "") + (AS_WORDS if specification else ""),
        )
        for literal, name, specification, _ in Formatter().parse(template)
    )


def _fields(template: str) -> frozenset[str]:
    return frozenset(str(key) for _, key in _parse(template) if key)


@cache
def _with_lines(
    prompt: str, absent: frozenset[str], cue: bool, line: str, labels: Sequence[str]
) -> _Parts:
    """With a line for each label in place of `{options}`, and without the cue unless asked."""
    if not cue:
        prompt = prompt[: max(found.end() for found in _FIELD.finditer(prompt) if found[1])]
    parts: list[tuple[Text, str | int]] = []
    for literal, key in _parse(_trimmed(prompt, absent if labels else absent | {"options"})):
        parts.append((literal, key))
        for slot, label in enumerate(labels if key == "options" else ()):
            parts += [(Text("\n"), "")] * (slot > 0)
            parts += [
                (join([own, Text(label)]), "") if name == "letter" else (own, name and slot)
                for own, name in _parse(line)
            ]
    merged, waiting = [], Text()
    for literal, key in parts:  # fewer parts fill faster
        waiting = join([waiting, literal])
        if key not in ("", "options"):
            merged.append((waiting, key))
            waiting = Text()
    return (*merged, (waiting, ""))


@cache
def _trimmed(prompt: str, absent: frozenset[str]) -> str:
    """Without the lines that have nothing to show."""
    lines = prompt.split("\n")
    kept = [line for line in lines if not _fields(line) or _fields(line) - absent]
    text = "\n".join(kept)
    return text if kept[:1] == lines[:1] else text.lstrip("\n")


def _require_well_formed(template: str) -> None:
    mend = "A field is a column's name in braces; for a brace itself, write {{ or }}."
    try:
        written = [field[1:] for field in Formatter().parse(template) if field[1] is not None]
    except ValueError as error:
        raise MlxscoreError(f"The template {template!r} has an unmatched brace. {mend}") from error
    for name, specification, conversion in written:
        is_name = name and name.strip() and not re.search(r"[{}\n]", name)
        is_column = column_name(name or "") not in ("options", "shots")
        if not is_name or conversion or specification not in ("", AS_WORDS[1:] * is_column):
            raise MlxscoreError(
                f"The template {template!r} has an unknown field, at {{{name}. {mend}"
            )


def _refuse_lack(template: str, field: str) -> None:
    raise MlxscoreError(f"The template {template!r} lacks {{{field}}}. Add that field.")
