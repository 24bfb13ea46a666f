"""Stores, lists and decides approvals. The run's journal has the last word; the item is a copy for the API."""

import time
from collections.abc import Callable
from typing import Any, Literal, get_args

from stretto.base import jsontext
from stretto.base.errors import Conflict, InvalidInput, NotFound
from stretto.base.seams import ON_APPROVALS_CLOSED
from stretto.cloud import blobs, dynamo, sealing
from stretto.cloud.dynamo import RUNS, Item, Write
from stretto.runs import audit, executions, listing, previews, records
from stretto.runs.journal import events
from stretto.runs.journal.journal import Journal, amend
from stretto.runs.journal.state import RunState, iso
from stretto.runs.records import SHARDS, Run
from stretto.runs.scheduling import dispatch

Status = Literal["pending", "approved", "rejected", "expired", "cancelled"]
STATUSES: tuple[str, ...] = get_args(Status)
MAX_TEXT_CHARS = 16_384
TEXT_RULE = f"text of up to {MAX_TEXT_CHARS:,} characters"
# So that a full page fits in one response. The approval's own route has the rest.
MAX_LISTED_PARAMS_BYTES = 20_000
# Null in an approval that an earlier release stored.
ORIGIN_FIELDS = ("session_id", "session_thread_id", "session_key", "input_preview")


def item_for(request: events.ApprovalRequested, state: RunState) -> Write:
    run, shard = state.run, state.run.shard
    params = jsontext.dumps(sealing.mask(request.params, state.sensitive_answers))
    details = {"message": request.message, "input": request.input, **_origin(state)}
    return RUNS.put(
        {
            **key(request.approval_id),
            "id": request.approval_id,
            "run_id": run.run_id,
            "agent_name": run.agent_name,
            "tool": request.tool.rpartition(".")[2],
            "stored_params": blobs.store(run.run_id, params, MAX_LISTED_PARAMS_BYTES),
            "details": jsontext.dumps(details),
            "status": "pending",
            "status_shard": f"approval-pending#{shard}",
            "listed": records.list_position(request.at, request.approval_id),
            "created_at": request.at,
            "expires_at": request.expires_at,
        }
    )


def _origin(state: RunState) -> dict[str, str | None]:
    """Say for whom the run works, so that a list of approvals needs no run's journal."""
    run = state.run
    session_key = state.session.key[: previews.MAX_CHARS] if state.session and not run.thread_of else None
    return {
        **run.session_fields,
        "session_key": session_key or None,
        "input_preview": previews.of_payload(state.packed_payload, state.sensitive_answers),
    }


def load(approval_id: str) -> Item:
    if len(approval_id) <= 100 and (item := RUNS.get(key(approval_id))):
        return item
    raise NotFound(f"There is no approval {approval_id[:100]!r}")


def list_approvals(status: Status | None, page: str | None, limit: int) -> tuple[list[Item], str | None]:
    partitions = [f"approval-{name}#{shard}" for name in ([status] if status else STATUSES) for shard in range(SHARDS)]
    items, next_page = listing.newest("by_status", "status_shard", partitions, page, limit)
    return [item for item in items if not status or _status(item) == status], next_page


def view(item: Item, *, listed: bool = False) -> dict[str, Any]:
    too_large = listed and not blobs.is_inline(item["stored_params"])
    return {
        **{name: item.get(name) for name in ("id", "run_id", "agent_name", "tool", "reason", "decided_by")},
        "status": _status(item),
        "params": None if too_large else blobs.load(item["stored_params"]),
        **dict.fromkeys(ORIGIN_FIELDS),
        **blobs.load(item["details"]),
        **{name: iso(item.get(name)) for name in ("created_at", "expires_at", "decided_at")},
    }


def decide(approval_id: str, by: str, read_decision: Callable[[], dict[str, Any]]) -> Journal:
    """Store the decision, wake the run and return its journal. The decision is read only for a pending approval."""

    def note(journal: Journal) -> None:
        _pending(journal, approval_id)
        note_decision(journal, approval_id, **read_decision(), by=by)

    journal = amend(load(approval_id)["run_id"], note)
    with dispatch.retried_by_sweep():
        executions.wake(run := records.load(journal.run.run_id))
        report_closed(run)
    return journal


