"""Where labels come from, and what never becomes one."""

import json
import uuid

import pytest
from tests.runs.search.shop import ask, ids, rows
from tests.support.app import eventually, spans
from tests.support.provider import calls, says
from tests.support.sdk import Sdk, last, message

from stretto.cloud import dynamo
from stretto.runs import executions, labels
from stretto.runs.records import Run

CODE = "90817263"


def start(app, agent, payload):
    return app.api("POST", "/v1/runs", json={"agent": agent, "payload": payload}).json()["run_id"]


def run(app, agent, payload):
    return app.finished(start(app, agent, payload))


def test_the_first_value_stays_through_a_crash_and_a_rerun(app, provider):
    look_up = [calls(("look_up", {"account": name})) for name in ("A-1", "A-2")]
    provider.script(look_up[0], calls(("crash", {})), look_up[1], says("Done"), says("Again"), says("Third"))
    first = run(app, "helper", json.dumps({"customer": " Dóra 😀 "}))
    rerun = app.finished(app.api("POST", f"/v1/runs/{first['run_id']}/rerun").json()["run_id"])
    by_middleware = run(app, "helper", {"account": 42.0, "customer": {"not": "a value"}})

    assert first["labels"] == rerun["labels"] == {"customer": "Dóra 😀", "account": "A-1", "agent": "helper"}
    assert ids(app, label_account="A-1") == ids(app, label_customer="Dóra 😀") == [rerun["run_id"], first["run_id"]]
    assert ids(app, label_account="A-2") == []
    assert [row["labels"] for row in rows(app, label_account="42")] == [{"account": "42", "agent": "helper"}]
    assert by_middleware["labels"]["account"] == "42"
    # The call that the crash cut short has an unknown outcome.
    assert ids(app, label_account="A-1", has_errors="true") == [first["run_id"]]


def test_children_and_a_scheduled_grandchild_inherit_labels(app):
    parent = run(app, "delegate", {"customer": "ivo", "deeper": True})

    grandchild, child, root = rows(app, label_customer="ivo")

    assert (grandchild["status"], grandchild["parent_run_id"]) == ("scheduled", child["run_id"])
    assert root["run_id"] == parent["run_id"]
    assert grandchild["labels"] == child["labels"] == {"customer": "ivo", "agent": "delegate"}
    assert grandchild["release"] == parent["release"]
    assert ids(app, label_customer="someone else") == []


def test_a_redacted_value_finds_its_run_and_never_enters_the_table(app, provider):
    provider.script(lambda _: says("Done"))
    address = "dora@example.com"
    accepted = app.api("POST", "/v1/runs", json={"agent": "private", "payload": {"customer": address}})
    hidden = app.finished(accepted.json()["run_id"])
    rerun = app.finished(app.api("POST", f"/v1/runs/{hidden['run_id']}/rerun").json()["run_id"])
    run(app, "private", {"customer": "C-7", "text": address})
    passed_on = run(app, "echo", {"customer": "[EMAIL_REDACTED]"})

    found = rows(app, label_customer=address)
    (kept,) = rows(app, label_customer="C-7")

    assert [row["run_id"] for row in found] == [rerun["run_id"], hidden["run_id"]]
    for row in found:
        assert (row["labels"]["customer"], row["input_preview"]) == (None, '{"customer":"[EMAIL_REDACTED]"}')
    assert (kept["labels"]["customer"], "[EMAIL_REDACTED]" in kept["input_preview"]) == ("C-7", True)
    assert "customer" not in passed_on["labels"]
    assert ids(app, label_customer=address, where=f"input.customer == '{address}'") == []
    assert address not in json.dumps([accepted.text, app.table()])


@pytest.mark.parametrize("agent", ["line", pytest.param("helper", marks=pytest.mark.soak)])
def test_a_sensitive_answer_can_be_neither_read_nor_guessed(app, provider, agent):
    child = ("trigger_agent", {"agent_name": "echo", "payload": {"customer": CODE}})
    provider.script(calls(("get_code", {})), calls(("look_up", {"account": CODE}), child), says(f"It is {CODE}"))
    run_id = start(app, agent, {"note": "Sign in"})
    app.decide(app.pending(1)[0], "approve", response=CODE)
    since = {"created_after": app.finished(run_id)["created_at"][:19]}

    assert CODE not in json.dumps([app.table(), rows(app)])
    assert labels.hash_of("account", CODE) not in json.dumps(app.table())
    assert ids(app, label_account=CODE) == ids(app, label_customer=CODE) == []
    guesses = f"input.customer == '{CODE}' or context.account == '{CODE}' or '{CODE}' in output"
    assert ids(app, where=guesses, **since) == []
    assert run_id in ids(app, where="context.account == '[SENSITIVE]'", **since)
    assert rows(app, agent="echo", **since)[0]["input_preview"] == '{"customer":"[SENSITIVE]"}'


