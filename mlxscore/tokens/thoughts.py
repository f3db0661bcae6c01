"""A reasoning model's prompt may open a thought, in which an answer would pass for reasoning."""

import re

# How a thought opens, and what closes it.
_MARKERS = {
    r"<([\w:]*(?:think|thought|reason)\w*)>": r"</\1>",
    r"\[THINK\]": "[/THINK]",
    r"<\|START_THINKING\|>": "<|END_THINKING|>",
    r"<\|think:start\|>": "<|think:end|>",
    r"<\|channel>thought": "<channel|>",
}
_LONGEST_MARKER = 64


def closing_marker(text: str) -> str | None:
    """What would close the thought that this text ends by opening, if it does."""
    end = text.rstrip()[-_LONGEST_MARKER:]
    for opening, closing in _MARKERS.items():
        if match := re.search(rf"{opening}\Z", end):
            return match.expand(closing)
    return None


def with_thought_closed(ending: str, alternatives: list[str]) -> str:
    """The end of a prompt, with no thought open.

    `alternatives` are the template's own other ways to reach an answer. The first that closes a
    thought is taken, since the model was trained on it.
    """
    closing = closing_marker(ending)
    if closing is None:
        return ending
    for alternative in alternatives:
        if closing in alternative:
            return alternative
    return f"{ending}\n{closing}\n\n" if ending.endswith("\n") else ending + closing