def report_closed(run: Run) -> None:
    """Tell those who heard of the run's approvals which are closed. Safe to repeat."""
    for hook in ON_APPROVALS_CLOSED.matching(run):
        hook(run)


def note_decision(
    journal: Journal,
    approval_id: str,
    decision: str,
    reason: str | None = None,
    response: str | None = None,
    *,
    by: str,
    signals: bool = True,
) -> None:
    """Add a decision, "approve" or "reject", to the journal. The caller commits it.

    Of the decisions in one commit, only one `signals` the run, since a transaction can write an item only once.
    """
    asked, approved = _pending(journal, approval_id), decision == "approve"
    for name, text in (("reason", reason), ("response", response)):
        if len(text or "") > MAX_TEXT_CHARS:
            raise InvalidInput(f"{name} must be {TEXT_RULE}")
    if approved and asked.input and not (response or "").strip():
        raise InvalidInput(f"Approving this request takes a `response`: {asked.input['label']}")
    if response is not None and not (approved and asked.input):
        raise InvalidInput("`response` goes only with approving a request for input")
    decided = events.ApprovalDecided(
        approval_id=approval_id, status="approved" if approved else "rejected", reason=reason, response=response, by=by
    )
    about = f"{asked.tool.rpartition('.')[2]} of {journal.run.agent_name}, in run {journal.run.run_id}"
    logged = audit.entry(by, f"approval.{decision}", approval_id, about)
    _note(journal, decided, logged, *([resuming(journal)] if signals else []))


def _pending(journal: Journal, approval_id: str) -> events.ApprovalRequested:
    state = journal.state
    # Only while its run is being erased.
    if not (call := state.approvals.get(approval_id)):
        raise NotFound(f"There is no approval {approval_id!r}")
    assert call.approval is not None
    if call.decision or state.outcome or state.cancel or time.time() >= call.approval.expires_at:
        over = "cancelled" if state.outcome or state.cancel else "expired"
        raise Conflict(f"This approval is already {call.decision.status if call.decision else over}")
    return call.approval


def resuming(journal: Journal) -> Write:
    """Return the write that signals the run, to commit together with a person's answer."""
    run = journal.run
    queued = {"status": "queued", "status_shard": f"queued#{run.shard}"} if journal.state.awaits_person else {}
    return executions.signal(run.run_id, **queued)


def expire(run: Run, approval_id: str) -> None:
    """Expire an approval. It goes through the journal like a decision, so that exactly one of the two counts."""

    def note(journal: Journal) -> None:
        if not (journal.state.approvals[approval_id].decision or journal.state.ended):
            _note(journal, events.ApprovalDecided(approval_id=approval_id, status="expired"))

    amend(run.run_id, note)


def withdraw(approval_id: str) -> None:
    item = load(approval_id)
    changes = _closing(item["status_shard"].rpartition("#")[2], "cancelled")
    dynamo.apply_if_possible(RUNS.update(key(approval_id), changes, "#status = :pending", pending="pending"))


def _note(journal: Journal, decision: events.ApprovalDecided, *companions: Write) -> None:
    journal.note(decision, *companions)
    reason = sealing.mask(decision.reason, journal.state.sensitive_answers)
    changes = _closing(journal.run.shard, decision.status) | {"reason": reason, "decided_by": decision.by}
    journal.attach(RUNS.update(key(decision.approval_id), changes))


def _closing(shard: object, status: str) -> Item:
    return {"status": status, "status_shard": f"approval-{status}#{shard}", "decided_at": time.time()}


def _status(item: Item) -> str:
    return "expired" if item["status"] == "pending" and time.time() >= item["expires_at"] else str(item["status"])


def key(approval_id: str) -> Item:
    return {"pk": f"approval#{approval_id}", "sk": "approval"}
