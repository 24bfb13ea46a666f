"""Watches a case's runs until nothing more can happen, and plays the person who decides their approvals."""

import time
from collections.abc import Iterator
from typing import Any

from stretto.base import jsontext
from stretto.base.errors import StrettoError
from stretto.cloud import dynamo
from stretto.runs import approvals, executions, records
from stretto.runs.journal import events
from stretto.runs.journal.journal import Journal
from stretto.runs.records import Run
from stretto_infra.api_client import ApiClient
from stretto_infra.testing.expressions import conjuncts, holds, shown
from stretto_infra.testing.format import Case, Decision
from stretto_infra.testing.references import names_of
from stretto_infra.testing.stack import SuiteStack

_STOPPING_SECONDS = 30
# An approval, with the run that asks and that run's context.
_Pending = tuple[events.ApprovalRequested, Run, dict[str, Any]]


def attend(stack: SuiteStack, case: Case, built: dict[str, Any]) -> list[str]:
    """Wait for the runs and decide their approvals. Return what `strict_approval_decisions` objects to."""
    unused = list(case.approval_decisions)
    pending: list[_Pending] = []
    for runs in _polled(stack, case.timeout_s):
        if not (going := [run for run in runs if not run.finished and run.status != "scheduled"]):
            pending = []
            break
        # Only once every run has come to rest, so that a parent always sees its child wait, as it would for a person.
        if all(_is_at_rest(run, going) for run in going) and (pending := _pending(going)):
            matches = ((entry, asked) for entry in unused for asked in pending if _matches(entry, asked, built))
            if not (match := next(matches, None)):
                break
            unused.remove(match[0])
            _decide(stack, match[0], *match[1][:2])
    else:
        states = ", ".join(
            f"{run.agent_name} was still {'held by a budget' if run.awaits_setting else run.status}" for run in going
        )
        raise StrettoError(f"timeout_s: after {case.timeout_s:g} s, {states}")
    mismatches = [
        f"no entry matches {asked.tool} {shown(asked.params)} of {run.agent_name}" for asked, run, _ in pending
    ]
    mismatches += (f"the entry to {entry.decision} {entry.tool} was never used" for entry in unused)
    return [f"strict_approval_decisions: {text}" for text in mismatches if case.strict_approval_decisions]


def stop_runs(stack: SuiteStack) -> None:
    """Cancel the runs that are left, such as those that are scheduled, wait for a person, or ran out of time."""
    cancelled: set[str] = set()
    for runs in _polled(stack, _STOPPING_SECONDS):
        if not (going := {run.run_id for run in runs if not run.finished}):
            return
        for run_id in going - cancelled:
            ApiClient(stack.url, stack.api_key).post(f"/v1/runs/{run_id}/cancel")
        cancelled |= going


def _polled(stack: SuiteStack, seconds: float) -> Iterator[list[Run]]:
    deadline, pause = time.monotonic() + seconds, 0.05
    while True:
        yield stack.runs()
        if (left := deadline - time.monotonic()) <= 0:
            return
        time.sleep(min(pause := min(pause * 1.15, 0.5), left))


def _is_at_rest(run: Run, going: list[Run]) -> bool:
    if run.awaits_key:
        return any(other.key == run.key and other.has_key for other in going)
    return bool(run.task_token) and run.signals <= run.signals_seen


def _pending(going: list[Run]) -> list[_Pending]:
    found: list[_Pending] = []
    for run in sorted(going, key=lambda run: run.run_id):
        if run.status == "awaiting_approval":
            state = Journal(run).state
            asked = [call.approval for call in state.approvals.values() if call.approval and not call.decision]
            asked.sort(key=lambda request: [int(number) for number in request.call.split(".")])
            found += ((request, run, state.context) for request in asked)
    return found


def _matches(entry: Decision, pending: _Pending, built: dict[str, Any]) -> bool:
    request, _, context = pending
    roots = {"params": request.params, "context": context | built}
    return entry.tool in names_of(request.tool) and holds(conjuncts(entry.params), roots)


def _decide(stack: SuiteStack, entry: Decision, request: events.ApprovalRequested, run: Run) -> None:
    if entry.decision == "timeout":
        # No route can make an approval expire early.
        approvals.expire(run, request.approval_id)
        dynamo.apply(approvals.resuming(Journal(run)))
        executions.wake(records.load(run.run_id))
        return
    body = jsontext.dumps(entry.model_dump(include={"decision", "reason", "response"}, exclude_none=True))
    try:
        ApiClient(stack.url, stack.api_key).post(f"/v1/approvals/{request.approval_id}", body.encode())
    except StrettoError as error:
        raise StrettoError(f"approval_decisions: the entry for {entry.tool} was refused. {error}") from None
