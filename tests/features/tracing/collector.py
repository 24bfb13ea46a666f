"""An OTLP/HTTP collector on loopback. It parses with OpenTelemetry's own classes, and refuses what a real one does."""

import base64
import gzip
import json
import re
import threading
from dataclasses import dataclass

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from tests.support.app import PATIENCE_SECONDS, eventually
from werkzeug import Request, Response

from stretto_infra.local.servers import Server

PROTOBUF, JSON = "application/x-protobuf", "application/json"


@dataclass
class Received:
    trace_id: str
    id: str
    parent: str
    name: str
    kind: int
    began: int
    ended: int
    is_error: bool
    message: str
    attributes: dict
    resource: dict

    def __getitem__(self, name):
        return self.attributes.get(name)


def parse(body, content_type):
    if content_type == PROTOBUF:
        request = ExportTraceServiceRequest.FromString(body)
        size = request.ByteSize()
        request.DiscardUnknownFields()
        assert request.ByteSize() == size
    else:
        request = json_format.ParseDict(json.loads(body, object_hook=_from_otlp_json), ExportTraceServiceRequest())
    return [
        _received(span, _attributes(group.resource))
        for group in request.resource_spans
        for scoped in group.scope_spans
        for span in scoped.spans
    ]


def _from_otlp_json(fields):
    assert not any("_" in name for name in fields), "Names are in lowerCamelCase"
    assert not any(isinstance(fields.get(enum), str) for enum in ("kind", "code")), "Enums are numbers"
    ids = [name for name in fields if name.endswith("Id")]
    assert all(re.fullmatch("[0-9a-f]+", fields[name]) for name in ids), "Ids are hex"
    return fields | {name: base64.b64encode(bytes.fromhex(fields[name])).decode() for name in ids}


def _received(span, resource):
    assert (len(span.trace_id), len(span.span_id)) == (16, 8) and len(span.parent_span_id) in (0, 8)
    assert any(span.trace_id) and any(span.span_id) and span.name
    assert 10**18 < span.start_time_unix_nano <= span.end_time_unix_nano
    ids = (each.hex() for each in (span.trace_id, span.span_id, span.parent_span_id))
    times, status = (span.start_time_unix_nano, span.end_time_unix_nano), span.status
    return Received(*ids, span.name, span.kind, *times, status.code == 2, status.message, _attributes(span), resource)


def _attributes(holder):
    return {pair.key: _value(pair.value) for pair in holder.attributes}


def _value(value):
    held = getattr(value, value.WhichOneof("value"))
    return list(map(_value, held.values)) if value.HasField("array_value") else held


class Collector:
    def __init__(self):
        # Of every request, also one that was not accepted.
        self.requests = []
        self.spans = []
        # Answers to give, in order, before it accepts again.
        self.answers = []
        self.hanging = []
        self.is_answering = threading.Event()
        self.is_answering.set()
        self._server = Server(Request.application(self._serve))
        self.url = self._server.url

    def stop(self):
        self.is_answering.set()
        self._server.stop()

    def of(self, run_id):
        """The run's spans, its own first, once they have come."""
        return eventually(lambda: [span for span in self.spans if span["stretto.run.id"] == run_id])

    def _serve(self, request):
        if (request.method, request.path) != ("POST", "/v1/traces"):
            return Response(status=404)
        if request.content_type not in (PROTOBUF, JSON):
            return Response(status=415)
        body = gzip.decompress(request.data) if request.content_encoding == "gzip" else request.data
        assert len(body) <= 4 * 2**20
        spans = parse(body, request.content_type)
        self.requests.append((request.headers, spans))
        if not self.is_answering.is_set():
            self.hanging.append(spans)
            self.is_answering.wait(PATIENCE_SECONDS)
        if self.answers:
            return self.answers.pop(0)
        self.spans += spans
        answer = b"{}" if request.content_type == JSON else ExportTraceServiceResponse().SerializeToString()
        return Response(answer, content_type=request.content_type)
