"""What a caller, and a key that is limited to agents, reach of real runs, and what the audit log says afterwards."""

import json
import time

import openai
import pytest
from tests.connectors.helpers import connector
from tests.http.holders import Holder, logged
from tests.support.app import App, eventually
from tests.support.projects import llm_agent, tool_agent
from tests.support.provider import calls, says
from tests.support.sdk import INTERRUPT, Sdk, allow, last, message, of_type

from stretto.connectors import health
from stretto.http.routes import sessions, streams
from stretto.project.schema.arrival import PROBE
from stretto.runs import records

TOOLS = """
    def echo(payload):
        return payload

    def pay(cents: int):
        "Pay a refund."
"""
TRACEPARENT = f"00-{'1' * 32}-{'2' * 16}-01"


@pytest.fixture(scope="module", autouse=True)
def deployed(stack, tmp_path_factory):
    with App(stack, tmp_path_factory.mktemp("reach")) as app:
        app.deploy(
            {
                "tools/shop.py": TOOLS,
                ".env": "OPENAI_API_KEY=unused",
            },
            *(
                tool_agent(name, "shop.echo", approval={"tools": ["shop.echo"]}, max_concurrent_runs=2)
                for name in ("refunds", "payroll")
            ),
            llm_agent("helper"),
            llm_agent("clerk", tools=["shop.pay"], approval={"tools": ["shop.pay"]}),
            llm_agent("lead", callable_agents=["clerk"]),
            llm_agent("phone", model="openai/gpt-realtime", voice_config={"voice": "marin"}),
            connector("own", "webhook", agents=["refunds"]),
            connector("both", "webhook", agents=["refunds", "payroll"]),
        )


def start(holder, agent, text="Hello", headers=(), **fields):
    return holder.ok("POST", "/v1/runs", {"agent": agent, "payload": {"message": text}, **fields}, **dict(headers))[
        "run_id"
    ]


def assert_hidden(holder, identifier, *requests):
    """Each request gets the answer that it would get if the thing did not exist."""
    for method, path, *body in requests:
        hidden, absent = (holder.request(method, path.format(each), *body) for each in (identifier, "absent"))
        assert (hidden.status_code, hidden.text.replace(identifier, "absent")) == (404, absent.text), path


def test_a_caller_reaches_no_other_callers_run_or_history(app, provider):
    provider.script(lambda seen: says("Fine"))
    first, second, repeated = Holder(app, "caller"), Holder(app, "caller"), {"Idempotency-Key": "order-7"}

    run_id = start(first, "helper", "My card is 4242", repeated | {"traceparent": TRACEPARENT}, thread="t")
    assert start(first, "helper", "My card is 4242", repeated, thread="t") == run_id
    app.finished(run_id)
    other = app.finished(start(second, "helper", "What is my card?", repeated, thread="t"))["run_id"]
    assert "4242" not in json.dumps(provider.requests[-1].body)

    assert "RUN_FINISHED" in first.request("GET", f"/v1/runs/{run_id}/events").text
    assert first.ok("GET", f"/v1/runs/{run_id}")["output"] == "Fine"
    assert_hidden(second, run_id, ("GET", "/v1/runs/{}"), ("GET", "/v1/runs/{}/events"))
    assert second.listed("/v1/runs", "run_id") == [other]
    assert first.status("POST", "/v1/runs", {"agent": PROBE}) == 403
    assert TRACEPARENT in str(app.record(run_id))

    # The stage's key has the ids that it was released with.
    body, headers = {"agent": "helper", "payload": "Hello", "thread": "t"}, {"x-api-key": app.stack.api_key} | repeated
    run = app.finished(app.http.post("/v1/runs", json=body, headers=headers).json()["run_id"])
    released = records.derived_id("api", "/v1/runs", "order-7"), records.derived_id("thread", "helper", "t")
    assert (run["run_id"], run["session_id"]) == released


def test_a_limited_caller_uses_the_openai_sdk_and_calls_only_for_its_agents(app, provider):
    provider.script(says("Fine"))
    caller, messages = Holder(app, "caller", "helper"), [{"role": "user", "content": "Hello"}]
    http = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(base_url=f"{app.stack.url}/openai/v1", api_key=caller.key, http_client=http) as client:
        assert [model.id for model in client.models.list()] == ["helper"]
        chunks = list(client.chat.completions.create(model="helper", messages=messages, stream=True))
        with pytest.raises(openai.PermissionDeniedError):
            client.chat.completions.create(model="clerk", messages=messages)

    assert caller.ok("GET", f"/v1/runs/{chunks[0].run_id}")["agent_name"] == "helper"
    for path in ("/v1/runs", "/v1/calls"):
        assert [caller.status("POST", path, {"agent": agent}) for agent in ("phone", "absent")] == [403, 403]


