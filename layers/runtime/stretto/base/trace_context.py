"""Read a caller's W3C Trace Context, so that a run can join the trace that started it."""

import re
from collections.abc import Mapping

_TRACEPARENT = re.compile(r"([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})(-[^,]*)?")


def parent_of(headers: Mapping[str, str]) -> str | None:
    """Return a request's `traceparent` in the form of version 00, or None if it has no valid one.

    An invalid header is no error: the standard has the receiver start a trace of its own.
    """
    value = next((v for name, v in headers.items() if name.lower() == "traceparent"), "")
    match = _TRACEPARENT.fullmatch(value.strip(" \t"))
    if match is None:
        return None
    version, trace_id, span_id, flags, more = match.groups()
    # Only a later version may have more fields, and they are skipped.
    if version == "ff" or (version == "00" and more):
        return None
    if not int(trace_id, 16) or not int(span_id, 16):
        return None
    return f"00-{trace_id}-{span_id}-{flags}"
