"""Notifications of approvals, and the retention of runs."""

import json

import pytest
from tests.support.app import App, eventually
from tests.support.clock import DAY, stack_with_clock
from tests.support.projects import llm_agent, pipeline, tool_agent
from tests.support.provider import calls, says

from stretto.cloud.aws import Resource

TOOLS = {"tools/shop.py": "def refund(cents: int): return 'Done'\ndef echo(payload): return payload"}
REMEMBERING = {
    "middleware/helper.py": """
        def before(content, context):
            context.update({"user": "stayer", **context["payload"]})
            return content
    """
}
GUARDED = {"tools": ["shop.refund"], "approval": {"tools": ["shop.refund"], "message": "Check the order."}}


def test_each_waiting_approval_is_announced_once_even_after_an_outage(app, provider):
    sns, sqs = app.stack.client("sns"), app.stack.client("sqs")
    url = sqs.create_queue(QueueName="announcements")["QueueUrl"]
    queue = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    topic = app.stack.ids[Resource.APPROVAL_TOPIC]

    def announced():
        bodies = (
            entry["Body"] for entry in sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages", ())
        )
        # Unlike SNS, moto does not pick the body for the subscriber's protocol.
        return [json.loads(body["default"]) if "default" in body else body for body in map(json.loads, bodies)]

    app.deploy(llm_agent("announcer", **GUARDED), TOOLS)
    provider.script(calls(("refund", {"cents": 4711}), ("refund", {"cents": 4712})), calls(("refund", {"cents": 1})))
    sns.delete_topic(TopicArn=topic)
    run_id = app.start("announcer")
    eventually(lambda: app.is_parked(run_id))
    sns.create_topic(Name=topic.rpartition(":")[2])
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=queue, Attributes={"RawMessageDelivery": "true"})
    app.set_due(run_id, 1)
    app.sweep()

    pending, first = app.pending(2), announced()
    assert {note["id"] for note in first} == {approval["id"] for approval in pending}
    assert {(note["run_id"], note["tool"], note["message"]) for note in first} == {
        (run_id, "refund", "Check the order.")
    }
    assert "cents" not in str(first)
    app.decide(pending[0], "approve")
    eventually(lambda: app.is_parked(run_id) and "Done" in str(app.get(run_id)["traces"]))
    app.decide(pending[1], "approve")
    assert [note["id"] for note in eventually(announced)] == [app.pending(1)[0]["id"]]


@pytest.mark.slow
def test_old_runs_are_erased_unless_a_parent_needs_them_and_sessions_stay_whole(tmp_path, provider):
    large, profile = "x" * 40_000, "y" * 5000
    with stack_with_clock(tmp_path, provider) as clock, App(clock.stack, tmp_path) as app:
        waiting = tool_agent("gate", "shop.echo", approval={"tools": ["shop.echo"], "timeout": 7 * DAY})
        talker = llm_agent(session={"key": "context.user"}, system_prompt="You know: {profile}")
        agents = talker, tool_agent("echo", "shop.echo"), waiting, pipeline("line", ["echo", "gate"])
        app.deploy(*agents, TOOLS, REMEMBERING, {"stretto.yaml": "run_retention_days: 2"})
        provider.script(says(large), says(large), says("Again"))
        app.released(app.start("helper", {"user": "leaver"}))
        (left,) = app.api("GET", "/v1/agent-sessions").json()["data"]
        assert app.api("DELETE", f"/v1/agent-sessions/{left['session_id']}").is_success
        # The input and the session's values are equal, and so are one object.
        talk, plain = app.run("helper", {"profile": profile})["run_id"], app.run("echo", large)["run_id"]
        line = app.start("line")
        (approval,) = app.pending(1)
        eventually(lambda: app.is_parked(line))
        clock.advance(DAY)
        assert "erased" not in app.sweep()

        clock.advance(DAY + 60)
        eventually(lambda: app.sweep() is not None and len(app.runs()) == 3)

        assert [app.stored_items(run_id) for run_id in (talk, plain)] == [[], []]
        assert [key.split("/")[1] for key in app.objects("runs/")] == [talk, talk]
        (child,) = app.runs(agent="echo")
        app.decide(approval, "approve")
        assert app.finished(line)["status"] == "completed"
        # It was not started again. The stack's own sweep may have erased it, now that its parent has ended.
        assert app.runs(agent="echo") in ([child], [])
        app.run("helper", {"say": "More"})
        assert profile in str(provider.requests[-1].body["messages"][0])
        assert provider.requests[-1].body["messages"][2]["content"] == large

        clock.advance(3 * DAY)
        eventually(lambda: app.sweep() is not None and not app.runs())
        assert {item["pk"].partition("#")[0] for item in app.table()} == {"session", "slots", "audit", "usage"}

        (session,) = app.api("GET", "/v1/agent-sessions").json()["data"]
        path = f"/v1/agent-sessions/{session['session_id']}"
        assert large in app.api("GET", path).text
        assert app.api("DELETE", path).is_success
        assert not app.objects("runs/")
        assert {item["pk"].partition("#")[0] for item in app.table()} == {"slots", "audit", "usage"}
