"""Approvals of runs that are also in a session, behind a key or short of a slot."""

import pytest
from tests.connectors.approvals.desk import ANN, Desk
from tests.connectors.helpers import connector
from tests.support.app import App, eventually
from tests.support.clock import stack_with_clock
from tests.support.projects import llm_agent
from tests.support.provider import calls, fails, says
from tests.support.sdk import Sdk, allow, last, message, of_type

from stretto_infra.local.connectors import LocalConnectors

REFUND = ("refund", {"payload": "A-1"})
GUARDED = {"tools": ["pay.refund"], "approval": {"tools": ["pay.refund"]}}


def start(app, payload, agent="helper"):
    return app.api("POST", "/v1/runs", json={"agent": agent, "payload": payload}).json()["run_id"]


def hook(desk):
    link = {"name": "helper", "outbound": {"usage": "approvals"}}
    return connector(desk.outbox.key("own"), "webhook", "outbound", [link], outbound_url=f"{desk.receiver.url}/events")


@pytest.mark.slow
def test_a_session_and_a_channel_hear_of_each_others_decisions_while_the_agent_is_full(
    app, desk, connect, provider, receiver
):
    replies = {
        "Refund": calls(REFUND),
        "Hold": calls(("hold", {})),
        "Send": calls(("send_to_agent", {"agent": "clerk", "message": "Refund"})),
    }
    provider.script(lambda seen: replies.get(last(seen)["content"], says("Done.")))
    own = {"tools": ["pay.refund", "slot.hold"], "callable_agents": ["clerk"]}
    holds = {"tools/slot.py": "import probe\ndef hold():\n    probe.mark('hold')\n    probe.wait_for('go')"}
    agents = llm_agent(**GUARDED | own, max_concurrent_runs=1) | llm_agent("clerk", **GUARDED)
    connect(*desk.files(()), holds, agents, hook(desk))
    sdk = Sdk(app.stack.url, app.stack.api_key)

    def events(type):
        return [event for event in receiver.results("/events") if event["type"] == type]

    def ask(words):
        session, before = sdk.session("helper"), len(events("approval.pending"))
        request = of_type(sdk.until_idle(session, message(words)), "agent.tool_use")[-1]
        return session, request, eventually(lambda: events("approval.pending")[before:])[0]

    with sdk.client:
        (first, _, asked), (second, request, other), (_, _, of_thread) = map(ask, ("Refund", "Refund", "Send"))
        start(app, "Hold")
        eventually(app.marks)

        assert desk.call_back(asked, decision="approve", approver="Jo").status_code == 200
        eventually(lambda: of_type(sdk.events(first), "user.tool_confirmation"))
        sdk.send(second, allow(request))
        eventually(lambda: len(events("approval.decided")) == 2)

    assert (of_thread["approval"]["agent_name"], app.marks()) == ("clerk", ["hold"])
    assert desk.events(other["approval"])[1]["approval"]["decided_by"] == "admin"
    desk.call_back(of_thread, decision="reject", approver="Jo")
    app.release("go")
    desk.outbox.settle()


@pytest.mark.soak
def test_a_page_decides_in_a_sealed_and_large_journal_that_holds_a_key(app, desk, connect, provider):
    rules = {"tools": ["pay.refund"], "inputs": [{"ask": {"prompt": "Ask.", "label": "Code", "sensitive": True}}]}
    # In place of the desk's own.
    connect(*desk.files(["mail"]), llm_agent("bank", tools=["pay.refund"], approval=rules, concurrency={"key": "who"}))
    large = calls(("refund", {"payload": "hush-42" + "x" * 50_000}))
    provider.script(calls(("ask", {})), large, says("Done."), says("Next."))
    desk.ask("bank", {"who": "Dora", "note": "y" * 50_000})
    queued = start(app, {"who": "Dora"}, "bank")

    first = desk.link(ANN)
    assert app.http.post(first, data={"decision": "approve", "response": "hush-42"}).status_code == 200
    link = eventually(lambda: desk.link(ANN) != first and desk.link(ANN))
    assert "hush-42" not in app.http.get(link).text
    assert app.http.post(link, data={"decision": "approve", "reason": "é" * 16_000}).status_code == 200

    desk.outbox.settle()
    assert (app.finished(queued)["output"], app.marks()) == ("Next.", ["refund"])


@pytest.mark.soak
def test_an_expiry_is_told_while_the_agent_is_full(tmp_path, provider, slack, smtp, receiver):
    with (
        stack_with_clock(tmp_path, provider) as clock,
        App(clock.stack, tmp_path) as app,
        LocalConnectors(app.stack) as connectors,
    ):
        desk = Desk(app, None, slack, smtp, receiver)
        rules, retries = {"tools": ["pay.refund"], "timeout": 60}, {"initial_delay": 300, "max_delay": 300}
        agent = llm_agent(tools=["pay.refund"], approval=rules, retry_options=retries, max_concurrent_runs=1)
        connectors.use(app.deploy(*desk.files(()), agent, hook(desk)).connectors)
        provider.script(calls(REFUND), fails(503, "Busy"))
        approval = desk.ask("helper")
        # It keeps its slot while it waits to try again.
        holder = start(app, "Hello")
        eventually(lambda: provider.requests[1:] and app.is_parked(holder) and app.is_parked(approval["run_id"]))
        clock.advance(120)
        app.sweep()

        (closed,) = eventually(lambda: desk.events(approval)[1:])
        assert closed["approval"]["status"] == "expired" and app.is_under_way(approval["run_id"])
