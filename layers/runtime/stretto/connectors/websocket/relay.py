"""Sends a client what it has not had of a run's answer, and follows the run while a worker has it.

It leaves when the run waits. The worker wakes it again, and so does the run's end.
"""

import contextlib
import time
from typing import Any

from stretto.base import jsontext
from stretto.cloud import blobs, dynamo
from stretto.connectors.websocket import timers
from stretto.connectors.websocket.answers import Answer
from stretto.connectors.websocket.connections import MAX_MESSAGE_BYTES, Connection, Frame, Gone, error_frame
from stretto.connectors.websocket.sending import Sender
from stretto.features.streams import plain_text
from stretto.features.streams.audience import PENDING_MESSAGE, Audience
from stretto.features.streams.plain_text import End, Piece
from stretto.features.streams.reply_events import checksum
from stretto.runs import records
from stretto.runs.journal.journal import Journal
from stretto.runs.journal.state import token_usage

_HANDSHAKE_SECONDS = 30
_LOOK_SECONDS = 0.5
# Leaves room for the frame's other fields.
_MAX_RESPONSE_BYTES = MAX_MESSAGE_BYTES - 4096
_BROKEN_OFF = End("broken_off", error=plain_text.BROKEN_OFF)


def serve(event: dict[str, Any], own_arn: str, deadline: float) -> None:
    """`deadline` is on the monotonic clock."""
    match event:
        case {"opened": connection_id}:
            _greet(connection_id)
            if (connection := Connection.find(connection_id)) and not connection.timer:
                timers.check(connection, own_arn)
        case {"check": connection_id}:
            if connection := Connection.find(connection_id):
                timers.check(connection, own_arn)
        case {"session_id": session_id, "run_id": run_id}:
            with contextlib.suppress(Gone, dynamo.ConditionFailed):
                if (answer := Answer.find(session_id, run_id)) and not _relay(answer, deadline):
                    timers.schedule(own_arn, event, 0)
        case _:
            raise ValueError(f"Unknown event with keys {sorted(event)}")


def _greet(connection_id: str) -> None:
    """Greet a client that needs to send no secret, as soon as the gateway has completed its handshake."""
    give_up, pause = time.monotonic() + _HANDSHAKE_SECONDS, 0.02
    while (connection := Connection.find(connection_id)) and connection.is_authenticated and not connection.is_greeted:
        with contextlib.suppress(Gone):
            return connection.greet()
        if time.monotonic() > give_up:
            break
        time.sleep(pause := min(pause * 2, 1))
    return None


def _relay(answer: Answer, deadline: float) -> bool:
    """Return False if time ran out while the run was at work."""
    connection = None if answer.is_done else Connection.find(answer.connection_id)
    if not (connection and (connector := connection.connector) and (sender := Sender.take(connection, answer))):
        return True
    try:
        while time.monotonic() < deadline:
            if sender.answer.is_done:
                return True
            if _Pass(sender, connector.config).send(deadline) and sender.release(unless_woken=True):
                return True
    except Exception:
        sender.release()
        raise
    sender.release()
    return False


class _Pass:
    """One reading of the run's stream from its start, which skips what the client has had."""

    def __init__(self, sender: Sender, config: dict[str, Any]) -> None:
        self._sender, self._answer = sender, sender.answer
        self._streams, self._shows_progress = config["streaming"], config["progress_events"]
        self._chars = self._checksum = self._steps = 0

    def send(self, deadline: float) -> bool:
        """Return whether there is nothing more to send until the relay is woken."""
        sender = self._sender
        if not (run := records.find(self._answer.run_id)):
            return self._end(End("failed", error="The run was erased."))
        if not self._answer.is_acked:
            sender.send({"type": "ack"}, is_acked=True)
        state = (journal := Journal(run)).state
        is_live = not _waits(journal) and (self._streams or self._shows_progress)
        looked_at = time.monotonic()
        for item in plain_text.follow(run, Audience(), deadline if is_live else 0):
            if isinstance(item, Piece) and not self._piece(item):
                return self._end(_BROKEN_OFF)
            if isinstance(item, End) and item.status == "broken_off" and not self._streams:
                return False
            if isinstance(item, End) and item.status != "out_of_time":
                return self._end(item)
            if item is None and time.monotonic() - looked_at > _LOOK_SECONDS:
                sender.keep()
                journal.catch_up()
                looked_at = time.monotonic()
                # The next pass sends the last of it.
                if _waits(journal):
                    return False
        if state.awaits_person and self._answer.wait != (wait := f"{len(state.approvals)}.{len(state.children)}"):
            sender.send({"type": "awaiting_approval", "message": PENDING_MESSAGE}, wait=wait)
        return not is_live

    def _piece(self, piece: Piece) -> bool:
        """Send the piece if it is new. False if the text differs from what an earlier pass has sent."""
        answer = self._answer
        if piece.kind != "text":
            self._steps += 1
            if self._shows_progress and self._steps > answer.steps:
                if self._streams:
                    self._sender.start_stream()
                self._sender.send(
                    {"type": "progress", "event": piece.kind, "tool": piece.value[:200]}, steps=self._steps
                )
        elif self._streams:
            known = piece.value[: answer.chars - self._chars]
            self._chars, self._checksum = self._chars + len(known), checksum(known, self._checksum)
            if self._chars == answer.chars:
                if self._checksum != answer.checksum:
                    return False
                self._sender.send_text(piece.value[len(known) :])
                self._chars, self._checksum = answer.chars, answer.checksum
        return True

    def _end(self, end: End) -> bool:
        sender = self._sender
        if end.status == "completed" and self._streams and self._chars < self._answer.chars:
            end = _BROKEN_OFF
        if end.status != "completed":
            frame = error_frame(end.status, end.error or "")
        elif self._streams:
            sender.start_stream()
            frame = {"type": "stream_end", **self._result("full_response", end.output)}
        else:
            frame = {"type": "response", **self._result("response", end.output)}
        dynamo.apply_if_possible(sender.connection.update({"active_at": time.time()}))
        sender.send(frame, is_done=True)
        return True

    def _result(self, name: str, output: Any) -> Frame:
        """Return the output as text or, if one message cannot hold it, as a link."""
        run, text = records.load(self._answer.run_id), "" if output is None else jsontext.as_text(output)
        data, usage = jsontext.dumps(text).encode(), token_usage(run.input_tokens, run.output_tokens)
        if len(data) <= _MAX_RESPONSE_BYTES:
            return {name: text, "token_usage": usage}
        return {name: None, "links": {name: blobs.link(data, run.run_id)}, "token_usage": usage}


def _waits(journal: Journal) -> bool:
    """Whether no worker has the run: it is queued, or has paused."""
    state = journal.state
    return not (journal.run.finished or state.ended) and (not state.history or bool(state.pause))
