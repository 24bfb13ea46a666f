"""Budgets that do not depend on the calendar: for a run, or of no dollars at all."""

import itertools
import json

import pytest
from tests.features.spend.helpers import TOOLS, conflict, figures, held, settings, subscribed, sweep, usage, working
from tests.support import faults
from tests.support.app import eventually, spans
from tests.support.projects import MODEL, llm_agent, pipeline, tool_agent
from tests.support.provider import Answer, calls, says
from tests.support.sdk import last, message

from stretto.cloud import dynamo
from stretto.cloud.dynamo import RUNS
from stretto.features.voice import dialing, line
from stretto.runs.journal import events

SEARCH = {"tavily/search": {"call": 1}}
GUARD = """
from connic.tools import web_search

async def check(content, context):
    try:
        await web_search("news")
    except BaseException:
        pass
    return True
"""


@pytest.fixture(autouse=True)
def no_counters(app):
    app.forget_runs()


def searching(provider):
    provider.script(lambda seen: working(seen) if seen.format else Answer(raw={"results": []}))
    return {".env": f"TAVILY_API_KEY=dummy\nTAVILY_API_BASE={provider.url}\n"}


def test_a_limit_fails_the_whole_tree_and_no_code_can_swallow_it(app, provider):
    topics = {"type": "topic_restriction", "mode": "warn", "config": {"allowed_topics": ["news"]}}
    app.deploy(
        settings(
            {"per": "run", "usd": 2.5, "agents": ["line", "starter", "searcher"], "name": "small"},
            {"per": "day", "usd": 0, "agents": ["judged"]},
            {"per": "month", "usd": 0, "agents": ["guarded"], "action": "hold"},
            {"per": "run", "usd": 9, "agents": ["watcher"], "action": "alert"},
            prices=SEARCH,
        ),
        TOOLS | searching(provider) | {"guardrails/look.py": GUARD},
        llm_agent(tools=["t.step"]),
        llm_agent("local", model="openai/home-made"),
        llm_agent("judged", guardrails={"input": [topics]}),
        llm_agent("guarded", guardrails={"input": [{"type": "custom", "name": "look", "mode": "block"}]}),
        pipeline("line", ["helper", "helper"]),
        tool_agent("starter", "t.start"),
        tool_agent("watcher", "t.start"),
        tool_agent("searcher", "t.search"),
    )
    assert app.run("helper", {"replies": 4})["cost_usd"] == 4

    # The first step takes three dollars, so the second may not call at all.
    assert "The budget 'small' is used up: $3 of $2.50" in app.run("line", {"replies": 3})["error"]
    assert len(provider.requests) == 7
    searcher = app.run("searcher", {"times": 6})
    assert (searcher["status"], searcher["cost_usd"], len(provider.requests)) == ("failed", 3, 10)

    assert "'$0 a day for judged' is used up" in app.run("judged")["error"]
    assert "cannot be held inside the project's own code" in app.run("guarded")["error"]
    unpriced = app.run("starter", {"agent": "local", "payload": "Hi"})["output"]
    assert "openai/home-made has no price" in unpriced["error"]
    assert len(provider.requests) == 10
    assert app.run("watcher", {"agent": "local", "payload": "Hi"})["output"]["response"] == "Done"

    # What code has paid for is stored while the code is still at work.
    run_id = app.start("searcher", {"times": 1, "waits": True})
    eventually(app.marks)
    assert app.get(run_id)["cost_usd"] == 1

    # A server that counts no tokens would be free at any price.
    provider.script(says("Done", usage={"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}))
    assert f"the cost of a call to {MODEL} is unknown" in app.run("line")["error"]


def test_a_held_run_parks_until_a_deployment_raises_the_limit(app, provider):
    def deploy(usd):
        return app.deploy(
            settings({"per": "run", "usd": usd, "action": "hold"}, prices=SEARCH),
            TOOLS | searching(provider),
            llm_agent(tools=["t.step"], concurrency={"key": "customer"}, max_concurrent_runs=1),
            llm_agent("curious", tools=["web_search"]),
            pipeline("line", ["helper"]),
        )

    deploy(1)
    provider.script(calls(("web_search", {"query": "news"})), working)
    curious = held(app, app.start("curious"))["run_id"]
    keyed = held(app, app.start(payload={"customer": "ann", "replies": 2}))
    assert (keyed["status"], keyed["waiting_for"]["type"], keyed["cost_usd"]) == ("queued", "budget", 1)
    # These get the agent's only slot.
    cancelled = held(app, app.start(payload={"customer": "bob", "replies": 2}))["run_id"]
    parent = held(app, app.start("line", {"customer": "cy", "replies": 2}))
    waiting = [curious, keyed["run_id"], parent["run_id"], parent["waiting_for"]["run_id"]]
    held(app, waiting[-1])

    assert {run["run_id"] for run in app.runs(status="queued", where="held")} == {*waiting, cancelled}

    sweep(app, *waiting)
    app.api("POST", f"/v1/runs/{cancelled}/cancel")
    assert app.finished(cancelled)["status"] == "cancelled"
    assert app.states(keyed["run_id"]).count("Park") == 1
    for run_id in waiting:
        pauses = [item["events"] for item in app.stored_items(run_id) if "for a budget" in item.get("events", "")]
        assert '"counts_as_work":false' in pauses[-1]

    deploy(3)
    sweep(app, *waiting)
    runs = [app.finished(run_id) for run_id in waiting]
    assert figures(runs, "status", "cost_usd") == [
        ("completed", 3),
        ("completed", 2),
        ("completed", 0),
        ("completed", 2),
    ]
    assert [span["output"] for span in spans(runs[0], "tool")] == [{"results": []}]


def test_an_alert_stops_nothing_and_is_sent_once_even_after_a_crash_and_an_outage(app, provider):
    alert = {"per": "run", "usd": 1, "action": "alert"}
    app.deploy(settings(alert, alert | {"usd": 9, "action": "fail"}), TOOLS, llm_agent(tools=["t.step", "t.crash"]))
    with subscribed(app.stack) as published:
        provider.script(calls(("crash", {"name": "first"})), calls(("step", {})), says("Done"))
        crashed = app.run(payload={"customer": "ann"})
        assert (crashed["output"], crashed["cost_usd"]) == ("Done", 3)

        provider.script(working)
        with faults.failing(app.stack, "sns POST", by=["worker"], answer=faults.aborted) as refused:
            unheard = app.run()["run_id"]
            eventually(lambda: not app.stack.functions["worker"].busy)
        assert refused
        with app.stack.operated():
            for claim in (item for item in app.table() if "claimed_until" in item):
                dynamo.apply_if_possible(
                    RUNS.update(
                        {"pk": claim["pk"], "sk": claim["sk"]}, {"claimed_until": 1}, "attribute_exists(#claimed_until)"
                    )
                )
        sweep(app, unheard)

        assert figures(usage(app), "cost_usd") == [(4,)]
        assert figures(published(), "type", "run_id", "spent_usd") == [
            ("budget.reached", crashed["run_id"], 1),
            ("budget.reached", unheard, 1),
        ]


def test_a_voice_call_is_priced_and_ends_at_its_limit(app, monkeypatch):
    # The test reports in the voice service's place.
    monkeypatch.setitem(app.stack.functions["api"].settings, dialing.URL_VARIABLE, "ws://voice.invalid")
    model = "openai/gpt-realtime"
    app.deploy(
        settings({"per": "run", "usd": 2}, prices={model: {"input": 0, "output": 1_000_000}}),
        llm_agent("phone", model=model, voice_config={"voice": "marin"}),
        {".env": "OPENAI_API_KEY=unused"},
    )
    run_id = app.api("POST", "/v1/calls", json={"agent": "phone"}).json()["run_id"]
    reply = events.ModelReplied(model=model, began=0, message={"role": "assistant", "content": "Hi"}, output_tokens=1)
    with app.stack.operated():
        # In one write, so that two replies are still unread when the run ends.
        line.beat(
            run_id,
            *(
                RUNS.put({"pk": f"call#{run_id}", "sk": f"report#{number:08d}", "message": json.dumps(reply.to_json())})
                for number in range(1, 5)
            ),
        )
    run = app.finished(run_id)

    assert ("used up: $2 of $2" in run["error"], run["cost_usd"]) == (True, 4)
    assert sum(item.get("spent", 0) for item in app.table() if item["pk"].startswith("budget#")) == 4 * 10**12


@pytest.mark.soak
@pytest.mark.parametrize("fault", ["kill before", "kill after", "lose the answer"])
def test_a_fault_at_any_transaction_neither_loses_nor_repeats_a_charge_or_a_count(app, provider, fault):
    app.deploy(settings({"per": "run", "usd": 9}), TOOLS, llm_agent(tools=["t.step"]))
    provider.script(working)
    runs = []
    for occurrence in range(1, 8):
        point = faults.Point("worker", "TransactWriteItems", occurrence)
        with faults.Injector(app, point, fault).installed():
            runs.append(app.run(payload={"customer": f"number {occurrence}", "replies": 2}))
            eventually(lambda: not app.due_runs())

    assert figures(runs, "output", "cost_usd") == [("Done", 2)] * 7
    assert figures(usage(app, "label.customer"), "runs", "cost_usd") == [(1, 2)] * 7
    assert sum(item["spent"] for item in app.table() if item["pk"].startswith("budget#")) == 14 * 10**12


@pytest.mark.soak
def test_a_reply_whose_charge_keeps_meeting_others_is_stored_in_the_end_and_not_asked_for_again(app, provider):
    app.deploy(settings({"per": "run", "usd": 9}), llm_agent())
    provider.script(working)
    # More than one write retries, so the worker has to salvage it.
    numbers = itertools.count()
    busy = {"by": ["worker"], "answer": conflict, "when": lambda: provider.requests and next(numbers) < 15}
    with faults.failing(app.stack, "TransactWriteItems", **busy):
        run = app.run()

    assert (run["output"], run["cost_usd"], len(provider.requests)) == ("Done", 1, 1)
    assert [item["spent"] for item in app.table() if item["pk"].startswith("budget#")] == [10**12]


@pytest.mark.soak
def test_a_held_run_keeps_its_key_and_its_conversation_and_an_approval_is_decided_meanwhile(app, provider):
    def deploy(usd):
        shared = {"concurrency": {"key": "customer"}, "session": {"key": "input.customer"}}
        app.deploy(
            settings({"per": "run", "usd": usd, "action": "hold"}, prices=SEARCH),
            TOOLS | searching(provider),
            llm_agent(tools=["t.step", "web_search"], approval={"tools": ["t.step"]}, **shared),
        )

    deploy(1)
    provider.script(calls(("step", {}), ("web_search", {"query": "news"})), says("Done"))
    first, second = (app.start(payload={"customer": "ann"}) for _ in range(2))
    assert held(app, first)["waiting_for"]["type"] == "person"
    (approval,) = app.pending(1)
    app.api("POST", f"/v1/approvals/{approval['id']}", json={"decision": "approve"})
    eventually(lambda: (app.get(first)["waiting_for"] or {}).get("type") == "budget")
    assert app.get(second)["waiting_for"] == {"type": "key", "until": None, "run_id": first}

    provider.script(lambda seen: says("Done") if seen.format else Answer(raw={"results": []}))
    deploy(9)
    sweep(app, first)
    assert figures([app.finished(first), app.finished(second)], "output", "cost_usd") == [("Done", 3), ("Done", 1)]


@pytest.mark.soak
def test_a_coordinators_budget_covers_its_threads_and_a_saved_agent_needs_a_price(app, provider):
    def post(path, **body):
        return app.api("POST", f"/v1/{path}", json=body).json().get("id")

    app.deploy(settings(), llm_agent())
    member = post("agents", name="member", model="openai/home-made")
    lead = post("agents", name="lead", model=MODEL, callable_agents=[member])
    app.deploy(settings({"per": "run", "usd": 9, "agents": [lead]}), llm_agent())
    delegating = calls(("send_to_agent", {"agent": "member", "message": "Hi"}))
    provider.script(lambda seen: delegating if last(seen)["content"] == "Ask" else says("Fine"))
    session = post("sessions", agent=lead, environment_id=post("environments", name="shop"))
    post(f"sessions/{session}/events", events=[message("Ask")])

    (turn,) = eventually(lambda: app.runs(agent=member))
    assert "openai/home-made has no price" in app.finished(turn["run_id"])["error"]
    assert {seen.body["model"] for seen in provider.requests} == {"gpt-4o-mini"}