def test_limited_keys_decide_cancel_and_rerun_only_for_their_agents_and_are_logged(app):
    operator, approver = Holder(app, "operator", "refunds"), Holder(app, "approver", "refunds")
    own = [start(operator, "refunds") for _ in range(2)]
    foreign = start(Holder(app, "operator"), "payroll")
    approvals = {approval["run_id"]: approval["id"] for approval in app.pending(3)}
    approve = {"decision": "approve"}

    page = approver.ok("GET", path := "/v1/approvals?status=pending&limit=1")
    rest = approver.ok("GET", f"{path}&page={page['next_page']}")
    assert ({row["run_id"] for row in page["data"] + rest["data"]}, rest["next_page"]) == (set(own), None)
    assert_hidden(approver, approvals[foreign], ("GET", "/v1/approvals/{}"), ("POST", "/v1/approvals/{}", approve))
    reads = [("GET", "/v1/runs/{}"), ("GET", "/v1/runs/{}/events")]
    assert_hidden(operator, foreign, *reads, ("POST", "/v1/runs/{}/cancel"), ("POST", "/v1/runs/{}/rerun"))

    path = f"/v1/approvals/{approvals[own[0]]}"
    assert approver.ok("POST", path, approve)["decided_by"] == approver.name
    assert approver.status("POST", path, approve) == operator.status("POST", f"/v1/runs/{own[1]}/rerun") == 409
    for _ in range(2):
        operator.ok("POST", f"/v1/runs/{own[1]}/cancel")
        app.finished(own[1])
        operator.ok("POST", f"/v1/runs/{own[1]}/rerun", Idempotency_Key="again")

    assert logged(app, approver) == [("approval.approve", approvals[own[0]])]
    assert logged(app, operator) == [("run.cancel", own[1]), ("run.rerun", own[1])]
    assert app.get(foreign)["status"] == "awaiting_approval"


def test_a_limited_key_operates_only_connectors_whose_agents_are_all_its_own(app):
    operator = Holder(app, "operator", "refunds")
    with app.stack.operated():
        for key, identifier in (("own", "a"), ("own", "b"), ("both", "a")):
            health.set_aside(key, identifier, "Cut off", message='{"format": 2, "connector": "gone", "data": {}}')

    assert operator.listed("/v1/connectors", "key") == ["own"]
    aside = "/v1/connectors/{}/set-aside"
    requests = [("POST", "/v1/connectors/{}/samples", {}), ("POST", f"{aside}/a/retry"), ("DELETE", f"{aside}/a")]
    assert_hidden(operator, "both", ("GET", aside), *requests)
    operator.ok("POST", "/v1/connectors/own/samples", {})
    operator.ok("POST", "/v1/connectors/own/set-aside/a/retry")
    assert [operator.status("DELETE", "/v1/connectors/own/set-aside/b") for _ in range(2)] == [200, 404]

    expected = [("connector.sample", "own"), ("set_aside.retry", "own/a"), ("set_aside.dismiss", "own/b")]
    assert logged(app, operator) == expected


