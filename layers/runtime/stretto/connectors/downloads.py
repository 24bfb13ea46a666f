"""Starts the runs for a message whose files must first be fetched from its vendor."""

import base64
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from stretto.base.errors import StrettoError, Unfinished
from stretto.connectors import health
from stretto.connectors.delivery import NotDelivered, Refused
from stretto.connectors.kind import Kind
from stretto.connectors.starting import fail_runs, run_id_of, start_runs
from stretto.engine.calls.outcomes import MAX_RESPONSE_BYTES
from stretto.features.remote.http_exchange import Answer
from stretto.runs import records

MAX_FILE_BYTES = MAX_RESPONSE_BYTES
# As base64, this leaves room in a stored value.
MAX_TOTAL_BYTES = 10_000_000
# Of the trigger's time, this much is kept for storing the runs.
STORING_SECONDS = 5
_TOO_LARGE = f"it is over {MAX_FILE_BYTES:,} bytes"


class File(NamedTuple):
    name: str
    mime_type: str
    data: bytes


class Download(NamedTuple):
    name: str
    # Raises Refused if the file can never be had, and another StrettoError if a later try may work.
    fetch: Callable[[], File]


def check_size(announced: object) -> None:
    if isinstance(announced, int) and announced > MAX_FILE_BYTES:
        raise Refused(_TOO_LARGE)


def content_of(vendor: str, answer: Answer) -> bytes:
    """Return the file that a vendor answered with, or raise as `Download.fetch` does."""
    if answer.status != 200:
        may_pass = answer.status >= 500 or answer.status in (408, 429)
        raise (NotDelivered if may_pass else Refused)(f"{vendor} answered {answer.status}")
    if answer.body is None:
        raise Refused(_TOO_LARGE)
    return answer.body


def start_with_files(
    connector: Kind,
    payload: dict[str, Any],
    identity: Sequence[str],
    reply_to: dict[str, Any] | None,
    downloads: Sequence[Download],
    *,
    is_last_try: bool,
) -> None:
    """Start the runs, with `files` in the payload and `skipped_files` for those that cannot be had.

    If a download may work later, raise Unfinished so that the vendor sends the message again, unless `is_last_try`.
    """
    run_ids = {run_id_of(connector, identity, agent) for agent in connector.agents}
    if downloads and records.taken(run_ids) == run_ids:
        return
    files, skipped = _fetch(downloads, is_last_try)
    payload = payload | ({"files": files} if files else {}) | ({"skipped_files": skipped} if skipped else {})
    start_downloaded(connector, payload, identity, reply_to, skipped)


def start_downloaded(
    connector: Kind,
    payload: dict[str, Any],
    identity: Sequence[str],
    reply_to: dict[str, Any] | None,
    skipped: Sequence[dict[str, Any]],
) -> None:
    """Start the runs, and tell the operator why a file was skipped."""
    runs = start_runs(connector, payload, identity, reply_to=reply_to)
    if skipped:
        problem = f"A file was left out, since {skipped[0]['reason']}"
        if runs:
            health.note_error(connector.key, problem)
        else:
            # Every agent has `files_required`, so the message would vanish.
            fail_runs(connector, payload, identity, problem)


def _fetch(downloads: Sequence[Download], is_last_try: bool) -> tuple[list[dict[str, Any]], list[dict[str, str]]]:
    files, skipped, total = [], [], 0
    for download in downloads:
        try:
            name, mime_type, data = download.fetch()
            if total + len(data) > MAX_TOTAL_BYTES:
                raise Refused(f"the message's files are over {MAX_TOTAL_BYTES:,} bytes together")
        except StrettoError as error:
            if not (isinstance(error, Refused) or is_last_try):
                raise Unfinished(f"A file could not be downloaded: {error}") from None
            skipped.append({"name": download.name, "reason": str(error)})
        else:
            total += len(data)
            encoded = base64.b64encode(data).decode()
            files.append({"name": name, "mime_type": mime_type, "data": encoded, "size": len(data)})
    return files, skipped
