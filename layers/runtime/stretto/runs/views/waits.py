"""Works out what an unfinished run is waiting for, from its record and its journal."""

import time
from typing import Any, Literal

from stretto.runs.journal.state import RunState, iso
from stretto.runs.scheduling import keys

Kind = Literal[
    "time", "retry", "key", "conversation", "slot", "person", "child", "tool", "model", "capacity", "worker", "budget"
]
# Reasons for a pause. Journals store them, so their text must not change.
FOR_CAPACITY = "waiting for Lambda's capacity"
FOR_BUDGET = "waiting for a budget"
FOR_TURN = "waiting for its turn"
FOR_SESSION = "waiting for its session"


def describe(state: RunState) -> dict[str, Any] | None:
    """Return the run object's `waiting_for`. None if the run has ended, or is at work in its own code."""
    run = state.run
    if run.finished:
        return None
    if run.status == "scheduled":
        return _wait("time", until=run.scheduled_at)
    if run.key and run.awaits_key:
        holder = next(keys.members(run.key), run)
        return _wait("key", run_id=None if holder.run_id == run.run_id else holder.run_id)
    if run.slot == "waiting":
        return _wait("slot")
    if run.status == "awaiting_approval":
        return _wait("person")
    reason = state.pause and state.pause.reason
    if run.awaits_setting:
        return _budget(state)
    if reason == FOR_CAPACITY:
        return _wait("capacity")
    if run.status != "queued":
        return None if state.outcome else _step(state)
    if reason == FOR_TURN:
        return _wait("key" if run.key else "conversation")
    return _wait("conversation" if reason == FOR_SESSION else "worker")


def _budget(state: RunState) -> dict[str, Any]:
    """Describe the run's own hold, or that of the child that it waits for."""
    if state.hold:
        return _wait("budget", until=state.hold.until)
    waited = (name for name, each in state.children.items() if each.started.waited and not each.answered)
    return _wait("budget", run_id=next(waited, None))


def _step(state: RunState) -> dict[str, Any] | None:
    for child_id, child in state.children.items():
        if child.started.waited and not child.answered:
            return _wait("child", run_id=child_id)
    failures = state.failures_since_reply or state.failed_attempts
    if failures and (retry_at := failures[-1].retry_at) and retry_at > time.time():
        return _wait("retry", until=retry_at)
    if any(call.started and not call.finished for call in state.calls.values()):
        return _wait("tool")
    has_answered = state.replies and not state.replies[-1].message.get("tool_calls")
    return _wait("model") if state.prepared and not (has_answered or state.run.is_call) else None


def _wait(kind: Kind, *, until: float | None = None, run_id: str | None = None) -> dict[str, Any]:
    return {"type": kind, "until": iso(until), "run_id": run_id}
