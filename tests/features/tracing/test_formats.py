"""The variables, the `traceparent` header, and OTLP's two encodings."""

import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from tests.features.tracing.collector import JSON, PROTOBUF, parse

from stretto.base.trace_context import Place, parent_of
from stretto.features.tracing import content, otlp, settings, spans
from stretto.runs.journal import events
from stretto.runs.journal.state import RunState
from stretto.runs.records import Run

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PARENT = f"00-{TRACE}-{SPAN}-01"


def read(**variables):
    given = {"EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1/base/"} | variables
    return settings.read({f"OTEL_{name}": value for name, value in given.items()})


def test_only_a_valid_traceparent_is_taken():
    assert parent_of({"TraceParent": f" {PARENT}"}) == parent_of({"traceparent": f"01{PARENT[2:]}-more"}) == PARENT
    zeros = (PARENT.replace(TRACE, "0" * 32), PARENT.replace(SPAN, "0" * 16))
    for value in ("", PARENT.upper(), f"ff{PARENT[2:]}", f"{PARENT}-more", f"{PARENT},{PARENT}", PARENT[:-1], *zeros):
        assert parent_of({"traceparent": value}) is None


def test_the_variables_for_traces_win():
    assert read().url == "http://127.0.0.1:1/base/v1/traces"
    found = read(
        EXPORTER_OTLP_TRACES_ENDPOINT="http://127.0.0.1:2/as/is",
        EXPORTER_OTLP_PROTOCOL="grpc",
        EXPORTER_OTLP_TRACES_PROTOCOL="http/json",
        EXPORTER_OTLP_HEADERS="Authorization=Basic%20YQ==, x-team = a,",
        EXPORTER_OTLP_TRACES_HEADERS="",
        EXPORTER_OTLP_TIMEOUT="2500",
        RESOURCE_ATTRIBUTES="service.name=loses,team=a%2Cb",
        SERVICE_NAME="desk",
    )
    assert (found.url, found.protocol, found.seconds) == ("http://127.0.0.1:2/as/is", "http/json", 2.5)
    assert found.headers == {"authorization": "Basic YQ==", "x-team": "a"}
    assert found.resource == {"service.name": "desk", "team": "a,b"}


def test_the_switches():
    assert read(SDK_DISABLED="TRUE") is read(TRACES_EXPORTER="none") is read(EXPORTER_OTLP_ENDPOINT=" ") is None
    assert read(SDK_DISABLED="false", TRACES_EXPORTER="console, otlp")
    values = ("true", "SPAN_ONLY", "span_and_event", "EVENT_ONLY", "NO_CONTENT", "false", "")
    asks = [read(INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=value).has_content for value in values]
    assert asks == [True] * 3 + [False] * 4


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("EXPORTER_OTLP_ENDPOINT", "s3cret:4318"),
        ("EXPORTER_OTLP_ENDPOINT", "http://me:s3cret@127.0.0.1"),
        ("EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:s3cret"),
        ("EXPORTER_OTLP_HEADERS", "s3cret"),
        ("EXPORTER_OTLP_HEADERS", "key=s3cret%0Amore"),
        ("EXPORTER_OTLP_TIMEOUT", "s3cret"),
        ("EXPORTER_OTLP_PROTOCOL", "s3cret"),
        ("EXPORTER_OTLP_CLIENT_KEY", "s3cret"),
        ("TRACES_SAMPLER", "s3cret"),
    ],
)
def test_an_unusable_variable_is_named_and_not_quoted(name, value):
    with pytest.raises(settings.Unusable, match=f"OTEL_{name} ") as refused:
        read(**{name: value})
    assert "s3cret" not in str(refused.value)


