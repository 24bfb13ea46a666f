"""Runs in an account whose Lambda concurrency is as low as a new account's."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from tests.support.app import eventually, spans
from tests.support.faults import call_of
from tests.support.projects import llm_agent
from tests.support.provider import calls, says
from tests.support.sdk import WORKSPACE, Sdk, by_role, message, of_type, reports

pytestmark = pytest.mark.slow

TOOLS = {"tools/t.py": "import probe\n\ndef note(text: str): probe.mark(text)"}


def despite_throttles(send):
    """API Gateway answers 500 when Lambda throttles, and nothing has run."""
    return eventually(lambda: (response := send()).status_code != 500 and response)


def start_at_once(app, count):
    def start(number):
        request = {"json": f"run {number}", "headers": {"Idempotency-Key": f"{app.folder.name} {number}"}}
        return app.accepted(despite_throttles(lambda: app.webhook("helper", **request)))

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(start, range(count)))


def noting(seen):
    text = seen.body["messages"][1]["content"]
    return says("done", delay=0.3) if seen.tool_results else calls(("note", {"text": text}), delay=0.3)


def wait_for_all(app, run_ids):
    for run_id in run_ids:
        eventually(lambda run_id=run_id: not app.is_under_way(run_id), 900)
    return Counter(app.record(run_id)["status"] for run_id in run_ids)


def repeated(provider):
    sent = Counter(json.dumps(request.body["messages"]) for request in provider.requests)
    return [messages for messages, times in sent.items() if times > 1]


def test_a_throttled_model_call_parks_the_run_and_is_not_working_time(app, provider):
    app.deploy(llm_agent(timeout=5, fallback_model="openai/gpt-4o"))
    provider.script(says("done"))
    app.stack.concurrency.limit = 1
    run_id = app.accepted(despite_throttles(lambda: app.webhook("helper", json="Hello")))

    eventually(lambda: app.states(run_id).count("Park") >= 4 or not app.is_under_way(run_id))
    app.stack.concurrency.limit = 10
    app.sweep()

    run = app.finished(run_id)
    assert (run["output"], [span["name"] for span in spans(run, "model")]) == ("done", ["openai/gpt-4o-mini"])


def test_a_connection_that_lambda_closed_starts_no_fallback(app, provider, monkeypatch):
    app.deploy(llm_agent(fallback_model="openai/gpt-4o"))
    provider.script(says("done"))
    emulator, closed = app.stack.aws_app, []

    def endpoint(environ, start_response):
        if (call := call_of(environ)) and call[2] == "lambda POST" and not closed:
            closed.append(environ["werkzeug.socket"].shutdown(2))
            start_response("500 Never sent", [])
            return []
        return emulator(environ, start_response)

    monkeypatch.setattr(app.stack, "aws_app", endpoint)

    assert ([span["name"] for span in spans(app.run(), "model")], len(closed)) == (["openai/gpt-4o-mini"], 1)


def test_a_command_that_lambda_throttles_is_parked_and_then_runs_once(app, provider):
    app.deploy(llm_agent())
    sdk, instances = Sdk(app.stack.url, app.stack.api_key), app.stack.concurrency.tenant_instances
    provider.script(calls(("bash", {"command": "echo x >> log; wc -l < log"})), says("done"))
    app.stack.concurrency.limit = 8
    # Idle instances of other sessions fill the cap.
    for number in range(20):
        with app.stack.concurrency.reserved("sandbox", f"other-{number}"):
            pass
    session = sdk.session(sdk.agent("worker", tools=[WORKSPACE]))

    sdk.send(session, message("Count"))
    (run,) = app.runs(agent=session.agent.id)
    eventually(lambda: app.states(run["run_id"]).count("Park") >= 2)
    instances.clear()

    (result,) = of_type(events := sdk.wait_for_idle(session), "agent.tool_result")
    assert (result.content[0].text.strip(), len(of_type(events, "agent.tool_use"))) == ("1", 1)


def test_twenty_runs_finish_on_six_instances(app, provider):
    app.deploy(TOOLS, llm_agent(tools=["t.note"], max_concurrent_runs=100))
    provider.script(noting)
    app.stack.concurrency.limit = 6

    assert wait_for_all(app, start_at_once(app, 20)) == {"completed": 20}
    assert (len(app.marks()), len(provider.requests), app.stack.concurrency.peak) == (20, 40, 6)


@pytest.mark.soak
def test_a_hundred_runs_and_a_session_of_25_threads_finish_on_ten_instances(app, provider):
    app.deploy(
        TOOLS,
        llm_agent(tools=["t.note"], max_concurrent_runs=100),
        llm_agent("gated", tools=["t.note"], approval={"tools": ["t.note"]}),
    )

    def lead(seen):
        if any(m["role"] == "tool" for m in seen.body["messages"]):
            return says(f"{len(reports(seen))} reports")
        return calls(*(("send_to_agent", {"agent": "member", "message": f"Task {n}"}) for n in range(25)))

    provider.script(by_role(Be=noting, lead=lead, member=lambda _: says("Done", delay=0.3)))
    sdk = Sdk(app.stack.url, app.stack.api_key)
    session, gated = sdk.session(sdk.coordinator(sdk.agent("member"))), app.start("gated", "gated")
    app.pending(1)
    app.stack.concurrency.limit = 10

    sdk.send(session, message("Go"))
    run_ids = start_at_once(app, 100)
    despite_throttles(lambda: app.api("POST", f"/v1/runs/{gated}/cancel"))
    assert wait_for_all(app, [gated]) == {"cancelled": 1}
    left_at_the_cancel = sum(map(app.is_under_way, run_ids))

    assert (wait_for_all(app, run_ids), left_at_the_cancel > 0) == ({"completed": 100}, True)
    eventually(lambda: not app.due_runs(), 900)
    assert of_type(sdk.events(session), "agent.message")[-1].content[0].text == "25 reports"
    assert (repeated(provider), len(app.marks()), app.stack.concurrency.peak) == ([], 100, 10)
