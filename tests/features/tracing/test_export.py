"""Traces, from a webhook to the collector."""

import json
import re
import socket

import pytest
from tests.connectors.helpers import Receiver, connector
from tests.features.tracing.collector import JSON, PROTOBUF
from tests.support.app import eventually
from tests.support.faults import aborted, failing
from tests.support.projects import llm_agent, pipeline, tool_agent
from tests.support.provider import calls, fails, says
from tests.support.sdk import Sdk, last, message
from werkzeug import Response

from stretto.cloud.sealing import MASK
from stretto.features.tracing import queueing

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TOOLS = """
    import os
    import probe
    from stretto.tools import trigger_agent

    def echo(payload): return payload
    def refund(order: str): raise ValueError(f"No order {order}")
    def sign_in(password: str): return f"Signed in with {password}"
    def crash(payload): probe.die()

    def own_sdk(payload):
        os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = payload["url"]

    def variables(payload):
        return os.environ["OTEL_EXPORTER_OTLP_PROTOCOL"]
"""


def project(url, **variables):
    variables = {"EXPORTER_OTLP_ENDPOINT": url, "EXPORTER_OTLP_TIMEOUT": 0, **variables}
    env = "".join(f"OTEL_{name}={value}\n" for name, value in variables.items())
    files = {".env": env, "tools/t.py": TOOLS, "stretto.yaml": "labels: {customer: input.customer}"}
    return files | tool_agent("echo", "t.echo")


def named(spans, name):
    return [span for span in spans if span.name == name]


def logged(app, text):
    return app.stack.log.read_text().count(text)


def test_a_tree_of_runs_joins_its_callers_trace_without_content(app, provider, collector):
    desk = llm_agent(
        tools=["t.refund", "trigger_agent"],
        approval={"tools": ["t.refund"]},
        concurrency={"key": "customer"},
        session=True,
        retry_options={"initial_delay": 0},
    )
    variables = {"EXPORTER_OTLP_HEADERS": "x-key=s3cret", "SERVICE_NAME": "desk"}
    app.deploy(project(collector.url, **variables), desk, pipeline("steps", ["echo"]))
    delegate = ("trigger_agent", {"agent_name": "steps", "payload": "Dora's step"})
    provider.script(
        fails(503, "Dora's outage"), calls(("refund", {"order": "Dora-1"}), delegate, ("Dora", {})), says("Sorry, Dora")
    )
    run_id = app.start(payload={"customer": "Dora"}, headers={"traceparent": f"00-{TRACE}-{SPAN}-01"})
    (approval,) = app.pending(1)
    app.decide(approval, "approve", reason="For Dora")
    run, (root, *steps) = app.finished(run_id), collector.of(run_id)

    assert (root.name, root.trace_id, root.parent, run["trace_id"]) == ("invoke_agent helper", TRACE, SPAN, TRACE)
    assert (root["gen_ai.conversation.id"], root["stretto.release"]) == (run["session_id"], run["release"])
    assert (root["stretto.cost_usd"], root.resource["service.name"]) == (run["cost_usd"], "desk")
    assert root["stretto.label.customer.hash"] and not root.is_error
    assert all(step.parent == root.id and root.began <= step.began <= step.ended <= root.ended for step in steps)
    failed, *replies = named(steps, "chat gpt-4o-mini")
    assert (failed["error.type"], failed["gen_ai.provider.name"], failed.kind) == ("provider_error", "openai", 3)
    assert [reply["gen_ai.response.finish_reasons"] for reply in replies] == [["tool_calls"], ["stop"]]
    assert sum(reply["gen_ai.usage.input_tokens"] for reply in replies) == run["token_usage"]["input_tokens"]
    tools = {step["gen_ai.tool.name"]: step for step in steps if step["gen_ai.operation.name"] == "execute_tool"}
    errors = {name: tool["error.type"] for name, tool in tools.items()}
    assert errors == {"refund": "raised", "trigger_agent": None, "unknown": "refused"}
    assert len({tool["gen_ai.tool.call.id"] for tool in tools.values()}) == 3
    assert named(steps, "approval refund")[0]["stretto.approval.status"] == "approved"
    assert named(steps, "wait")
    child, grandchild = (collector.of(app.runs(agent=agent)[0]["run_id"])[0] for agent in ("steps", "echo"))
    assert (child.parent, grandchild.parent, grandchild.trace_id) == (tools["trigger_agent"].id, child.id, TRACE)
    assert "Dora" not in repr(collector.spans) and "Be brief" not in repr(collector.spans)
    assert {(headers["x-key"], headers["content-type"]) for headers, _ in collector.requests} == {("s3cret", PROTOBUF)}
    assert all(span["stretto.run.id"] for span in collector.spans) and not logged(app, "s3cret")


