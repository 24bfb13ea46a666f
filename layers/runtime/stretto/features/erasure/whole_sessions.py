"""Erases a multi-agent session. Its events and files belong to no one turn, so it goes whole or not at all."""

import time

from stretto.base.errors import Conflict, InvalidInput, NotFound, Unfinished
from stretto.cloud import dynamo
from stretto.features.erasure import trees
from stretto.features.erasure.job import Job, Stopping, labels_of
from stretto.features.sessions import changes, deletion, stored, threads
from stretto.features.sessions.stored import Head
from stretto.runs import records
from stretto.runs.conversations import label_links
from stretto.runs.ending import erasure
from stretto.runs.records import Run


def erase(job: Job, session_id: str) -> None:
    try:
        head = Head.read(session_id, even_deleted=True)
    except NotFound:
        return
    turns = _turns(session_id)
    if job.is_anothers(labels_of(*turns) | {(link["name"], link["hash"]) for link in label_links.of(session_id)}):
        raise Conflict(
            "Some of this session's turns have another value for the label. Delete the session to erase all."
        )
    if head.busy and not head.deleted:
        _stop(job, head)
    if not job.is_dry:
        # A repeat of the request that created it would start its first turn again.
        dynamo.apply(erasure.tombstone(session_id, head.created_at, time.time()))
        try:
            deletion.hide(session_id)
        except InvalidInput:
            raise (Stopping if job.cancels else Conflict)("This session is still running.") from None
        turns = _turns(session_id)
    for run in turns:
        trees.erase_with_children(job, run)
        if job.is_late:
            raise Unfinished("Not all of the session's turns are erased yet. Repeat the request.")
    if not job.is_dry:
        deletion.delete(session_id, deadline=job.deadline)
    job.sessions.add(session_id)


def _turns(session_id: str) -> list[Run]:
    run_ids = (thread.run_of(turn + 1) for thread in stored.threads_of(session_id) for turn in range(thread.turns))
    return list(records.find_many(run_ids).values())


def _stop(job: Job, head: Head) -> None:
    """Interrupt every thread. A turn that is only cancelled would be followed by the next."""
    if not job.cancels:
        raise Conflict("This session has a turn under way. Interrupt it, or wait until it has ended.")
    if job.is_dry:
        return
    stopped: list[str] = []

    def interrupt(change: changes.Change) -> None:
        stopped[:] = threads.interrupt(change, threads.busy(change))

    changes.apply(head.id, interrupt)
    trees.ended(job, list(records.find_many(stopped).values()))
