"""A chat template, applied to messages up to where the assistant's answer starts."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from functools import cache, cached_property

from mlxscore.errors import MlxscoreError
from mlxscore.requests import Message
from mlxscore.tokens.control import ControlTokens
from mlxscore.tokens.thoughts import closing_marker, with_thought_closed

# Rendered in place of real messages, to see what the template writes around them.
_QUESTION, _ANSWER = Message("user", "mlxscore-question"), Message("assistant", "mlxscore-answer")
_SYSTEM = Message("system", "mlxscore-system")
# Some templates print the date. Scores must not change overnight, so it is always the day that
# Llama 3 has as its default.
_TODAY = date(2024, 7, 26)
_PRINTS_DATE = re.compile(r"""strftime_now\(\s*((["']).*?\2)\s*\)""")


class Chat:
    def __init__(self, template: str, roles: Mapping[str, str], control: ControlTokens) -> None:
        self._template = _PRINTS_DATE.sub(lambda call: _TODAY.strftime(call[1]), template)
        self._roles, self._control = roles, control
        self._require_shown = cache(self._require_roles_shown)
        self._require_shown(("user",))

        asked = self._render([_QUESTION])
        answered = self._render([_QUESTION, _ANSWER], prompt=False)
        before, _, after = answered.partition(_ANSWER.content)
        foot = _after_question(asked)
        ending = _after_question(before) if before.startswith(asked) else foot
        if closing_marker(ending):
            unthinking = self._render([_QUESTION], enable_thinking=False, thinking=False)
            ending = with_thought_closed(ending, [*map(_after_question, (before, unthinking))])
        # `_foot` runs from the user's text through the generation prompt. `_ending` runs on to
        # where an answer starts, adding a space, an empty thought, or mostly nothing.
        self._foot, self._ending = foot, ending
        self.adds_space = ending != foot and ending.endswith(" ")

        end = control.pattern.search(after)
        self.lead_out = after[: end.start()] if end else ""  # from the answer to the turn's end
        self.end_id = control.ids.get(end[0] if end else roles.get("eos_token", ""))

    def context(self, messages: Sequence[Message]) -> str:
        """The marked text of a dialogue. A last message of the assistant's is left open."""
        control, begun = self._control, ""
        turns = [Message(m.role, control.mark_spans(m.content, m.template_spans)) for m in messages]
        if turns[-1].role == "assistant":
            begun = turns.pop().content
        if turns and turns[0].role == "system" and not self._has_system_role:
            turns = _folded(turns)
        self._require_shown(tuple(turn.role for turn in turns))
        text = self._render([Message(turn.role, control.hide(turn.content)) for turn in turns])
        return control.reveal(control.mark(self.up_to_answer(text))) + begun

    def up_to_answer(self, rendered: str) -> str:
        """A rendered generation prompt, carried on to where an answer starts."""
        if rendered.endswith(self._foot):
            return rendered.removesuffix(self._foot) + self._ending
        return with_thought_closed(rendered, [])  # a system message may turn thinking on or off

    @cached_property
    def _has_system_role(self) -> bool:
        """A template without one raises, skips the message, or takes it for the assistant's."""
        try:
            rendered = self._render([_SYSTEM, _QUESTION])
        except MlxscoreError:
            return False
        try:
            mistaken = rendered == self._render([_SYSTEM._replace(role="assistant"), _QUESTION])
        except MlxscoreError:
            mistaken = False
        return _SYSTEM.content in rendered and not mistaken

    def _require_roles_shown(self, roles: tuple[str, ...]) -> None:
        probes = [Message(role, f"mlxscore-{place}-text") for place, role in enumerate(roles)]
        rendered = self._render(probes)
        for probe in probes:
            if probe.content not in rendered:
                raise MlxscoreError(
                    f"The chat template leaves out the {probe.role}'s message. Mend it, or score "
                    "without chat."
                )

    def _render(self, messages: Sequence[Message], prompt: bool = True, **switches: bool) -> str:
        """Render in the sandbox that `apply_chat_template` uses."""
        from transformers.utils.chat_template_utils import render_jinja_template

        try:
            [text], _ = render_jinja_template(
                [[{"role": message.role, "content": message.content} for message in messages]],
                chat_template=self._template,
                add_generation_prompt=prompt,
                **self._roles,
                **switches,
            )
        except Exception as error:  # a template is a program, and can raise anything
            raise MlxscoreError(
                f"The chat template failed: {error}. Mend it, or score without chat."
            ) from error
        return str(text)


def _after_question(text: str) -> str:
    return text.partition(_QUESTION.content)[2]


def _folded(turns: list[Message]) -> list[Message]:
    """The system text opens the first turn of the user's."""
    system, *rest = turns
    if rest and rest[0].role == "user":
        return [Message("user", f"{system.content}\n\n{rest[0].content}"), *rest[1:]]
    return [Message("user", system.content), *rest]