def test_content_is_redacted_and_masked_as_the_api_shows_it(app, provider, collector):
    variables = {
        "INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
        "EXPORTER_OTLP_PROTOCOL": "http/json",
        "EXPORTER_OTLP_COMPRESSION": "gzip",
    }
    asks = {"inputs": [{"ask": {"prompt": "Ask.", "label": "Answer", "sensitive": True}}]}
    rule = {"mode": "redact", "config": {"entities": ["email"]}}
    redacts = {"input": [{"type": "pii", **rule}], "output": [{"type": "pii_leakage", **rule}]}
    app.deploy(project(collector.url, **variables), llm_agent(tools=["t.sign_in"], approval=asks, guardrails=redacts))
    provider.script(calls(("ask", {})), calls(("sign_in", {"password": "Tr0ub4dor"})), says("Ask eve@example.com"))
    run_id = app.start(payload={"customer": "Dora", "text": "I am dora@example.com"})
    app.decide(app.pending(1)[0], "approve", response="Tr0ub4dor")
    run, spans = app.finished(run_id), collector.of(run_id)

    assert not re.findall(".{0,200}(?:Tr0ub|@example.com).{0,40}", repr(spans))
    (asked,), (answered,) = (json.loads(spans[0][f"gen_ai.{side}.messages"]) for side in ("input", "output"))
    assert json.loads(asked["parts"][0]["content"]) == run["input"]
    assert answered["parts"] == [{"type": "text", "content": run["output"]}]
    assert "Be brief." in spans[0]["gen_ai.system_instructions"] and spans[0]["stretto.label.customer.value"] == "Dora"
    (tool,), (_, second, third) = named(spans, "execute_tool sign_in"), named(spans, "chat gpt-4o-mini")
    assert json.loads(second["gen_ai.output.messages"])[0]["parts"][0]["arguments"] == {"password": MASK}
    assert json.loads(third["gen_ai.input.messages"])[0]["parts"] == [
        {"type": "tool_call_response", "id": tool["gen_ai.tool.call.id"], "response": f"Signed in with {MASK}"}
    ]
    assert tool["gen_ai.tool.call.result"] == f"Signed in with {MASK}" and named(spans, "guardrail pii")
    assert collector.requests[0][0]["content-type"] == JSON


def test_a_project_that_has_not_asked_queues_nothing(app, collector):
    own = {"tools/t.py": TOOLS} | tool_agent("own", "t.own_sdk") | tool_agent("variables", "t.variables")
    app.deploy(own)
    with failing(app.stack, "SendMessage", answer=aborted) as sent:
        runs = [app.run("own", {"url": collector.url}) for _ in range(2)]
        app.deploy(project(collector.url, EXPORTER_OTLP_PROTOCOL="grpc"), own)
        runs.append(app.run("variables"))
        eventually(lambda: not app.due_runs() or sent)

    assert not sent and [(run["status"], run["trace_id"]) for run in runs] == [("completed", None)] * 3
    assert runs[-1]["output"] == "grpc" and "cannot send gRPC" in runs[-1]["logs"][0]["message"]


@pytest.mark.slow
def test_a_collector_that_hangs_holds_up_nothing(app, collector):
    receiver = Receiver()
    connectors = (
        connector("echo", "webhook", agents=["echo"]),
        connector("out", "webhook", "outbound", agents=["echo"], outbound_url=receiver.url),
    )
    keyed = tool_agent("echo", "t.echo", concurrency={"key": "customer"})
    app.deploy(project(collector.url), keyed, *connectors)
    collector.is_answering.clear()
    try:
        run_ids = [app.start("echo", {"customer": "Dora"}) for _ in range(queueing.LANES + 2)]
        eventually(lambda: len(receiver.requests) == len(run_ids) and collector.hanging and not app.due_runs())
        assert not collector.spans and len({spans[0].id for spans in collector.hanging}) <= queueing.LANES
        assert app.api("DELETE", f"/v1/runs/{(erased := collector.hanging[0][0]['stretto.run.id'])}").status_code == 200
    finally:
        receiver.stop()
    collector.is_answering.set()
    assert all(collector.of(run_id) for run_id in run_ids if run_id != erased)


