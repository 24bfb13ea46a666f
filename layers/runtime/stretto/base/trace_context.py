"""W3C Trace Context: reads a caller's, and gives a run its place in a trace."""

import hashlib
import re
from collections.abc import Mapping
from typing import NamedTuple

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


class Place(NamedTuple):
    """Where a run is in its trace. Every id is derived, so a repeated export has the same spans."""

    trace_id: str
    parent_span_id: str | None
    # None without a parent.
    is_parent_sampled: bool | None
    seed: str

    @classmethod
    def of(cls, seed: str, traceparent: str | None) -> "Place":
        if not traceparent:
            return cls(_digest(seed)[32:], None, None, seed)
        _, trace_id, span_id, flags = traceparent.split("-")
        return cls(trace_id, span_id, bool(int(flags, 16) & 1), seed)

    def span_id(self, step: str = "") -> str:
        """Return the id of a step's span, or of the run's own."""
        return _digest(f"{self.seed}/{step}")[:16]

    def for_child(self, step: str | None, *, is_sampled: bool) -> str:
        """Return the `traceparent` of a child. It goes under the tool call that started it, or else under the run."""
        span_id = self.span_id(step if step and step.startswith("tool:") else "")
        return f"00-{self.trace_id}-{span_id}-{is_sampled:02x}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
