"""Stores the events that a client sends, in order. All are checked before the first is stored."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby

from stretto.base.errors import Conflict, InvalidInput
from stretto.features.sessions import answers, changes, inbox, log, stored, threads, turns
from stretto.features.sessions.answers import Answer, Decider
from stretto.features.sessions.changes import Change
from stretto.features.sessions.stored import Head, Thread
from stretto.features.sessions.wire import bodies
from stretto.features.sessions.wire.bodies import Json
from stretto.features.sessions.wire.event_bodies import Confirmation, CustomResult, Events, Interrupt, Message
from stretto.runs import audit, executions, records
from stretto.runs.journal.journal import Journal, amend
from stretto.runs.scheduling import dispatch

Received = Message | Interrupt | Answer


def send(
    session_id: str, body: Json, idempotency_key: str | None, by: str, decider: Decider, traceparent: str | None
) -> Json:
    head = Head.read(session_id)
    given = bodies.read(Events, body).events
    received = [
        answers.route(session_id, e, decider) if isinstance(e, Confirmation | CustomResult) else e for e in given
    ]
    # With a key, a repeated request finds its own events.
    seed = idempotency_key or stored.new_id("request")
    ids = [stored.new_id("sevt", session_id, seed, index) for index in range(len(received))]
    done = [log.find(head, event_id) if idempotency_key else None for event_id in ids]
    if not _repeats(given, done):
        raise Conflict("This Idempotency-Key was used for a request with other events")
    _check(head, [event for event, earlier in zip(received, done, strict=True) if not earlier])
    stopped: list[str] = []
    answered: set[str] = set()
    data: list[Json] = []
    try:
        for kind, group in groupby(enumerate(received), lambda entry: type(entry[1])):
            entries = list(group)
            if kind is Message and not done[entries[0][0]]:
                messages = {ids[index]: event for index, event in entries if isinstance(event, Message)}
                changes.apply(session_id, partial(deliver, messages, traceparent))
            for index, event in entries:
                if isinstance(event, Answer):
                    data.append(_answer(head, event))
                    answered.add(event.run_id)
                    continue
                if isinstance(event, Interrupt) and not done[index]:
                    stopped += _interrupt(session_id, ids[index], event, by)
                data.append(done[index] or log.find(head, ids[index]) or {})
    finally:
        # Last, so that a message which follows an interrupt finds the turn still there, and the session never idles.
        threads.cancel(stopped)
        # Likewise, a turn that woke at the first of its answers could stop to ask for the second.
        for run_id in answered:
            with dispatch.retried_by_sweep():
                executions.wake(records.load(run_id))
    return {"data": data}


def deliver(messages: dict[str, Message], traceparent: str | None, change: Change) -> None:
    """Queue messages, given by event id, for the primary thread and start its turn. Safe to repeat."""
    primary = change.thread(change.head.primary)
    if change.head.version and log.notes_on(change.head.id, next(iter(messages))):
        return
    _require_open(change.head)
    for event_id, message in messages.items():
        content = inbox.deliver(change, primary, message.as_json()["content"], traceparent)
        change.emit(primary.id, {"type": "user.message", "content": content}, event_id)
    change.head.sends_since_message = 0
    inbox.start_turn(change, primary)


def _repeats(given: Sequence[Message | Interrupt | Confirmation | CustomResult], done: list[Json | None]) -> bool:
    """Whether what is stored can have come from these events. Messages in a row are stored together."""
    pairs = list(zip(given, done, strict=True))
    rows = (row for kind, row in groupby(pairs, lambda pair: type(pair[0])) if kind is Message)
    is_whole = all(len({earlier is None for _, earlier in row}) == 1 for row in rows)
    return is_whole and all(earlier["type"] == event.type for event, earlier in pairs if earlier)


def _check(head: Head, received: Sequence[Received]) -> None:
    _require_open(head)
    is_blocked = head.status == "idle" and bool(head.requests)
    journals: dict[str, Journal] = {}
    interrupted: set[str | None] = set()
    for event in received:
        if isinstance(event, Answer):
            if event.run_id not in journals:
                journals[event.run_id] = Journal(records.load(event.run_id))
            # A trial, which is never committed.
            journal = journals[event.run_id]
            event.note(journal, was_interrupted=bool(interrupted & {None, journal.run.session_id}))
            is_blocked = False
        elif isinstance(event, Interrupt):
            if event.session_thread_id and Thread.read(head.id, event.session_thread_id).archived_at:
                raise InvalidInput(f"The thread {event.session_thread_id} is archived")
            interrupted.add(event.session_thread_id)
            is_blocked = False
        elif is_blocked:
            waiting = ", ".join(head.requests)
            raise InvalidInput(f"The session is waiting on responses to events {waiting}. Answer them, or interrupt.")
        else:
            inbox.require_room(Thread.read(head.id, head.primary))


def _require_open(head: Head) -> None:
    if head.archived_at:
        raise InvalidInput(f"The session {head.id} is archived")


def _interrupt(session_id: str, event_id: str, event: Interrupt, by: str) -> list[str]:
    stopped: list[str] = []

    def decide(change: Change) -> None:
        if log.notes_on(session_id, event_id):
            return
        only = event.session_thread_id
        change.emit(only or change.head.primary, {"type": "user.interrupt"}, event_id, shared=True)
        chosen = [thread for thread in threads.busy(change) if only in (None, thread.id)]
        stopped[:] = threads.interrupt(change, chosen)
        if stopped:
            change.writes.append(audit.entry(by, "session.interrupt", session_id))
        for thread in chosen:
            # A blocked thread runs again in order to stop. An event for each would not fit into the transaction.
            change.set_busy(thread, [], quietly=True)

    changes.apply(session_id, decide)
    return stopped


def _answer(head: Head, answer: Answer) -> Json:
    journal = amend(answer.run_id, answer.note)
    with dispatch.retried_by_sweep():
        # Before the wake, so that the answer is in the log when the client hears back.
        turns.Publisher(journal).publish()
        if event := log.find(head, answer.event_id):
            return event
    return {"id": answer.event_id, **answer.event.as_json(), "processed_at": None}