@pytest.mark.slow
def test_an_answer_that_repeats_the_input_is_masked_in_the_list_from_then_on(app, provider):
    provider.script(calls(("get_code", {})), calls(("refund", {"cents": 1})), says("Done"))
    run_id = start(app, "helper", {"customer": "55512345"})
    app.decide(app.pending(1)[0], "approve", response="55512345")
    (refund,) = app.pending(1)

    (row,) = rows(app, label_customer="55512345")

    assert row["labels"]["customer"] is None
    assert row["input_preview"] == refund["input_preview"] == '{"customer":"[SENSITIVE]"}'
    app.decide(refund, "reject")
    # A person's refusal is no failure of the tool.
    assert app.finished(run_id)["has_errors"] is False


@pytest.mark.slow
def test_long_values_and_large_payloads_leave_the_record_small(app):
    long = "é" * 5000
    run_id = run(app, "echo", {"customer": long, "pad": "x" * 300_000})["run_id"]

    (row,) = rows(app, id_prefix=run_id)

    assert row["labels"]["customer"] == long[:199] + "…"
    assert row["input_preview"] == ('{"customer":"' + long)[:199] + "…"
    assert len(json.dumps(app.record(run_id), ensure_ascii=False).encode()) < 2500
    for value, text in [(True, "true"), (1.5, "1.5"), ("a#b&c=d/" + "y" * 300, "a#b&c=d/" + "y" * 300)]:
        assert [run(app, "echo", {"customer": value})["run_id"]] == ids(app, label_customer=text)
    assert ids(app, label_customer="a#b&c=d/" + "y" * 299) == []
    assert run(app, "echo", '{"customer": "\\ud800"}')["labels"]["customer"] == "\ud800"


@pytest.mark.slow
def test_a_dropped_run_is_found(app):
    holder = start(app, "single", {"customer": "una"})
    eventually(lambda: spans(app.get(holder), "tool"))
    dropped = start(app, "single", {"customer": "una"})
    assert [row["has_errors"] for row in rows(app, label_customer="una")] == [False, False]
    app.release("go")
    app.finished(holder)

    assert ids(app, label_customer="una") == [dropped, holder]
    assert ids(app, label_customer="una", status="cancelled") == [dropped]


@pytest.mark.slow
def test_a_sessions_turn_takes_the_most_messages_beside_its_labels(app, provider):
    provider.script(lambda _: says("Fine"))
    sdk = Sdk(app.stack.url, app.stack.api_key)
    session = sdk.session("helper", metadata={"shop": "north"}, initial_events=[message("Hi")] * 25)
    sdk.wait_for_idle(session)

    assert [row["session_id"] for row in rows(app, label_shop="north")] == [session.id]
    assert ask(app, path="/v1/agent-sessions", label_shop="north").json()["data"] == []


@pytest.mark.slow
def test_saved_agents_get_the_sessions_labels_and_a_thread_inherits_its_coordinators(app, provider):
    asking = calls(("send_to_agent", {"agent": "member", "message": "Hi"}))
    provider.script(lambda seen: asking if "ines" in last(seen)["content"] else says("Fine"))
    sdk = Sdk(app.stack.url, app.stack.api_key)
    lead = sdk.coordinator(member := sdk.agent("member"))
    session = sdk.session(lead, metadata={"shop": "south"}, initial_events=[message('{"customer": "ines"}')])
    sdk.wait_for_idle(session)

    assert [row["agent_name"] for row in rows(app, label_shop="south")] == [lead.id, member.id, lead.id]
    assert [row["agent_name"] for row in rows(app, label_customer="ines")] == [member.id, lead.id]


@pytest.mark.soak
def test_a_rule_that_is_deployed_while_a_run_waits_hides_its_label(app, provider):
    provider.script(says("Done"))
    address = "late@example.com"
    with app.stack.operated():
        label = labels.as_stored({"customer": labels.Label(labels.hash_of("customer", address), address)})
        accepted = Run(str(uuid.uuid4()), "private", json.dumps({"customer": address}), labels=label)
        dynamo.apply(accepted.insert({}), *labels.entries(accepted))
        executions.start(accepted)
    app.finished(accepted.run_id)

    (row,) = rows(app, label_customer=address)

    assert (row["labels"]["customer"], row["input_preview"]) == (None, '{"customer":"[EMAIL_REDACTED]"}')