def test_sampling_follows_the_parent_unless_told_otherwise():
    unsampled, roots = Place.of("a", PARENT[:-1] + "0"), [Place.of(str(seed), None) for seed in range(1000)]
    assert not read().samples(unsampled) and read(TRACES_SAMPLER="always_on").samples(unsampled)
    tenth = read(TRACES_SAMPLER="parentbased_traceidratio", TRACES_SAMPLER_ARG="0.1")
    assert 70 < sum(map(tenth.samples, roots)) < 130 and all(map(read().samples, roots))
    for root in roots:
        child = Place.of("child", root.for_child(None, is_sampled=tenth.samples(root)))
        assert (child.trace_id, tenth.samples(child)) == (root.trace_id, tenth.samples(root))


@pytest.mark.parametrize("content_type", [PROTOBUF, JSON])
def test_every_kind_of_value_arrives(content_type):
    values = {"no": False, "zero": 0, "big": 2**40, "low": -1, "cost": 0.25, "list": ["a", ""], "text": "é😀" * 200}
    attributes = values | {"absent": None, "error.type": "half \ud83d"}
    span = otlp.Span(TRACE, SPAN, None, "step", 1.7e9 + 0.25, 1.7e9 + 1, otlp.CLIENT, attributes, "Why")

    (got,) = parse(otlp.encode({"service.name": "desk"}, [span], as_json=content_type == JSON), content_type)

    assert repr(got.attributes) == repr(values | {"error.type": "half ?"})
    assert (got.trace_id, got.id, got.parent, got.kind, got.is_error, got.message) == (TRACE, SPAN, "", 3, True, "Why")
    assert (got.ended - got.began, got.resource) == (750_000_000, {"service.name": "desk"})


def test_a_partial_success_is_read():
    for count in (0, 300):
        answer = ExportTraceServiceResponse(partial_success={"rejected_spans": count, "error_message": "x" * 500})
        assert otlp.rejected_spans(answer.SerializeToString(), PROTOBUF) == count
        assert otlp.rejected_spans(json_format.MessageToJson(answer).encode(), JSON) == count
    assert not any(otlp.rejected_spans(body, kind) for body in (b"", b"OK", b"[]") for kind in (JSON, PROTOBUF))


def test_a_huge_run_stays_within_the_limits():
    state = RunState(Run("id", "agent", '"Hi"', status="completed", created_at=1.7e9, ended_at=1.8e9))
    for number in range(spans.MAX_SPANS + 4):
        result = "😀" * (20_000 if number < 60 else 1)
        state.apply(events.ToolFinished(call=f"0.{number}", tool="t.big", result=result))

    built = spans.of(state, has_content=True)

    results = [span.attributes["gen_ai.tool.call.result"] for span in built[1:]]
    assert (len(built), built[0].attributes["stretto.dropped_spans"]) == (spans.MAX_SPANS, 5)
    assert (len(results[0]), results[-1]) == (content.MAX_TEXT_CHARS, content.LEFT_OUT)
    assert len(otlp.encode({}, built[:500], as_json=True)) < 4 * 2**20


def test_paid_calls_go_under_the_tool_that_made_them():
    state = RunState(Run("id", "agent", '"Hi"', status="completed", created_at=1.7e9, ended_at=1.9e9))
    state.apply(events.ToolStarted(call="0.0", tool="retrieval_query", params={}))
    state.apply(events.ServiceUsed(purpose="embedding", model="bedrock/amazon.titan", began=1.7e9, input_tokens=7))
    state.apply(events.ToolFinished(call="0.0", tool="retrieval_query"))
    state.apply(events.ServiceUsed(purpose="search", model="tavily", began=1.7e9, cost_usd=1))

    root, tool, embedding, search = parse(otlp.encode({}, spans.of(state, has_content=False), as_json=False), PROTOBUF)

    assert (embedding.name, embedding.parent) == ("embeddings amazon.titan", tool.id)
    assert (embedding["gen_ai.provider.name"], embedding["gen_ai.usage.input_tokens"]) == ("aws.bedrock", 7)
    assert (search.name, search.parent, search["gen_ai.operation.name"]) == ("search tavily", root.id, None)
