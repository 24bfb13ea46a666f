"""Sends one run's spans to the collector, by the rules of OTLP/HTTP."""

import gzip
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

from stretto.base.version import __version__
from stretto.features.remote.http_exchange import NoAnswer, NotSent, exchange
from stretto.features.tracing import otlp, settings, spans
from stretto.features.tracing.settings import Settings
from stretto.runs import records
from stretto.runs.journal.journal import Journal

SPANS_PER_REQUEST = 500
_RETRIED = (429, 502, 503, 504)


class _Failed(Exception):
    def __init__(self, problem: str, retry_after: float | None = None) -> None:
        super().__init__(problem)
        self.retry_after = retry_after


def export(run_id: str, variables: Mapping[str, str]) -> dict[str, Any]:
    """Return nothing once it is done. Otherwise return the `problem`, and `retry_after` unless it is final."""
    deadline = time.monotonic() + settings.MAX_SECONDS
    try:
        if not (found := settings.read(variables)):
            return {}
        built = _spans_of(run_id, found)
        batches = (built[start : start + SPANS_PER_REQUEST] for start in range(0, len(built), SPANS_PER_REQUEST))
        if rejected := sum(_send(batch, found, deadline) for batch in batches):
            raise _Failed(f"The collector rejected {rejected} of its {len(built)} spans")
    except settings.Unusable as problem:
        return {"problem": str(problem), "retry_after": None}
    except _Failed as failure:
        return {"problem": str(failure), "retry_after": failure.retry_after}
    return {}


def _spans_of(run_id: str, found: Settings) -> list[otlp.Span]:
    run = records.find(run_id)
    if not (run and run.finished and run.traced) or run.erasing:
        return []
    built = spans.of(Journal(run).state, has_content=found.has_content)
    # An erasure may have begun meanwhile, and have taken the entries that say what to mask.
    return built if (latest := records.find(run_id)) and not latest.erasing else []


def _send(batch: list[otlp.Span], found: Settings, deadline: float) -> int:
    """Send one request, and return how many spans were rejected. No error quotes the address or the answer."""
    is_json = found.protocol == "http/json"
    body = otlp.encode(found.resource, batch, as_json=is_json)
    headers = {"user-agent": f"stretto/{__version__}", **found.headers}
    headers["content-type"] = settings.CONTENT_TYPES[found.protocol]
    if found.compresses:
        body, headers["content-encoding"] = gzip.compress(body), "gzip"
    try:
        answer = exchange("POST", found.url, headers, body, min(time.monotonic() + found.seconds, deadline))
    except NotSent as error:
        raise _Failed(f"The collector could not be reached ({error})", 0) from None
    except NoAnswer as error:
        hint = ". Port 4317 is usually gRPC, and 4318 HTTP" if urlsplit(found.url).port == 4317 else ""
        raise _Failed(f"The collector {error}{hint}", 0) from None
    if 200 <= answer.status < 300:
        return otlp.rejected_spans(answer.body or b"", answer.headers.get("Content-Type", ""))
    retry_after = _seconds(answer.headers.get("Retry-After", "")) if answer.status in _RETRIED else None
    raise _Failed(f"The collector answered {answer.status}", retry_after)


def _seconds(retry_after: str) -> float:
    with suppress(ValueError):
        return seconds if math.isfinite(seconds := float(retry_after)) else 0
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0
