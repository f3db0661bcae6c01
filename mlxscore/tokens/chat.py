"""A chat template, applied to one turn of the user's and the assistant's answer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from mlxscore.errors import MlxscoreError
from mlxscore.tokens.control import ControlTokens

# Rendered in place of real messages, to see what the template writes around them.
_QUESTION, _ANSWER = "mlxscore-question", "mlxscore-answer"
# Some templates print the date. Scores must not change overnight, so it is always the day that
# Llama 3 has as its default.
_TODAY = date(2024, 7, 26)
_PRINTS_DATE = re.compile(r"""strftime_now\(\s*((["']).*?\2)\s*\)""")


@dataclass(frozen=True)
class Chat:
    template: str
    roles: Mapping[str, str]
    control: ControlTokens
    head: str  # what the template writes before the user's text
    foot: str  # and after it, through the generation prompt
    lead_in: str  # between that and an answer: a space, an empty thought, mostly nothing
    lead_out: str  # between the answer and the token that ends the turn
    end_id: int | None

    def contexts(self, texts: Sequence[str], names: Sequence[str]) -> list[str]:
        """Each marked text as a user's turn, up to where the answer starts."""
        before, after = self.control.mark(self.head), self.control.mark(self.foot + self.lead_in)
        turns = _render(self.template, self.roles, [[text] for text in texts])
        contexts = []
        for name, turn in zip(names, turns, strict=True):
            if not (turn.startswith(self.head) and turn.endswith(self.foot)):
                raise MlxscoreError(
                    f"The chat template changes its own text for {name}, so that its control "
                    "tokens cannot be told from the prompt's. Score it without chat."
                )
            contexts.append(before + turn[len(self.head) : len(turn) - len(self.foot)] + after)
        return contexts


def read_chat(template: str, roles: Mapping[str, str], control: ControlTokens) -> Chat:
    [asked] = _render(template, roles, [[_QUESTION]])
    [answered] = _render(template, roles, [[_QUESTION, _ANSWER]])
    head, question, foot = asked.partition(_QUESTION)
    if not question:
        raise MlxscoreError(
            "The chat template leaves out the user's message. Mend it, or score without chat."
        )
    before, _, after = answered.partition(_ANSWER)
    lead_in = before.removeprefix(asked) if before.startswith(asked) else ""
    if end := control.pattern.search(after):
        lead_out, end_token = after[: end.start()], end[0]
    else:
        lead_out, end_token = "", roles.get("eos_token", "")
    return Chat(template, roles, control, head, foot, lead_in, lead_out, control.ids.get(end_token))


def _render(template: str, roles: Mapping[str, str], dialogues: list[list[str]]) -> list[str]:
    """Render in the sandbox that `apply_chat_template` uses."""
    from transformers.utils.chat_template_utils import render_jinja_template

    conversations = [
        [
            {"role": role, "content": text}
            for role, text in zip(("user", "assistant"), texts, strict=False)
        ]
        for texts in dialogues
    ]
    try:
        rendered, _ = render_jinja_template(
            conversations,
            chat_template=_PRINTS_DATE.sub(lambda call: _TODAY.strftime(call[1]), template),
            add_generation_prompt=len(dialogues[0]) == 1,
            **roles,
        )
    except Exception as error:  # a template is a program, and can raise anything
        raise MlxscoreError(
            f"The chat template failed: {error}. Mend it, or score without chat."
        ) from error
    return list(rendered)
