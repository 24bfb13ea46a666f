"""Copies a turn's journal to its session's event log, and closes the turn when its run ends."""

import contextlib
import threading
from functools import partial

from stretto.base import jsontext
from stretto.base.errors import NotFound
from stretto.cloud import blobs
from stretto.features.sessions import changes, inbox, narration, request_spans, threads
from stretto.features.sessions.changes import Change
from stretto.features.sessions.narration import Step
from stretto.features.sessions.stored import Thread
from stretto.features.sessions.wire import blocks
from stretto.runs import payloads
from stretto.runs.ending.hooks import EndHook
from stretto.runs.journal.journal import Journal, Superseded
from stretto.runs.records import Run
from stretto.runs.views import views

# An event is up to three of the 100 writes that a transaction takes.
_STEPS_AT_ONCE = 16


class Publisher:
    """Copies journal events to the log. Safe to run concurrently: the thread stores the last position copied."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._narrator = narration.Narrator(journal.run)
        self._copied = self._reached = ""
        self._interrupted = False
        self._lock = threading.Lock()

    def publish(self) -> None:
        run = self._journal.run
        assert run.thread_of is not None
        with self._lock, contextlib.suppress(NotFound):
            self._narrator.translate(self._journal.stored)
            steps = self._narrator.steps
            while steps and steps[-1].position > self._copied:
                changes.apply(run.thread_of, self._copy)
                self._copied = self._reached
            if self._interrupted and not (self._journal.state.cancel or self._journal.state.outcome):
                # The interrupt's own cancel is late or lost, and no call may start in the meantime.
                threads.cancel([run.run_id])
                with contextlib.suppress(Superseded):
                    self._journal.poll()

    def _copy(self, change: Change) -> None:
        run, steps = self._journal.run, self._narrator.steps
        thread = change.thread(run.session_id or "")
        uncopied = [step for step in steps if step.position > thread.told] if thread.run_id == run.run_id else []
        self._interrupted = thread.interrupted and thread.run_id == run.run_id
        for step in uncopied[:_STEPS_AT_ONCE]:
            _take(change, thread, step)
        self._reached = thread.told if uncopied else steps[-1].position


def _take(change: Change, thread: Thread, step: Step) -> None:
    thread.told = step.position
    is_absorbed = request_spans.absorbs(change, thread, step)
    if step.event:
        notes = {"run_id": thread.run_id or "", "call": step.asks_for} if step.asks_for else {}
        if not is_absorbed:
            change.emit(thread.id, step.event, step.event_id, shared=step.shared, **notes)
        if step.event["type"] == "agent.message":
            request_spans.end(change, thread)
        if usage := step.event.get("model_usage"):
            thread.count(usage)
            change.head.count(usage)
    elif step.requests is not None and not thread.interrupted:
        change.set_busy(thread, step.requests)


def close(run: Run) -> None:
    """Publish an ended turn's last events, free its thread and start the next turn. Safe to repeat."""
    assert run.thread_of is not None
    journal = Journal(run)
    Publisher(journal).publish()
    with contextlib.suppress(NotFound):
        change = changes.apply(run.thread_of, partial(_close, journal))
        if not change.events:
            # A crash may have come between an earlier close and the launch of what it started.
            threads.launch_again(change, run.session_id or "", change.head.primary)
    if run.held_input:
        blobs.delete(run.held_input)


CLOSE_TURN = EndHook(close)


def _close(journal: Journal, change: Change) -> None:
    run, state = journal.run, journal.state
    thread = change.thread(run.session_id or "")
    if thread.run_id != run.run_id:
        return
    request_spans.end(change, thread)
    was_blocked = bool(state.input_screened and state.input_screened.rejection is not None)
    # A message that a guardrail blocks must not block the others of its turn, so each is retried alone.
    if again := was_blocked and thread.given - thread.consumed > 1:
        thread.singly = thread.given
    # What an interrupted turn had not read yet waits for the next.
    elif run.status != "cancelled" or state.session or inbox.took_original(run):
        thread.consumed = thread.given
    elif thread.wakes <= thread.given:
        thread.wakes = 0
    thread.run_id = None
    reports = thread.id != change.head.primary and not (thread.interrupted and run.status == "cancelled")
    primary = change.thread(change.head.primary)
    if reports and not again:
        _report(change, thread, primary, run)
    refused = any(failure.finish_reason == "content_filter" for failure in state.failures_since_reply)
    change.set_free(thread, "refusal" if refused else "retries_exhausted" if run.status == "failed" else "end_turn")
    inbox.start_turn(change, thread)
    inbox.start_turn(change, primary)


def _report(change: Change, thread: Thread, primary: Thread, run: Run) -> None:
    text = f"The turn ended as {run.status}: {run.error}"
    if run.status == "completed":
        text = jsontext.as_text(payloads.output(run))
    sent = {"to_session_thread_id": primary.id, "to_thread_id": primary.id}
    change.emit(thread.id, {"type": "agent.thread_message_sent", **sent, "content": blocks.of(text)})
    # As JSON, so that nothing in a report can pass for another report, or for the user's words.
    origin = {"agent": thread.agent_name, "thread_id": thread.id}
    report = {**origin, "status": run.status, "report": text, **views.truncation(run)}
    wakes = not (thread.interrupted or thread.archived_at)
    message = blocks.of(f"A report from a thread:\n{jsontext.dumps(report)}")
    inbox.deliver(change, primary, message, run.traceparent, wakes=wakes)
    received = {"from_session_thread_id": thread.id, "from_thread_id": thread.id, "from_agent_name": thread.agent_name}
    content = inbox.redacted(primary, blocks.of(text))
    change.emit(primary.id, {"type": "agent.thread_message_received", **received, "content": content})
