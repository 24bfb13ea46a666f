"""Deletes a session with all that it holds: events, histories, the runs of its turns, and its files."""

import contextlib
import time

from stretto.base.errors import NotFound, Unfinished
from stretto.cloud import blobs, dynamo
from stretto.cloud.dynamo import RUNS
from stretto.features.sessions import changes, log, sessions, stored
from stretto.features.sessions.stored import Head, Thread
from stretto.features.sessions.wire.bodies import Json
from stretto.features.workspace import storage
from stretto.runs import audit, records, unredacted
from stretto.runs.conversations import conversation as histories
from stretto.runs.conversations import label_links
from stretto.runs.ending import control, erasure
from stretto.runs.journal.journal import Journal
from stretto.runs.records import Run

_SECONDS = 20


def hide(session_id: str, by: str | None = None) -> None:
    """Close a session that is not running, so that it starts no turn and no route shows it."""

    def decide(change: changes.Change) -> None:
        change.head.deleted = True
        change.writes += audit.entries(by, "session.delete", session_id)

    if not Head.read(session_id, even_deleted=True).deleted:
        sessions.archive(session_id)
        changes.apply(session_id, decide)


def delete(session_id: str, by: str | None = None, deadline: float | None = None) -> Json:
    """Hide the session at once, then delete its data. If that is cut short, repeating the request finishes it."""
    deadline = deadline or time.monotonic() + _SECONDS
    hide(session_id, by)
    for thread in stored.threads_of(session_id):
        _delete_thread(session_id, thread, deadline)
    storage.delete(session_id)
    for part in ("event#", "inbox#", "details"):
        _in_time(RUNS.delete_now(stored.items_of(session_id, part), deadline))
    blobs.delete_all(blobs.prefix_of(session_id))
    unredacted.discard_all(session_id)
    label_links.remove(session_id)
    dynamo.apply(RUNS.delete(stored.key(session_id, "head")))
    return {"type": "session_deleted", "id": session_id}


def _delete_thread(session_id: str, thread: Thread, deadline: float) -> None:
    for turn in range(thread.turns, 0, -1):
        if run := records.find(thread.run_of(turn)):
            if not run.finished:
                control.cancel(run.run_id, control.INTERRUPTED)
            run = _released(run, deadline)
            # An awaited child signals the turn's run when it ends, so that run must exist until then.
            for child in filter(None, map(records.find, Journal(run).state.children)):
                if child.awaited:
                    _released(child, deadline)
            erasure.erase(run)
        if time.monotonic() > deadline:
            thread.turns = turn - 1
            dynamo.apply_if_possible(thread.saved(session_id))
            _in_time(False)
    with contextlib.suppress(NotFound):
        histories.delete(thread.id)
    _in_time(RUNS.delete_now(log.items(thread.id), deadline))
    dynamo.apply(RUNS.delete(stored.key(session_id, f"thread#{thread.id}")))


def _released(run: Run, deadline: float) -> Run:
    if run.due_at:
        run = records.wait_for_end(run.run_id, deadline - time.monotonic())
        _in_time(run.finished)
        control.release(run)
    return run


def _in_time(finished: bool) -> None:
    if not finished:
        raise Unfinished("The session is closed, but not all of its data is deleted yet. Repeat the request.")
