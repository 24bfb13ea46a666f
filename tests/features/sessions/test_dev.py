"""What a user of the SDK does, against `stretto dev`."""

import asyncio
import contextlib
import io
import json
import os
import signal
import subprocess
from collections import Counter
from pathlib import Path
from unittest import mock

import anthropic
import httpx
import httpx2
import pytest
from tests.support.app import bare_environment, eventually
from tests.support.cli import COMMAND
from tests.support.projects import MODEL, llm_agent, write_project
from tests.support.provider import calls, says
from tests.support.sdk import (
    ASK,
    WORKSPACE,
    Sdk,
    allow,
    by_role,
    custom_tool,
    last,
    message,
    of_type,
    reports,
    result,
    said,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def served(provider_server, tmp_path_factory):
    locator = llm_agent("locator", system_prompt="locator is your role.", tools=["where.process_id"])
    files = {
        ".env": "ANTHROPIC_API_KEY=dummy",
        "tools/where.py": "import os\n\ndef process_id() -> int:\n    return os.getpid()\n",
    }
    root = write_project(tmp_path_factory.mktemp("project"), locator, files)
    command = [COMMAND, "dev", "--port", "0", "--json", "--project", root]
    environment = bare_environment() | provider_server.environment
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield json.loads(process.stdout.readline())
        finally:
            process.terminate()


@pytest.fixture
def sdk(served):
    sdk = Sdk(served["url"], served["api_key"])
    with sdk.client:
        yield sdk


def delegating(*tasks):
    def lead(seen):
        if len(seen.body["messages"]) == 2:
            return calls(*(("send_to_agent", {"agent": agent, "message": task}) for agent, task in tasks))
        return says(f"{len(reports(seen))} reports")

    return lead


def test_threads_work_at_once_share_files_and_keep_their_own_histories(sdk, provider):
    start = delegating(("reviewer", "Review parser.py"), ("tester", "Test the parser"))

    def lead(seen):
        if last(seen)["content"] != "Ask the reviewer again":
            return start(seen)
        (thread,) = [report["thread_id"] for report in reports(seen) if report["agent"] == "reviewer"]
        return calls(("send_to_agent", {"agent": "reviewer", "message": "What did you find?", "thread_id": thread}))

    def reviewer(seen):
        if last(seen)["content"] == "What did you find?":
            return says(f"Earlier I said: {seen.body['messages'][-2]['content']}")
        if not seen.tool_results:
            # It writes only once the tester is at work too.
            eventually(lambda: any(last(other)["content"] == "Test the parser" for other in provider.requests))
            return calls(("write", {"file_path": "notes/review.md", "content": "Line 7 is off by one"}))
        return says("One fault")

    def tester(seen):
        if "off by one" in last(seen)["content"]:
            return says(f"Confirmed: {last(seen)['content']}")
        eventually(lambda: any("Wrote" in str(other.tool_results) for other in provider.requests))
        return calls(("bash", {"command": "cat notes/review.md | tr 7 8"}))

    provider.script(by_role(lead=lead, reviewer=reviewer, tester=tester))
    members = [sdk.agent(name, tools=[WORKSPACE]) for name in ("reviewer", "tester")]
    session = sdk.session(sdk.coordinator(*members))

    streamed = sdk.until_idle(session, message("Check the parser"))

    assert streamed == sdk.events(session)
    assert streamed[-1].stop_reason.type == "end_turn"
    assert said(streamed)[-1] == "2 reports"
    received = {e.from_agent_name: e.content[0].text for e in of_type(streamed, "agent.thread_message_received")}
    assert received["reviewer"] == "One fault"
    assert "Line 8 is off by one" in received["tester"]
    assert {event.name for event in of_type(streamed, "agent.tool_use")} == {"send_to_agent"}
    primary, *children = sdk.threads(session)
    assert primary.parent_thread_id is None
    assert of_type(streamed, "session.thread_status_running")[0].session_thread_id == primary.id
    assert {(t.agent.name, t.status, t.parent_thread_id) for t in children} == {
        (name, "idle", primary.id) for name in ("reviewer", "tester")
    }
    (review,) = [thread for thread in children if thread.agent.name == "reviewer"]
    assert [event.type for event in sdk.events(session, review) if not event.type.startswith("span.")] == [
        *("agent.thread_message_received", "session.thread_status_running", "agent.tool_use", "agent.tool_result"),
        *("agent.message", "agent.thread_message_sent", "session.thread_status_idle"),
    ]

    with sdk.sessions.threads.events.stream(review.id, session_id=session.id) as own:
        followed = sdk.until_idle(session, message("Ask the reviewer again"))
        answer = next(event for event in own if event.type == "agent.message")

    assert answer.content[0].text == "Earlier I said: One fault"
    assert said(followed)[-1] == "3 reports"
    assert len(sdk.threads(session)) == 3
    for role, foreign in (("reviewer", "Test the parser"), ("tester", "Review parser.py")):
        own_requests = [seen for seen in provider.requests if seen.body["messages"][0]["content"].startswith(role)]
        assert own_requests
        for seen in own_requests:
            assert not {foreign, "Check the parser"} & {m.get("content") for m in seen.body["messages"]}
            assert "send_to_agent" not in seen.tool_names
    usage = sdk.sessions.retrieve(session.id).usage
    assert usage.output_tokens == sum(thread.usage.output_tokens for thread in sdk.threads(session)) > 0


@pytest.mark.parametrize("names_thread", [True, pytest.param(False, marks=pytest.mark.soak)])
def test_answers_reach_a_child_thread_and_count_once(sdk, provider, names_thread):
    def clerk(seen):
        if not seen.tool_results:
            return calls(("bash", {"command": "echo paid >> ledger"}), ("lookup", {"order": "A-17"}))
        if len(seen.tool_results) == 2:
            return calls(("read", {"file_path": "ledger"}))
        return says(json.dumps(seen.tool_results[1:]))

    provider.script(by_role(lead=delegating(("clerk", "Refund A-17")), clerk=clerk))
    tools = [{**WORKSPACE, "configs": [{"name": "bash", "permission_policy": ASK}]}, custom_tool("lookup")]
    session = sdk.session(sdk.coordinator(sdk.agent("clerk", tools=tools)))

    asked = sdk.until_idle(session, message("Go"))

    (bash,) = [event for event in of_type(asked, "agent.tool_use") if event.name == "bash"]
    (lookup,) = of_type(asked, "agent.custom_tool_use")
    child = sdk.threads(session)[1]
    assert (bash.session_thread_id, lookup.session_thread_id) == (child.id, child.id)
    assert (bash.evaluated_permission, lookup.input) == ("ask", {"order": "A-17"})
    assert set(asked[-1].stop_reason.event_ids) == {bash.id, lookup.id}
    (own_copy,) = of_type(sdk.events(session, child), "agent.custom_tool_use")
    assert (own_copy.id, own_copy.session_thread_id) == (lookup.id, None)
    thread = {"session_thread_id": child.id} if names_thread else {}

    partly = sdk.until_idle(session, allow(bash, **thread))
    assert partly[-1].stop_reason.event_ids == [lookup.id]
    assert sdk.send(session, allow(bash, **thread)) == of_type(partly, "user.tool_confirmation")

    done = sdk.until_idle(session, result(lookup, "80 euros", **thread))
    (stored,) = sdk.send(session, result(lookup, "999 euros", **thread))

    assert (stored.content[0].text, stored.session_thread_id) == ("80 euros", child.id)
    (report,) = of_type(done, "agent.thread_message_received")
    looked_up, ledger = json.loads(report.content[0].text)
    assert (looked_up, ledger.count("paid")) == ("80 euros", 1)
    assert sdk.events(session) == [*asked, *partly, *done]


def test_25_threads_run_in_one_session_and_no_more(sdk, provider):
    def lead(seen):
        if not seen.tool_results:
            return calls(*(("send_to_agent", {"agent": "hand", "message": str(n)}) for n in range(26)))
        return says(str(len(reports(seen))))

    def hand(seen):
        # No thread ends before all have begun.
        eventually(
            lambda: len({last(other)["content"] for other in provider.requests if "tools" not in other.body}) == 25
        )
        return says(last(seen)["content"])

    provider.script(by_role(lead=lead, hand=hand))
    session = sdk.session(sdk.coordinator(sdk.agent("hand")))

    events = sdk.until_idle(session, message("Go"))

    assert said(events)[-1] == "25"
    sent, received = (
        {e.content[0].text for e in of_type(events, f"agent.thread_message_{way}")} for way in ("sent", "received")
    )
    assert (len(sent), sent) == (25, received)
    (refused,) = [event for event in of_type(events, "agent.tool_result") if event.is_error]
    assert "25 threads" in refused.content[0].text
    assert len(list(sdk.sessions.threads.list(session.id, limit=10, statuses=["idle"]))) == 26


def test_a_thread_whose_worker_is_killed_in_each_model_call_shows_the_same_events(sdk, provider):
    def story(kill):
        answered = set()

        def locator(seen):
            step = len(seen.tool_results)
            if kill and step and step not in answered:
                answered.add(step)
                # The worker that ran the tool now waits for this answer.
                os.kill(int(seen.tool_results[-1]), signal.SIGKILL)
            return calls(("process_id", {})) if step < 3 else says("Found")

        provider.script(by_role(lead=delegating(("locator", "Look")), locator=locator))
        session = sdk.session(sdk.coordinator(sdk.agents.retrieve("locator")))
        streamed = sdk.until_idle(session, message("Go"))
        assert streamed == sdk.events(session)
        own = sdk.events(session, sdk.threads(session)[1])
        workers = {event.content[0].text for event in of_type(own, "agent.tool_result")}
        return (Counter(event.type for event in streamed), said(streamed), [event.type for event in own]), workers

    (undisturbed, _), (disturbed, workers) = story(kill=False), story(kill=True)

    assert disturbed == undisturbed
    assert len(workers) == 3


def frames(response):
    frame = {}
    for line in response.iter_lines():
        if line:
            frame.update([line.split(": ", 1)])
        else:
            yield frame
            frame = {}


def test_the_older_routes_and_names_work_over_plain_http(served, provider):
    provider.script(by_role(lead=delegating(("reviewer", "Look")), reviewer=lambda seen: says("Fine\u2028\n\ndata: x")))
    headers = {"x-api-key": served["api_key"], "anthropic-version": "2023-06-01"}
    with httpx.Client(
        base_url=f"{served['url']}/v1", headers=headers, params={"beta": "true"}, trust_env=False, timeout=120
    ) as http:

        def post(path, **body):
            return http.post(path, json=body).raise_for_status().json()

        reviewer = post("/agents", name="reviewer", model=MODEL, system="reviewer")
        roster = [{"type": "agent", "id": reviewer["id"], "version": reviewer["version"]}]
        lead = post("/agents", name="lead", model=MODEL, system="lead", callable_agents=roster)
        environment = post("/environments", name="plain")
        session = "/sessions/" + post("/sessions", agent=lead["id"], environment_id=environment["id"])["id"]

        def until_idle(response):
            found = []
            for frame in frames(response):
                found += [frame] if frame["event"] != "ping" else []
                if frame["event"] == "session.status_idle":
                    break
            return found

        with http.stream("GET", f"{session}/stream") as response:
            assert response.headers["content-type"] == "text/event-stream"
            start = next(frames(response))["id"]
        post(f"{session}/events", events=[message("Go")])
        with http.stream("GET", f"{session}/stream", headers={"Last-Event-ID": start}) as response:
            sent = until_idle(response)
        with http.stream("GET", f"{session}/stream", headers={"Last-Event-ID": sent[4]["id"]}) as response:
            assert until_idle(response) == sent[5:]

        events = {frame["event"]: json.loads(frame["data"]) for frame in sent}
        assert all(name == event["type"] for name, event in events.items())
        primary, child = http.get(f"{session}/threads").json()["data"]
        assert events["session.status_idle"]["stop_reason"] == {"type": "end_turn"}
        assert lead["callable_agents"] == roster
        assert (child["agent_name"], child["status"]) == ("reviewer", "idle")
        assert events["session.thread_created"]["session_thread_id"] == child["id"]
        assert events["session.thread_created"]["model"] == MODEL
        assert events["session.thread_idle"]["session_thread_id"] == child["id"]
        assert events["agent.thread_message_sent"]["to_thread_id"] == child["id"]
        assert events["agent.thread_message_received"]["from_thread_id"] == child["id"]
        assert events["agent.thread_message_received"]["content"][0]["text"] == "Fine\u2028\n\ndata: x"
        own = http.get(f"{session}/threads/{child['id']}/events").json()["data"]
        assert own[0]["from_thread_id"] == primary["id"]
        with http.stream(
            "GET", f"{session}/threads/{child['id']}/stream", headers={"Last-Event-ID": own[0]["id"]}
        ) as response:
            assert json.loads(next(frame for frame in frames(response) if frame["event"] != "ping")["data"]) == own[1]
        for path, refused, status in (
            ("/stream", {"x-api-key": "wrong"}, 401),
            ("/stream", {"Last-Event-ID": "sevt_x"}, 400),
            ("/threads/x/stream", {}, 404),
        ):
            response = http.get(session + path, headers=refused)
            assert (response.status_code, response.json()["type"]) == (status, "error")


def test_the_example_in_the_docs_runs(served, provider):
    example = (
        (Path(__file__).parents[3] / "docs/guides/sessions.md").read_text().split("```python\n")[1].split("```")[0]
    )
    provider.script(says("Written."))
    variables = {"STRETTO_URL": served["url"], "STRETTO_API_KEY": served["api_key"]}
    with mock.patch.dict(os.environ, variables, clear=True), contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(example, {})
    assert printed.getvalue() == "Written.\n"
    assert provider.requests[0].path == "/anthropic/v1/messages"


def test_the_sdks_tool_runner_runs_each_call_once_and_only_when_it_may(served, sdk, provider):
    refunds = calls(*(("refund", {"order": order}) for order in ("A", "B", 7)))

    def clerk(seen):
        return says(json.dumps(seen.tool_results)) if seen.tool_results else refunds

    provider.script(by_role(lead=delegating(("clerk", "Refund")), clerk=clerk))
    session = sdk.session(sdk.coordinator(sdk.agent("clerk", tools=[custom_tool("refund", permission_policy=ASK)])))
    asked = {e.input["order"]: e for e in of_type(sdk.until_idle(session, message("Go")), "agent.custom_tool_use")}
    refunded = []

    @anthropic.beta_async_tool
    async def refund(order: str) -> str:
        """Pays an order back."""
        refunded.append(order)
        return f"Paid {order}"

    async def run():
        options = {"http_client": httpx2.AsyncClient(trust_env=False), "_strict_response_validation": True}
        async with anthropic.AsyncAnthropic(base_url=served["url"], api_key=served["api_key"], **options) as client:
            await client.beta.sessions.events.tool_runner(session.id, tools=[refund], max_idle=0.1).until_done()

    sdk.send(session, allow(asked["A"]), {**allow(asked["B"]), "result": "deny"})
    # The second finds only history.
    for _ in range(2):
        asyncio.run(asyncio.wait_for(run(), 120))

    (report,) = of_type(sdk.events(session), "agent.thread_message_received")
    paid, denied, invalid = json.loads(report.content[0].text)
    assert (refunded, paid, "rejected" in denied, "Invalid" in invalid) == (["A"], "Paid A", True, True)
