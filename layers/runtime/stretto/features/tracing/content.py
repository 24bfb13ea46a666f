"""Prompts, arguments, results and error texts, for a project that asks for them. All else in a span is our own text."""

from collections.abc import Iterable
from typing import Any

from stretto.base import jsontext
from stretto.base.secret_spans import shortened
from stretto.cloud import sealing
from stretto.engine.steps import middleware
from stretto.runs.journal import events
from stretto.runs.journal.events import Json
from stretto.runs.journal.state import RunState

MAX_TEXT_CHARS = 16_000
# At four bytes each, this fits the 4 MiB that many collectors take in one request.
MAX_RUN_CHARS = 800_000
LEFT_OUT = "(left out: the run's content is over its limit)"
_FINISH_REASONS = {"tool_calls": "tool_call", "context_window": "length"}


class Content:
    """Each method returns an attribute's value, or None if content was not asked for."""

    def __init__(self, state: RunState, *, is_wanted: bool) -> None:
        self._state = state
        self.is_wanted = is_wanted
        self._answers = state.sensitive_answers if is_wanted else []
        self._room = MAX_RUN_CHARS

    def text(self, value: Any) -> str | None:
        """Return a value as masked text. It is masked before it is cut, so that no half of a secret is left."""
        if not self.is_wanted or value is None:
            return None
        if self._room <= 0:
            return LEFT_OUT
        text = shortened(jsontext.as_text(sealing.mask(value, self._answers)), MAX_TEXT_CHARS)
        self._room -= len(text)
        return text

    def instructions(self) -> str | None:
        prompt = self._state.prepared and self._state.prepared.system_prompt
        return jsontext.dumps([self._text_part(prompt)]) if self.is_wanted and prompt else None

    def input(self) -> str | None:
        return self._messages("user", [self._text_part(self._state.payload)]) if self.is_wanted else None

    def output(self) -> str | None:
        outcome = self._state.outcome
        if not (self.is_wanted and outcome and outcome.output is not None):
            return None
        reason = "length" if self._state.is_truncated else "stop"
        return self._messages("assistant", [self._text_part(outcome.output)], finish_reason=reason)

    def request(self, turn: int) -> str | None:
        """Return what is new in a turn's request. With the history in each, a trace would grow quadratically."""
        state = self._state
        if not self.is_wanted or state.run.is_call:
            return None
        if turn == 0:
            parts = middleware.message(state)
            return self._messages("user", (self._text_part(part.get("text", "(a file)")) for part in parts))
        results = []
        for index, call in enumerate(state.replies[turn - 1].message.get("tool_calls") or ()):
            if (made := state.calls.get(f"{turn - 1}.{index}")) and made.finished:
                response = self.text(made.finished.result)
                results.append({"type": "tool_call_response", "id": self.text(call.get("id")), "response": response})
        return self._messages("tool", results) if results else None

    def reply(self, reply: events.ModelReplied) -> str | None:
        if not self.is_wanted:
            return None
        message, reason = reply.message, reply.finish_reason or "stop"
        texts = (("reasoning", message.get("reasoning_content")), ("text", message.get("content")))
        parts = [{"type": kind, "content": self.text(text)} for kind, text in texts if text]
        for call in message.get("tool_calls") or ():
            name, arguments = (self.text(call["function"].get(field)) for field in ("name", "arguments"))
            parts.append({"type": "tool_call", "id": self.text(call.get("id")), "name": name})
            parts[-1]["arguments"] = jsontext.parse_if_structured(arguments)
        return self._messages("assistant", parts, finish_reason=_FINISH_REASONS.get(reason, reason))

    def _text_part(self, value: Any) -> Json:
        return {"type": "text", "content": self.text(value) or ""}

    def _messages(self, role: str, parts: Iterable[Json], **fields: str) -> str:
        return jsontext.dumps([{"role": role, "parts": list(parts), **fields}])
