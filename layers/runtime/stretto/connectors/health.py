"""Records each connector's last event and last error, and what it has set aside for an operator."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from stretto.base.errors import describe
from stretto.cloud import aws_errors, dynamo
from stretto.cloud.dynamo import RUNS, Item
from stretto.cloud.telemetry import count, logger
from stretto.project.compiled import connector_manifest
from stretto.runs.records import Run

PREFIX = "connector#"
# An instance records an event, or the same error, only this often, so a busy connector costs few writes.
RESOLUTION_SECONDS = 10
KEPT_SECONDS = 30 * 86_400
_MAX_ERROR_CHARS = 500
# For so long, an error is shown in place of any request that was refused after it.
_ERROR_PRECEDES_SECONDS = 86_400
_LAST = "\U0010ffff"
_recorded: dict[tuple[str, str], tuple[str, float]] = {}


def note_event(key: str) -> None:
    _note(key, "last_event_at")


def note_error(key: str, error: BaseException | str, run_id: str | None = None) -> None:
    """Record an error. With `run_id`, its text is erased with that run."""
    text = (error if isinstance(error, str) else describe(error))[:_MAX_ERROR_CHARS]
    _note(key, "last_error_at", last_error=text, run_id=run_id)


def note_refusal(key: str, error: BaseException) -> None:
    """Record a refused request. Anyone can send one, so it is kept apart, and cannot hide a recent error."""
    _note(key, "last_refusal_at", last_refusal=describe(error)[:_MAX_ERROR_CHARS])


@contextmanager
def noting_errors(key: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        note_error(key, error)
        raise


def _note(key: str, moment: str, **texts: str | None) -> None:
    """Best effort: a failure to record must not fail the event."""
    now, what = time.monotonic(), str(texts | {"run_id": None})
    last, recorded_at = _recorded.get((key, moment), ("", 0))
    # A changed text waits a second too, since a stranger's requests can vary it.
    if last and now - recorded_at < (RESOLUTION_SECONDS if what == last else 1):
        return
    _recorded[key, moment] = what, now
    with suppress(*aws_errors.ANY):
        dynamo.apply(RUNS.update(_status_key(key), {"format": dynamo.FORMAT, moment: time.time(), **texts}))


def set_aside(key: str, identifier: str, reason: str, **details: Any) -> None:
    """List something that needs an operator, and raise the alarm. Safe to repeat."""
    now = time.time()
    item = {**aside_key(key, identifier), "reason": reason[:_MAX_ERROR_CHARS], "at": now, **details}
    dynamo.apply(RUNS.put(item | {"purge_at": int(now) + KEPT_SECONDS}))
    logger.warning("Set aside", extra={"connector_id": key, "set_aside_id": identifier})
    count("SetAside")
    note_error(key, reason, details.get("run_id"))


def erase_mentions(run: Run) -> None:
    """Delete what was set aside for a run, and a last error that is about it. Either can quote an address."""
    for key in filter(None, {run.connector_id, *(each.key for each in connector_manifest.deployed())}):
        for item in RUNS.query("pk = :pk", where="#run_id = :run", pk=PREFIX + key, run=run.run_id):
            if item["sk"] == "status":
                erased = {"last_error": "An error about a run that has been erased", "run_id": None}
                dynamo.apply_if_possible(RUNS.update(_status_key(key), erased, "#run_id = :run", run=run.run_id))
            else:
                RUNS.delete_now([item])


def aside_key(key: str, identifier: str) -> Item:
    return {"pk": PREFIX + key, "sk": f"aside#{identifier}"}


def set_aside_by(key: str, after: str = "") -> Iterator[Item]:
    """Yield what a connector has set aside, in the order of the ids."""
    bounds: Item = {"first": f"aside#{after.replace(_LAST, '')}\0", "last": f"aside#{_LAST}"}
    return RUNS.query("pk = :pk AND sk BETWEEN :first AND :last", page_size=100, pk=PREFIX + key, **bounds)


def status(key: str) -> Item:
    item = RUNS.get(_status_key(key)) or {}
    if item.get("last_refusal_at", 0) > item.get("last_error_at", 0) + _ERROR_PRECEDES_SECONDS:
        return item | {"last_error": item["last_refusal"], "last_error_at": item["last_refusal_at"]}
    return item


def _status_key(key: str) -> Item:
    return {"pk": PREFIX + key, "sk": "status"}
