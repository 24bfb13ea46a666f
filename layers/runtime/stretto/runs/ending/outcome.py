"""Notes the journal entry that ends a run: its final status and output, and what is left to do after it."""

import time

from stretto.base import jsontext
from stretto.base.seams import END_HOOKS
from stretto.cloud import blobs, sealing
from stretto.cloud.dynamo import Write
from stretto.runs import findings, records
from stretto.runs.journal import events
from stretto.runs.journal.journal import Journal
from stretto.runs.journal.state import RunState


def note_end(journal: Journal) -> None:
    """Copy the outcome to the run's record, where its status becomes final."""
    state, outcome = journal.state, journal.state.outcome
    assert outcome is not None
    output, error = sealing.mask([outcome.output, outcome.error], state.sensitive_answers)
    _note_ended(
        journal,
        status=outcome.status,
        stored_output=blobs.store(journal.run.run_id, jsontext.dumps(output), records.INLINE_BYTES),
        truncated=state.is_truncated or None,
        error=error and error[: records.MAX_ERROR_CHARS],
        **state.totals,
        loose_ends=_loose_ends(state, outcome),
        **findings.on_end(state),
    )


def note_end_failed(journal: Journal, error: str) -> None:
    """End a run with no call but the journal's own write. Its output, if it has one, is not copied."""
    journal.note(outcome := events.Concluded(status="failed", error=error[: records.MAX_ERROR_CHARS]))
    state = journal.state
    found = {**state.totals, **({"has_errors": True} if findings.has_errors(state) else {})}
    _note_ended(journal, status="failed", error=outcome.error, loose_ends=_loose_ends(state, outcome), **found)


def note_end_unstarted(journal: Journal, reason: str, *companions: Write) -> None:
    """Cancel a run that no worker has begun."""
    journal.note(events.Concluded(status="cancelled", error=reason), *companions)
    _note_ended(journal, status="cancelled", error=reason)


def _loose_ends(state: RunState, outcome: events.Concluded) -> str | None:
    awaited = [name for name, child in state.children.items() if child.started.waited and not child.answered]
    # A child of `trigger_agent` outlives a parent that merely failed. A pipeline's step does not.
    fate = "children" if outcome.status == "cancelled" or state.planned else "orphans"
    tasks = {"approvals": [name for name, call in state.approvals.items() if not call.decision], fate: awaited}
    for hook in END_HOOKS.matching(state.run):
        tasks |= hook.plan(state.run, outcome)
    return jsontext.dumps(tasks) if any(tasks.values()) else None


def _note_ended(journal: Journal, **changes: object) -> None:
    journal.note(events.Ended(), ended_at=time.time(), **changes, **records.due_soon())
    journal.signal_parent()