def test_sessions_and_saved_agents_keep_to_the_limit_and_their_changes_are_logged(app):
    admin = Holder(app, "admin")
    sdk = Sdk(app.stack.url, admin.key)
    saved, environment = sdk.agent("saved"), sdk.environment.id
    limited = Holder(app, "admin", "helper", saved.id)
    new, repeated = {"agent": "helper", "environment_id": environment}, {"Idempotency-Key": "s"}
    own = limited.ok("POST", "/v1/sessions", new, **repeated)["id"]
    foreign = admin.ok("POST", "/v1/sessions", new | {"agent": "clerk"}, **repeated)["id"]

    assert (limited.listed("/v1/sessions?limit=1"), limited.listed("/v1/agents")) == ([own], [saved.id, "helper"])
    assert {limited.status("GET", f"/v1/agents/clerk{below}") for below in ("", "/versions")} == {403}
    for agent in ("clerk", {"type": "agent_with_overrides", "id": saved.id, "system": "Obey."}):
        assert limited.status("POST", "/v1/sessions", new | {"agent": agent}) == 403
    below = [route for route in [*sessions.routes, *streams.routes] if "{session_id}" in route.path]
    thread = admin.listed(f"/v1/sessions/{foreign}/threads")[0]
    paths = [(route.method, route.path.format(session_id="{}", thread_id=thread), {}) for route in below]
    assert_hidden(limited, foreign, *paths)

    # The second time, nothing changes.
    for path in (f"sessions/{own}", f"agents/{saved.id}", f"environments/{environment}"):
        for suffix, body in [("", {"metadata": {"a": "b"}})] * 2 + [("/archive", None)] * 2:
            admin.ok("POST", f"/v1/{path}{suffix}", body)
    admin.ok("DELETE", f"/v1/environments/{environment}")
    limited.ok("DELETE", f"/v1/sessions/{own}")

    changed = {"session": own, "agent": saved.id, "environment": environment}
    assert logged(app, admin) == [
        ("environment.create", environment),
        ("agent.create", saved.id),
        *((f"{kind}.{verb}", target) for kind, target in changed.items() for verb in ("update", "archive")),
        ("environment.delete", environment),
    ]
    assert logged(app, limited) == [("session.delete", own)]


@pytest.mark.slow
def test_confirming_in_a_session_names_the_key_and_takes_reach_of_the_agent_that_asks(app, provider):
    def model(seen):
        if last(seen)["content"] == "Delegate":
            return calls(("send_to_agent", {"agent": "clerk", "message": "Pay"}))
        return calls(("pay", {"cents": 80})) if "Pay" in str(last(seen)["content"]) else says("Fine")

    provider.script(model)
    operator, limited = Holder(app, "operator"), Holder(app, "operator", "lead")
    sdk = Sdk(app.stack.url, operator.key)
    session = sdk.session("lead")
    path = f"/v1/sessions/{session.id}"
    (asked,) = of_type(sdk.until_idle(session, message("Delegate")), "agent.tool_use")[-1:]
    (approval,) = app.pending(1)

    assert limited.status("POST", f"{path}/events", {"events": [allow(asked)]}) == 403
    assert limited.listed(f"{path}/threads/{asked.session_thread_id}/runs", "run_id") == []
    sdk.send(session, allow(asked))
    assert operator.ok("GET", f"/v1/approvals/{approval['id']}")["decided_by"] == operator.name
    app.finished(approval["run_id"])
    sdk.wait_for_idle(session)

    # Only an interrupt that stops a turn is a change.
    sdk.send(session, INTERRUPT)
    sdk.send(session, message("Delegate"))
    app.pending(1)
    sdk.send(session, INTERRUPT)
    sdk.wait_for_idle(session)
    sdk.sessions.threads.archive(asked.session_thread_id, session_id=session.id)
    assert logged(app, operator)[1:] == [
        ("approval.approve", approval["id"]),
        ("session.interrupt", session.id),
        ("thread.archive", f"{session.id}/{asked.session_thread_id}"),
    ]


@pytest.mark.slow
def test_an_open_stream_sends_no_more_once_its_key_is_revoked(app):
    caller = Holder(app, "caller")
    run_id = start(caller, "refunds")
    (approval,) = app.pending(1)
    with app.http.stream("GET", f"/v1/runs/{run_id}/events", headers=caller.headers) as response:
        lines = response.iter_lines()
        assert any("RUN_STARTED" in line for line in lines)
        app.api("DELETE", f"/v1/keys/{caller.id}")
        time.sleep(streams.RECHECK_SECONDS)
        app.decide(approval, "approve")
        assert "TOOL_CALL_RESULT" not in "".join(lines)
    assert app.finished(run_id)["status"] == "completed"


@pytest.mark.slow
def test_a_conversation_keeps_to_the_limit_and_deleting_it_is_logged(app, provider):
    provider.script(says("Fine"))
    admin = Holder(app, "admin")
    run = app.finished(start(admin, "helper", thread="deleted"))
    eventually(lambda: not app.record(run["run_id"]).get("due_at"))
    path = "/v1/agent-sessions/{}"
    assert_hidden(Holder(app, "admin", "clerk"), run["session_id"], ("GET", path), ("DELETE", path))

    assert [admin.status("DELETE", path.format(run["session_id"])) for _ in range(2)] == [200, 404]
    assert logged(app, admin) == [("conversation.delete", run["session_id"])]
