"""Stores a call as a run, and gives its caller the voice service's address and a token."""

import os
from dataclasses import dataclass
from typing import Any

from stretto.base.errors import Conflict, InvalidInput
from stretto.cloud import dynamo
from stretto.cloud.telemetry import logger
from stretto.features.voice import line
from stretto.project.schema import arrival
from stretto.runs import intake, payloads, records
from stretto.runs.ending import control
from stretto.runs.ending.hooks import EndHook
from stretto.runs.records import UNFINISHED

# Set only in a stack that has the service.
URL_VARIABLE = "STRETTO_VOICE_URL"
DISCARD_LINE = EndHook(lambda run: line.discard(run.run_id))


@dataclass(frozen=True)
class Invitation:
    run_id: str
    url: str
    token: str


def service_url() -> str | None:
    return os.environ.get(URL_VARIABLE)


def dial(
    agent: str, payload: Any, run_id: str | None = None, connector_id: str | None = None, **fields: Any
) -> Invitation:
    """Start a call. Raises Conflict if the agent is busy, since nobody would wait in a silent queue."""
    if not arrival.rules(agent).is_voice:
        raise InvalidInput(f"'{agent}' has no voice_config, so it takes no calls")
    if not (url := service_url()):
        raise InvalidInput("This stack has no voice service. Calls need `stretto dev` or a deployed stage.")
    run = intake.submit(payloads.store(agent, payload, run_id, connector_id=connector_id, is_call=True, **fields))
    logger.info("Call accepted", extra={"run_id": run.run_id, "agent_name": agent})
    # A slot that came through the slot queue is only on the stored record.
    if run.slot != "held" and records.load(run.run_id).slot != "held":
        busy = f"Busy: '{agent}' already has as many calls as its max_concurrent_runs"
        control.cancel(run.run_id, busy)
        raise Conflict(busy)
    token, opening = line.opening(run.run_id)
    # Only while the run is unfinished, since its end is what deletes the call's items.
    if not dynamo.apply_if_possible(opening, run.update({"is_call": True}, UNFINISHED)):
        raise Conflict(f"This call has already been answered or has ended. See run {run.run_id}.")
    return Invitation(run.run_id, url, token)
