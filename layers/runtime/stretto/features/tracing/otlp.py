"""OTLP's request and answer, as protobuf or JSON.

It uses no library. A variable turns tracing on without a deploy, so protobuf would have to be in every worker's layers.
"""

import json
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from stretto.base.version import __version__

SCHEMA_URL = "https://opentelemetry.io/schemas/1.41.0"
INTERNAL, CLIENT = 1, 3
_ERROR = 2
# A message is a list of its fields: the name in JSON, the number in protobuf, the type, and the value.
Message = list[tuple[str, int, str, Any]]


@dataclass
class Span:
    trace_id: str
    span_id: str
    parent_span_id: str | None
    name: str
    began: float
    ended: float
    kind: int = INTERNAL
    # None is left out. With `error.type`, the span's status is an error.
    attributes: dict[str, Any] = field(default_factory=dict)
    error_message: str | None = None


def encode(resource: Mapping[str, str], spans: list[Span], *, as_json: bool) -> bytes:
    """Return an ExportTraceServiceRequest."""
    scope: Message = [("name", 1, "text", "stretto"), ("version", 2, "text", __version__)]
    scoped: Message = [
        ("scope", 1, "message", scope),
        ("spans", 2, "messages", list(map(_span, spans))),
        ("schemaUrl", 3, "text", SCHEMA_URL),
    ]
    of_resource: Message = [
        ("resource", 1, "message", [("attributes", 1, "messages", _attributes(resource))]),
        ("scopeSpans", 2, "messages", [scoped]),
    ]
    request: Message = [("resourceSpans", 1, "messages", [of_resource])]
    return _utf8(json.dumps(_json(request), ensure_ascii=False)) if as_json else _protobuf(request)


def rejected_spans(answer: bytes, content_type: str) -> int:
    """Read an ExportTraceServiceResponse. Some backends answer with something else, which counts as success."""
    with suppress(ValueError, LookupError, TypeError, StopIteration, OverflowError, RecursionError):
        if "json" in content_type:
            return int(json.loads(answer)["partialSuccess"]["rejectedSpans"])
        # Field 1 is `partial_success`, and after its length, its own field 1 is the count.
        numbers = _varints(answer[:32])
        if "protobuf" in content_type and next(numbers) == 0x0A and next(numbers) and next(numbers) == 0x08:
            return next(numbers)
    return 0


def _span(span: Span) -> Message:
    status = [("message", 2, "text", span.error_message), ("code", 3, "enum", _ERROR)]
    return [
        ("traceId", 1, "id", span.trace_id),
        ("spanId", 2, "id", span.span_id),
        ("parentSpanId", 4, "id", span.parent_span_id),
        ("name", 5, "text", span.name),
        ("kind", 6, "enum", span.kind),
        ("startTimeUnixNano", 7, "time", round(span.began * 1e6) * 1000),
        ("endTimeUnixNano", 8, "time", round(span.ended * 1e6) * 1000),
        ("attributes", 9, "messages", _attributes(span.attributes)),
        ("status", 15, "message", status if span.attributes.get("error.type") else None),
    ]


def _attributes(attributes: Mapping[str, Any]) -> list[Message]:
    given = ((key, value) for key, value in attributes.items() if value is not None)
    return [[("key", 1, "text", key), ("value", 2, "message", _value(value))] for key, value in given]


def _value(value: Any) -> Message:
    match value:
        case bool():
            return [("boolValue", 2, "bool", value)]
        case int():
            return [("intValue", 3, "int", value)]
        case float():
            return [("doubleValue", 4, "double", value)]
        case list():
            return [("arrayValue", 5, "message", [("values", 1, "messages", list(map(_value, value)))])]
    return [("stringValue", 1, "text", value)]


def _json(message: Message) -> dict[str, Any]:
    """Ids stay hex and enums stay numbers, in which OTLP differs from protobuf's usual JSON."""
    forms: dict[str, Any] = {"message": _json, "messages": lambda all: list(map(_json, all)), "int": str, "time": str}
    return {
        name: forms[kind](value) if kind in forms else value for name, _, kind, value in message if value is not None
    }


def _protobuf(message: Message) -> bytes:
    return b"".join(_field(number, kind, value) for _, number, kind, value in message if value is not None)


def _field(number: int, kind: str, value: Any) -> bytes:
    if kind == "messages":
        return b"".join(_field(number, "message", each) for each in value)
    if kind in ("bool", "int", "enum"):
        return _varint(number << 3) + _varint(value % 2**64)
    if kind in ("time", "double"):
        return _varint(number << 3 | 1) + struct.pack("<Q" if kind == "time" else "<d", value)
    data = _protobuf(value) if kind == "message" else bytes.fromhex(value) if kind == "id" else _utf8(value)
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _utf8(text: str) -> bytes:
    # One lone surrogate would have the whole request refused.
    return text.encode(errors="replace")


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _varints(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield number
            number = shift = 0
