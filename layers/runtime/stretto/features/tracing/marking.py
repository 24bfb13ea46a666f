"""Marks a run as traced. Any function may end a run, and only the worker can read the variables that ask for it."""

from collections.abc import Mapping

from stretto.cloud.telemetry import logger
from stretto.features.tracing import settings
from stretto.runs.journal import events
from stretto.runs.journal.journal import Journal
from stretto.runs.journal.log_buffer import LogBuffer


def mark(journal: Journal, variables: Mapping[str, str]) -> None:
    if journal.run.traced:
        return
    try:
        found = settings.read(variables)
    except settings.Unusable as problem:
        _warn(journal, f"No trace is exported. {problem}.")
        return
    if found and found.samples(journal.run.trace):
        # Not with the journal's next entry, which a worker that dies as it imports the project never writes.
        journal.run.save({"traced": True})


def _warn(journal: Journal, message: str) -> None:
    if not any(line["message"] == message for line in journal.state.logs):
        logger.warning(message)
        logs = LogBuffer(len(journal.state.logs))
        logs.add("stretto", "warning", message)
        journal.note(events.Logged(lines=logs.drain(is_writing=False)))
