"""Takes runs out of their conversation, and deletes it if it is nobody else's."""

from itertools import islice
from typing import NamedTuple

from stretto.base.errors import Conflict
from stretto.features.erasure.job import Job, labels_of
from stretto.runs import records
from stretto.runs.conversations import conversation, conversation_queue, label_links, run_log
from stretto.runs.conversations.conversation import Head
from stretto.runs.ending import control
from stretto.runs.journal.events import SessionOpened

_NEWEST_TURNS = 100
_SHARED = "Other runs share this conversation. Their journals and replies may quote what was taken out of it."
_UNLABELLED = "This run lacks the label, but was in an erased conversation."


class _Others(NamedTuple):
    """Who else is in a conversation."""

    # The ids of the runs whose messages are stored, even if retention has removed the run.
    authors: set[str]
    runs: list[records.Run]
    is_keyed: bool


def remove(job: Job, session_id: str, run_ids: set[str], opened: SessionOpened | None = None) -> None:
    """`opened` is how a single run found the conversation. Raises Conflict while another run is in it."""
    head = Head.read(session_id)
    # A run can have added to it since this job deleted it, so only a dry run may skip it.
    if not (head.position or head.holder) or (job.is_dry and session_id in job.conversations):
        return
    if not (job.label or opened or run_ids & conversation.authors(session_id)):
        return
    _require_idle(job, head)
    # A summary that the run was given cannot hold its text.
    keeps_summary = not job.label and bool(opened and opened.stored_summary == head.stored_summary)
    others = _others(head, run_ids | job.runs)
    if _is_shared(job, head, others) or (keeps_summary and head.stored_summary):
        job.related[session_id] = _SHARED
        if not job.is_dry:
            conversation.remove_runs(head, run_ids, keeps_summary=keeps_summary)
        return
    job.related |= {run.run_id: _UNLABELLED for run in others.runs if job.label not in labels_of(run)}
    if not job.is_dry:
        conversation.delete(session_id)
    job.conversations.add(session_id)


def _require_idle(job: Job, head: Head) -> None:
    for run in records.find_many(conversation_queue.members(head.session_id)).values():
        if run.finished and not job.is_dry:
            # Its place in the queue may be marked as that of a run which will come back.
            control.release(run)
        elif not run.finished and run.started_at and not (job.is_dry and _is_cancelled_too(job, run)):
            raise Conflict(f"Run {run.run_id} is using its conversation. Cancel it, or wait for it to end.")
    if not job.is_dry:
        conversation.require_idle(head)


def _is_cancelled_too(job: Job, run: records.Run) -> bool:
    return run.run_id in job.cancelled or (job.cancels and job.label in labels_of(run))


def _others(head: Head, erased: set[str]) -> _Others:
    authors = conversation.authors(head.session_id) - erased
    turns = [run_id for _, run_id in islice(run_log.newest_first(head.session_id), _NEWEST_TURNS)]
    known = {*authors, *turns, *filter(None, [head.last_run_id])} - erased
    return _Others(authors, list(records.find_many(known).values()), is_keyed=bool(head.key or turns))


def _is_shared(job: Job, head: Head, others: _Others) -> bool:
    """Whether the conversation has other runs, or for a label, those of another customer."""
    # It has no history, or its deletion was cut short.
    if head.created_at is None:
        return False
    if not job.label:
        return bool(others.authors or others.runs)
    outlived = list(label_links.of(head.session_id))
    if others.is_keyed:
        return job.is_anothers(labels_of(*others.runs) | {(link["name"], link["hash"]) for link in outlived})
    # Without a key, all of the agent's runs are in it.
    own = {run.run_id for run in others.runs if job.label in labels_of(run)}
    return bool(others.authors - own - {link["run_id"] for link in outlived if link["hash"] == job.label[1]})
