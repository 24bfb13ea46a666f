"""Does one request's share of an erasure. Whatever is not erased yet can still be found, so a repeat goes on."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from stretto.base.errors import Conflict, InvalidInput, Unfinished
from stretto.cloud.dynamo import RUNS, Item
from stretto.features.erasure import histories, trees, whole_sessions
from stretto.features.erasure.job import Job, labels_of
from stretto.project.schema import arrival
from stretto.runs import audit, labels, listing, records
from stretto.runs.conversations import label_links
from stretto.runs.ending import control
from stretto.runs.ending.erasure import NotReleased
from stretto.runs.records import Run

MAX_ENTRIES = 200
# Sorts before every entry.
START = "0"
_CHECKING_SHARE = 0.3


def erase_run(job: Job, run: Run, by: str, seconds: float) -> None:
    """Erase a run and its descendants. Unless they are too many to check in time, a Conflict leaves all of them."""
    if run.thread_of:
        raise Conflict(f"This run is a turn of the session {run.thread_of}, which has its text. Delete the session.")
    if not job.is_dry:
        trial = Job(job.deadline - seconds * (1 - _CHECKING_SHARE), True, job.cancels, require_agent=job.require_agent)
        with suppress(Unfinished):
            trees.erase(trial, run)
        audit.record(by, "run.erase", run.run_id, run.agent_name)
    trees.erase(job, run)


def erase_label(job: Job, page: str | None, by: str) -> str | None:
    """Work through the label's partition from the cursor on, oldest run first. Return the next cursor, if any."""
    assert job.label
    name, label_hash = job.label
    listing.check_cursor(page, r"[\w.#-]{1,200}")
    partition = labels.partition(label_hash)
    if (
        not page
        and name not in arrival.setting("labels")
        and not next(RUNS.query("pk = :pk", page_size=1, pk=partition), None)
    ):
        raise InvalidInput(f"stretto.yaml has no label {name[:64]!r}, and no earlier run has this value")
    if not job.is_dry:
        audit.record(by, "label.erase", label_hash, name)
    cursor = page or START
    found = RUNS.query("pk = :pk AND sk > :cursor", page_size=MAX_ENTRIES + 1, pk=partition, cursor=cursor)
    entries = list(islice(found, MAX_ENTRIES + 1))
    if job.cancels and not job.is_dry:
        _cancel_all(job, entries)
    for number, entry in enumerate(entries):
        if number == MAX_ENTRIES or (number and job.is_late):
            return cursor
        try:
            _erase_entry(job, entry)
        except Unfinished:
            # A dry run would get no further the next time.
            if not job.is_dry:
                return cursor
        cursor = entry["sk"]
    return None


@contextmanager
def leaving(job: Job, identifier: str) -> Iterator[None]:
    """Note why something cannot be erased now, and go on."""
    try:
        yield
    except (Conflict, NotReleased) as reason:
        job.left[identifier] = reason


def _cancel_all(job: Job, entries: list[Item]) -> None:
    """Cancel the label's runs before any is erased, so that none goes on working meanwhile."""
    runs = records.find_many({entry["run_id"] for entry in entries if "run_id" in entry})
    own = {run_id: run for run_id, run in runs.items() if job.label in labels_of(run) and not run.thread_of}
    for run in trees.newest_first(own.values()):
        # A parent outside the label must get its result.
        is_needed = run.awaited and run.parent_run_id not in own
        if not (run.finished or is_needed or job.is_late):
            control.cancel(run.run_id, trees.REASON)
            job.cancelled.add(run.run_id)


def _erase_entry(job: Job, entry: Item) -> None:
    run = records.find(entry["run_id"]) if "run_id" in entry else None
    if run and job.label in labels_of(run):
        owner = run.thread_of or run.run_id
        if owner in job.left or owner in job.runs or owner in job.sessions:
            return
        with leaving(job, owner):
            whole_sessions.erase(job, owner) if run.thread_of else trees.erase(job, run)
        return
    owner = entry["sk"].removeprefix(label_links.PREFIX)
    if owner != entry["sk"] and owner not in job.left and owner not in job.sessions:
        with leaving(job, owner):
            whole_sessions.erase(job, owner) if entry["is_session"] else _erase_outlived(job, owner)
    if not (job.is_dry or owner in job.left):
        RUNS.delete_now([entry])


def _erase_outlived(job: Job, session_id: str) -> None:
    """Erase from a conversation what the label's runs left in it when retention removed them."""
    assert job.label
    run_ids = {link["run_id"] for link in label_links.of(session_id) if link["hash"] == job.label[1]}
    histories.remove(job, session_id, run_ids)
    if not job.is_dry:
        label_links.remove(session_id, job.label[1])
