"""Marks a run as traced. Any function may end a run, and only the worker can read the variables that ask for it."""

import time
from collections.abc import Mapping
from functools import lru_cache

from stretto.cloud import dynamo
from stretto.cloud.dynamo import RUNS
from stretto.cloud.telemetry import logger
from stretto.features.tracing import settings
from stretto.runs.journal import events
from stretto.runs.journal.journal import Journal
from stretto.runs.journal.log_buffer import LogBuffer

# As far ahead as a run can be scheduled.
_REMEMBERED_SECONDS = 30 * 86_400


def mark(journal: Journal, variables: Mapping[str, str]) -> None:
    if journal.run.traced:
        return
    try:
        found = settings.read(variables)
    except settings.Unusable as problem:
        _warn(journal, f"No trace is exported. {problem}.")
        return
    if found:
        _remember(int(time.monotonic() // 3600))
    if found and found.samples(journal.run.trace):
        # Not with the journal's next entry, which a worker that dies as it imports the project never writes.
        journal.run.save({"traced": True})


@lru_cache(maxsize=1)
def _remember(hour: int) -> None:
    """Store that tracing is on, for the runs that end before any worker has seen them. `wiring` reads it."""
    dynamo.apply(RUNS.put({"pk": "tracing", "sk": "on", "purge_at": int(time.time()) + _REMEMBERED_SECONDS}))


def _warn(journal: Journal, message: str) -> None:
    if not any(line["message"] == message for line in journal.state.logs):
        logger.warning(message)
        logs = LogBuffer(len(journal.state.logs))
        logs.add("stretto", "warning", message)
        journal.note(events.Logged(lines=logs.drain(is_writing=False)))
