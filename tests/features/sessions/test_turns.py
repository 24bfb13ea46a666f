"""Interrupts, failures, archiving, and what each kind of agent brings to its thread."""

import base64
import json

import anthropic
import pytest
from tests.support.app import eventually
from tests.support.faults import Injector
from tests.support.projects import llm_agent
from tests.support.provider import calls, fails, says
from tests.support.sdk import (
    ASK,
    INTERRUPT,
    WORKSPACE,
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


def send_to(agent, task="Work", **more):
    return "send_to_agent", {"agent": agent, "message": task, **more}


def test_an_interrupt_closes_open_calls_and_an_archived_thread_takes_no_more(app, sdk, provider):
    def lead(seen):
        words = last(seen)["content"]
        if words.startswith("Send"):
            return calls(send_to("clerk", thread_id=words[5:] or None))
        return says(words)

    app.deploy(llm_agent())
    provider.script(by_role(lead=lead, clerk=lambda seen: calls(("lookup", {"order": "A"}))))
    session = sdk.session(sdk.coordinator(sdk.agent("clerk", tools=[custom_tool("lookup")])))
    (request,) = of_type(sdk.until_idle(session, message("Send")), "agent.custom_tool_use")
    primary, child = sdk.threads(session)
    for event, words in [
        (message("Hello?"), "waiting on responses to events"),
        (result(request, "x", session_thread_id=primary.id), "came from the thread"),
        (allow(request), "not a confirmation"),
    ]:
        with pytest.raises(anthropic.BadRequestError, match=words):
            sdk.send(session, event)

    stopped = sdk.until_idle(session, {**INTERRUPT, "session_thread_id": child.id})

    assert stopped[-1].stop_reason.type == "end_turn"
    (closed,) = of_type(stopped, "user.custom_tool_result")
    assert (closed.custom_tool_use_id, closed.is_error) == (request.id, True)
    assert not of_type(stopped, "agent.thread_message_received")
    assert sdk.send(session, result(request, "Too late")) == [closed]

    again = sdk.until_idle(session, message(f"Send {child.id}"))
    assert again[-1].stop_reason.type == "requires_action"
    history = [seen for seen in provider.requests if "lookup" in seen.tool_names][-1].body["messages"]
    assert [entry["role"] for entry in history] == ["system", "user", "assistant", "tool", "assistant", "user"]

    assert sdk.sessions.threads.archive(child.id, session_id=session.id).status == "terminated"
    terminated, idle = of_type(sdk.events(session), "session.thread_status_terminated", "session.status_idle")[-2:]
    assert (terminated.type, idle.stop_reason.type) == ("session.thread_status_terminated", "end_turn")
    assert "takes no messages" in said(sdk.until_idle(session, message(f"Send {child.id}")))[-1]
    with pytest.raises(anthropic.BadRequestError, match="archived"):
        sdk.send(session, {**INTERRUPT, "session_thread_id": child.id})
    eventually(lambda: not app.held())


def test_messages_queue_behind_a_turn_and_survive_an_interrupt_or_a_failure(app, sdk, provider):
    tools = {"tools/slow.py": "import probe\ndef wait():\n    probe.mark('in')\n    probe.wait_for('go')"}
    app.deploy(llm_agent("patient", tools=["slow.wait"], retry_options={"attempts": 1}), tools)
    provider.script(calls(("wait", {})), fails(400, "No capacity"), says("Done"))
    session = sdk.session("patient", initial_events=[message("First")])
    eventually(app.marks)
    once = {"extra_headers": {"Idempotency-Key": "k"}}
    assert sdk.send(session, message("Second"), **once) == sdk.send(session, message("Second"), **once)
    for refused in (sdk.sessions.archive, sdk.sessions.delete):
        with pytest.raises(anthropic.BadRequestError, match="running"):
            refused(session.id)

    with sdk.sessions.events.stream(session.id) as stream:
        sdk.send(session, INTERRUPT, message("Third"))
        app.release("go")
        error = next(event for event in stream if event.type in ("session.error", "session.status_idle"))

    assert (error.error.type, error.error.retry_status.type) == ("model_request_failed_error", "exhausted")
    assert sdk.wait_for_idle(session)[-1].stop_reason.type == "retries_exhausted"
    assert said(sdk.until_idle(session, message("Again"))) == ["Done"]
    asked = [entry["content"] for entry in provider.requests[-1].body["messages"] if entry["role"] == "user"]
    assert asked == ["First", "Second\n\nThird", "Again"]
    assert [run["status"] for run in app.runs(agent="patient")] == ["completed", "failed", "cancelled"]


def test_a_projects_agents_bring_their_approvals_guardrails_and_skills(app, sdk, provider):
    files = {
        "tools/pay.py": """
            import probe

            def refund(cents: int, context: dict):
                probe.mark(f"{cents} for {context['session']['metadata']['customer']}")
                return "Refunded"
        """,
        "skills/refunds/SKILL.md": b"\xef\xbb\xbf---\r\ndescription: How to refund.\r\n---\r\nAsk for the code.",
    }
    approval = {"tools": ["pay.refund"], "on_rejection": "continue"}
    approval["inputs"] = [{"ask_code": {"prompt": "Ask for it.", "label": "Code", "sensitive": True}}]
    guardrails = {
        "input": [
            {"type": "pii", "config": {"entities": ["ssn"], "rejection_message": "No SSNs"}},
            {"type": "pii", "mode": "redact"},
        ],
        "output": [{"type": "pii_leakage", "mode": "redact", "config": {"entities": ["email"]}}],
    }
    app.deploy(
        llm_agent("desk", system_prompt="desk", callable_agents=["payer"], guardrails=guardrails),
        llm_agent(
            "payer",
            system_prompt="payer",
            tools=["pay.refund", "session:workspace.read"],
            approval=approval,
            skills=["refunds"],
        ),
        files,
    )

    def desk(seen):
        if len(seen.body["messages"]) == 2 and "send_to_agent" in seen.tool_names:
            return calls(send_to("payer"), text="Unchecked remark")
        return says("Write to ann@example.com")

    def payer(seen):
        if seen.tool_results:
            return says(json.dumps(seen.tool_results))
        reads = [("read_skill", {"skill": "refunds", "path": path}) for path in ("SKILL.md", "../../tools/pay.py")]
        return calls(*reads, ("refund", {"cents": 100}), ("refund", {"cents": 900}), ("ask_code", {}))

    provider.script(by_role(desk=desk, payer=payer))
    session = sdk.session("desk", metadata={"customer": "c-7"})
    assert said(sdk.until_idle(session, message("My SSN is 536-22-1234"))) == ["No SSNs"]

    asked = sdk.until_idle(session, message("I am bob@example.com"))

    assert asked[0].content[0].text == last(provider.requests[0])["content"] == "I am [EMAIL_REDACTED]"
    assert said(asked) == ["Write to [EMAIL_REDACTED]"]
    small, large = sorted(
        (e for e in of_type(asked, "agent.tool_use") if e.name == "refund"), key=lambda e: e.input["cents"]
    )
    (code,) = of_type(asked, "agent.custom_tool_use")
    (approval,) = [pending for pending in app.pending(3) if pending["params"] == {"cents": 100}]
    app.decide(approval, "approve")
    sdk.send(session, {**allow(large), "result": "deny", "deny_message": "Too much"}, result(code, "hunter2"))
    with pytest.raises(anthropic.ConflictError, match="already rejected"):
        sdk.send(session, allow(large))

    events = sdk.wait_for_idle(session)
    assert app.marks() == ["100 for c-7"]
    assert {e.tool_use_id: e.result for e in of_type(events, "user.tool_confirmation")} == {
        small.id: "allow",
        large.id: "deny",
    }
    told = next(seen for seen in provider.requests if "refund" in seen.tool_names and seen.tool_results)
    assert "- refunds: How to refund." in told.body["messages"][0]["content"]
    assert told.tool_names == ["refund", "read", "read_skill", "ask_code"]
    for given, expected in zip(
        told.tool_results, ("Ask for the code.", "has no file", "Refunded", "Too much", "hunter2"), strict=True
    ):
        assert expected in given
    eventually(lambda: not app.held())
    stored = json.dumps([app.table(), app.objects("runs/"), app.objects("held/")])
    assert not [secret for secret in ("536-22-1234", "bob@example.com", "hunter2") if secret in stored]
    assert "Unchecked remark" not in str(events)

    outside = app.run("desk", "By webhook")
    assert "Only a multi-agent session offers" in str(outside["traces"])


def test_files_confirmed_custom_tools_and_deletion(app, sdk, provider):
    picture = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": base64.b64encode(b"png").decode()},
    }
    app.deploy(llm_agent(), {"stretto.yaml": "models: {quick: openai/gpt-4o}"})
    first = calls(
        ("scan", {"order": "A"}),
        ("scan", {"order": 7}),
        ("write", {"file_path": "a", "content": "a" * 50_000}),
        text="One moment",
    )
    provider.script(first, calls(("read", {"file_path": "../../etc/passwd"})), says("Seen"))
    agent = sdk.agent(
        "solo",
        model="quick",
        system="Keep {run_id} and {{this}}.",
        tools=[WORKSPACE, custom_tool("scan", permission_policy=ASK)],
    )

    def held():
        """All but the audit log and the counters of usage, which outlive a session."""
        return [item for item in app.table() if not item["pk"].startswith(("audit", "usage#"))], app.objects()

    before = held()
    session = sdk.session(agent)

    asked = sdk.until_idle(session, {"type": "user.message", "content": [{"type": "text", "text": "Look"}, picture]})

    assert (provider.requests[0].body["model"], provider.requests[0].body["messages"][0]["content"]) == (
        "gpt-4o",
        agent.system,
    )
    assert last(provider.requests[0])["content"][1]["image_url"]["url"] == "data:image/png;base64,cG5n"
    assert said(asked) == ["One moment"]
    uses = {event.evaluated_permission: event for event in of_type(asked, "agent.custom_tool_use", "agent.tool_use")}
    assert (uses["deny"].type, uses["ask"].type) == ("agent.tool_use", "agent.custom_tool_use")
    assert (uses["deny"].input, asked[-1].stop_reason.event_ids) == ({"order": 7}, [uses["ask"].id])
    with pytest.raises(anthropic.ConflictError, match="before its result"):
        sdk.send(session, result(uses["ask"], "Early"))

    eventually(lambda: all(map(app.is_parked, app.due_runs())))
    with Injector(app).installed() as watcher:
        done = sdk.until_idle(session, allow(uses["ask"]), {**result(uses["ask"], ""), "content": [picture]})
    # Woken between the two answers, the turn could have gone idle for the second.
    made = [point.operation for point in watcher.points if point.function == "api"]
    assert "TransactWriteItems" not in made[made.index("SendTaskSuccess") :]

    assert said(done) == ["Seen"]
    assert "data:image/png;base64,cG5n" in str(last(provider.requests[1]))
    assert of_type(done, "agent.tool_result")[-1].is_error
    assert [e.type for e in sdk.events(session, types=["agent.message", "user.message"], order="desc", limit=1)] == [
        *["agent.message"] * 2,
        "user.message",
    ]
    assert sdk.events(session, created_at_gt=asked[-1].processed_at) == done

    with sdk.sessions.events.stream(session.id) as stream:
        assert sdk.sessions.delete(session.id).type == "session_deleted"
        assert [event.type for event in stream][-1] == "session.deleted"
    eventually(lambda: held() == before)