@pytest.mark.slow
def test_only_what_otlp_allows_is_retried_and_a_loss_is_counted(app, collector):
    app.deploy(project(collector.url))
    collector.answers.append(Response(status=503, headers={"Retry-After": "1"}))
    spans = collector.of(app.start("echo"))
    assert [sent for _, sent in collector.requests] == [spans, spans]

    partial = Response('{"partialSuccess": {"rejectedSpans": "1"}}', content_type=JSON)
    before = logged(app, '"TracesLost":')
    collector.answers += [Response(status=500), Response(status=429, headers={"Retry-After": "3600"}), partial]
    for _ in range(3):
        app.start("echo")
    eventually(lambda: logged(app, '"TracesLost":') == before + 3)
    assert len(collector.requests) == 5 and logged(app, "A trace was lost. The collector rejected 1 of its")


@pytest.mark.slow
def test_runs_that_crash_or_are_cancelled_while_parked(app, collector):
    parks = tool_agent("parks", "t.echo", approval={"tools": ["t.echo"]})
    app.deploy(project(collector.url), parks, tool_agent("crashes", "t.crash"))
    unsampled = app.start("echo", headers={"traceparent": f"00-{TRACE}-{SPAN}-00"})
    crashed, parked = app.start("crashes"), app.start("parks")
    app.pending(1)
    app.api("POST", f"/v1/runs/{parked}/cancel")

    assert named(collector.of(crashed), "execute_tool crash")[0]["error.type"] == "unknown"
    assert [collector.of(run_id)[0]["error.type"] for run_id in (crashed, parked)] == ["failed", "cancelled"]
    assert named(collector.of(parked), "approval echo")[0]["stretto.approval.status"] == "withdrawn"
    assert app.finished(unsampled)["trace_id"] is None


@pytest.mark.slow
def test_mcp_and_chat_requests_join_their_callers_trace(app, provider, collector):
    entrances = (
        connector("mcp", "mcp", "sync", ["echo"]),
        connector("chat", "chat", agents=["helper"], require_auth=False),
    )
    app.deploy(project(collector.url), llm_agent(), *entrances)
    provider.script(says("Hi"))
    parent = {"traceparent": f"00-{TRACE}-{SPAN}-01"}
    params = {"name": "echo", "arguments": {"message": "Hi"}, "_meta": parent}
    app.webhook("mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    said = {"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "Hi"}]}
    assert app.http.post("/chat/chat", json=said, headers=parent).status_code == 200

    assert [collector.of(run["run_id"])[0].parent for run in app.runs(limit=2)[:2]] == [SPAN, SPAN]


@pytest.mark.slow
def test_a_sessions_turns_join_the_trace_of_the_message_that_led_to_them(app, provider, collector):
    app.deploy(project(collector.url))
    delegates = calls(("send_to_agent", {"agent": "clerk", "message": "Work"}))
    provider.script(lambda seen: delegates if last(seen)["content"] == "Send" else says("Done."))
    sdk, parent = Sdk(app.stack.url, app.stack.api_key), {"traceparent": f"00-{TRACE}-{SPAN}-01"}

    def turns(count):
        def ended():
            own = (span for span in list(collector.spans) if span["gen_ai.conversation.id"] == session.id)
            found = {span.id: span for span in own if span["gen_ai.operation.name"] == "invoke_agent"}
            return len(found) == count and sorted(found.values(), key=lambda span: span.began)

        return eventually(ended)

    with sdk.client:
        lead = sdk.coordinator(sdk.agent("clerk"))
        session = sdk.session(lead, initial_events=[message("Send")], extra_headers=parent)
        first, thread, after_report = turns(3)
        sdk.send(session, message("Thanks"), extra_headers=parent)
        thanked = turns(4)[-1]

    (sending,) = named(collector.of(first["stretto.run.id"]), "execute_tool send_to_agent")
    assert [turn.parent for turn in (first, thread, after_report, thanked)] == [SPAN, sending.id, sending.id, SPAN]
    assert {turn.trace_id for turn in (first, thread, after_report, thanked)} == {TRACE}


@pytest.mark.soak
def test_a_run_that_the_reaper_fails_before_any_worker_has_written(app, collector):
    dies = "import os\nif 'worker' in os.environ.get('AWS_LAMBDA_FUNCTION_NAME', ''): os._exit(1)\ndef after(text): ..."
    app.deploy(project(collector.url), {"middleware/echo.py": dies})
    root, *steps = collector.of(app.start("echo"))
    assert root["error.type"] == "failed" and named(steps, "worker crash")


@pytest.mark.soak
def test_a_collector_that_is_down_gets_a_bounded_number_of_tries(app, collector):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        app.deploy(project(f"http://127.0.0.1:{closed.getsockname()[1]}"))
        app.run("echo")
        eventually(lambda: logged(app, "A trace was lost. The collector could not be reached"), 900)
    assert logged(app, f'"attempt":{len(queueing.RETRY_SECONDS) + 1}') and not app.due_runs()
