"""Queues a message for each connector when an approval is asked for, and another when it is closed.

Both messages say only "show this approval as it stands now". They share a FIFO group, so no two are handled at once,
and their order does not matter. The run's `announced` lists the second ones until they are queued.
"""

import json
import time
from collections.abc import Sequence

from stretto.cloud import dynamo
from stretto.cloud.dynamo import RUNS
from stretto.connectors import outbox
from stretto.project.compiled import connector_manifest
from stretto.runs import approvals, lineage, records
from stretto.runs.ending.hooks import EndHook
from stretto.runs.records import UNFINISHED, Run


def post_requests(run: Run) -> None:
    """Queue the run's unannounced approvals. Safe to repeat."""
    connectors = _connectors_of(run)
    for approval_id in json.loads(run.unannounced or "[]") if connectors else ():
        key = approvals.key(approval_id)
        if not (item := RUNS.get(key)) or item["status"] != "pending" or item.get("posted"):
            continue
        entries = {f"{approval_id} {connector}" for connector in connectors}
        # Recorded first, and only while the run's end hooks are sure to see it.
        if not dynamo.apply_if_possible(run.update({}, UNFINISHED, also="ADD #announced :entries", entries=entries)):
            return
        for connector in connectors:
            _post(run, approval_id, connector, "asked")
        dynamo.apply_if_possible(RUNS.update(key, {"posted": True}, "attribute_exists(pk)"))


def post_outcomes(run: Run) -> None:
    """Queue the update of each announced approval that has been closed. Safe to repeat."""
    for entry in sorted(run.announced or ()):
        approval_id, connector = entry.split()
        item = RUNS.get(approvals.key(approval_id))
        if item and item["status"] == "pending":
            if run.finished:
                # A run that was ended without its whole journal does not know all of its approvals.
                approvals.withdraw(approval_id)
            elif time.time() >= item["expires_at"]:
                # The run would do this too, but only once it has a slot.
                approvals.expire(run, approval_id)
            else:
                continue
        _post(run, approval_id, connector, "closed")
        dynamo.apply_if_possible(run.update({}, also="DELETE #announced :entries", entries={entry}))


def _connectors_of(run: Run) -> Sequence[str]:
    """Return those linked to the run's agent, or else to the nearest agent above it, such as its coordinator."""
    for agent in (run.agent_name, *reversed(lineage.of(run))):
        if linked := [each.key for each in connector_manifest.deployed() if agent in each.approvals]:
            return linked
    return []


def _post(run: Run, approval_id: str, connector: str, occasion: str) -> None:
    identifier = records.derived_id("approval", approval_id, connector)
    message = {"format": 3, "run_id": run.run_id, "connector": connector, "id": identifier, "approval_id": approval_id}
    outbox.post(message, identifier, attempt=occasion)


POST_OUTCOMES = EndHook(post_outcomes)