def test_a_failed_child_reports_to_its_coordinator(app, sdk, provider):
    app.deploy(
        llm_agent("boss", system_prompt="boss", callable_agents=["temp"]),
        llm_agent("temp", system_prompt="temp", retry_options={"attempts": 1}),
    )
    opening = calls(send_to("temp"), send_to("nobody"), send_to("temp", thread_id="sthr_x"), ("list_agents", {}))
    provider.script(
        by_role(
            boss=lambda seen: says("Noted") if seen.tool_results else opening, temp=lambda seen: fails(400, "Broken")
        )
    )
    session = sdk.session("boss")

    assert sdk.until_idle(session, message("Go"))[-1].stop_reason.type == "end_turn"

    final = provider.requests[-1]
    (report,) = reports(final)
    assert (report["status"], "Broken" in report["report"]) == ("failed", True)
    _, unknown_agent, unknown_thread, roster = map(json.loads, final.tool_results)
    assert "You can send to: temp" in unknown_agent["error"]
    assert "no thread 'sthr_x'" in unknown_thread["error"]
    assert roster["agents"] == [{"id": "temp", "name": "temp", "description": "For a test."}]


def test_a_long_error_is_masked_before_it_is_cut(app, provider, sdk):
    after = "def after(response, context):\n    raise ValueError(response)"
    inputs = [{"ask_code": {"prompt": "Ask for it.", "label": "Code", "sensitive": True}}]
    app.deploy(llm_agent("desk", approval={"inputs": inputs}), {"middleware/desk.py": after})
    # The cut falls inside one of these, and leaves too little of it to be recognised.
    code = "QZXW"
    provider.script(calls(("ask_code", {})), says(" ".join([code] * 1000)))
    session = sdk.session("desk")
    (asked,) = of_type(sdk.until_idle(session, message("Go")), "agent.custom_tool_use")

    (failure,) = of_type(sdk.until_idle(session, result(asked, code)), "session.error")

    assert "[SENSITIVE]" in failure.error.message
    assert "Q" not in failure.error.message
