"""Turns one event into one run for each of its connector's agents."""

import contextlib
import time
from collections.abc import Sequence
from typing import Any

from stretto.base import jsontext
from stretto.cloud import blobs, dynamo
from stretto.cloud.telemetry import logger
from stretto.connectors import health, outbox
from stretto.connectors.kind import Kind
from stretto.project.compiled import connector_manifest
from stretto.runs import intake, labels, payloads, records
from stretto.runs.ending import control
from stretto.runs.journal.events import Concluded
from stretto.runs.records import Run
from stretto.runs.scheduling import dispatch

# In the `reply_to` of a run that a sample event started. Its results are sent to no person.
IS_SAMPLE = "is_sample"


def start_runs(
    connector: Kind,
    payload: Any,
    identity: Sequence[str],
    user: dict[str, Any] | None = None,
    reply_to: dict[str, Any] | None = None,
    **details: Any,
) -> list[Run]:
    """Start the runs. An event whose `identity` was seen before gets the same runs, and any that are missing.

    In place of a run that was erased, the result has one that is not stored: cancelled, and with `erasing` set.

    `user` has the claims of a verified user. `reply_to` becomes the `origin` of deliveries by connectors of the same
    type, and should stay under 2 KB. `details` are passed to `payloads.store`.
    """
    details |= {"has_user": True, "context": {"user": user}} if user else {}
    if reply_to:
        details["reply_to"] = jsontext.dumps({"type": connector.type, "connector": connector.key, **reply_to})
    runs = []
    for agent in connector.agents:
        if agent in connector.files_required and not connector.has_files(payload):
            continue
        run_id = run_id_of(connector, identity, agent) if identity else None
        new = payloads.store(agent, payload, run_id, connector_id=connector.key, **details)
        try:
            runs.append(intake.submit_once(new) if run_id else intake.submit(new))
            logger.info("Run accepted", extra={"run_id": runs[-1].run_id, "agent_name": agent})
        except intake.Erased as refusal:
            # A sender that got an error would try again.
            logger.info("An erased run's event came again", extra={"run_id": run_id, "agent_name": agent})
            runs.append(Run(new.run.run_id, agent, "null", "cancelled", error=str(refusal), erasing=True))
    # An agent's default webhook has no file, and is listed nowhere.
    if any(each.key == connector.key for each in connector_manifest.deployed()):
        health.note_event(connector.key)
    return runs


def fail_runs(connector: Kind, payload: Any, identity: Sequence[str], error: str) -> None:
    """Set aside an event that no agent can work on, as a failed run of each. Safe to repeat."""
    for agent in connector.agents:
        run = payloads.store(agent, payload, run_id_of(connector, identity, agent), connector_id=connector.key).run
        now, owed = time.time(), outbox.DELIVER.plan(run, Concluded(status="failed"))
        ended = {"status": "failed", "error": error[: records.MAX_ERROR_CHARS], "arrived_at": now, "ended_at": now}
        ended |= {"loose_ends": jsontext.dumps(owed) if any(owed.values()) else None, **records.due_soon()}
        if dynamo.apply_if_possible(run.insert(ended), *labels.entries(run)):
            logger.warning("Run failed on arrival", extra={"run_id": run.run_id, "agent_name": agent})
            with dispatch.retried_by_sweep():
                control.release(records.load(run.run_id))
            continue
        with contextlib.suppress(intake.Erased):
            if (stored := intake.earlier(run)) and run.held_input and run.held_input != stored.held_input:
                blobs.delete(run.held_input)
    first = run_id_of(connector, identity, connector.agents[0])
    # An earlier delivery of the event may have been readable.
    if (stored := records.find(first)) and stored.status == "failed" and not (stored.started_at or stored.erasing):
        health.set_aside(connector.key, first, error, run_id=first)


def run_id_of(connector: Kind, identity: Sequence[str], agent: str) -> str:
    # The released ids of an agent's own webhook do not include the agent's name.
    return records.derived_id(connector.type, connector.key, *identity, *([agent] if agent != connector.key else []))
