"""Budgets for a day or a month, on a stack whose clock starts far from the end of either."""

import itertools
import threading
import time

import pytest
from tests.features.spend.helpers import TOOLS, figures, held, settings, subscribed, sweep, usage, working
from tests.project.helpers import stretto
from tests.support.app import PATIENCE_SECONDS, App
from tests.support.clock import DAY, stack_with_clock
from tests.support.projects import llm_agent, tool_agent

from stretto.features.spend import units
from stretto.runs import labels

pytestmark = pytest.mark.slow


def budgets(app):
    return app.api("GET", "/v1/budgets").json()["data"]


def test_twenty_runs_at_once_stay_within_the_overshoot_with_workers_killed(tmp_path, provider):
    at_once, limit, killed = 20, 30, []
    together, numbers = threading.Barrier(at_once), itertools.count(1)
    tools = {"tools/t.py": "def step(): return 'ok'"}
    before = "import os, probe\ndef before(content, context): return probe.mark(os.getpid()) or content"

    def answer(seen):
        if (number := next(numbers)) <= at_once:
            together.wait(PATIENCE_SECONDS)
        if number == 1:
            # All twenty are waiting for a reply that has been paid for.
            for pid in app.marks()[:3]:
                app.kill_worker(int(pid))
                killed.append(pid)
        if number <= at_once:
            together.wait(PATIENCE_SECONDS)
        return working(seen)

    with stack_with_clock(tmp_path, provider) as clock, App(clock.stack, tmp_path) as app:
        clock.set(units.end_of_month(time.time()) + 10.5 * DAY)
        agent = llm_agent(tools=["t.step"], max_concurrent_runs=at_once)
        app.deploy(settings({"per": "month", "usd": limit}), tools, {"middleware/helper.py": before}, agent)
        provider.script(answer)
        with subscribed(app.stack) as published:
            runs = [app.finished(run_id) for run_id in [app.start(payload={"replies": 99}) for _ in range(at_once)]]
            # A run that ended while another was publishing the notice is left to the sweep.
            sweep(app, *app.due_runs())
            (total,) = usage(app)
            assert len(published()) == 1

        assert all("'$30 a month' is used up" in run["error"] for run in runs)
        spent = sum(run["cost_usd"] for run in runs)
        assert limit <= spent < limit + at_once
        assert len(provider.requests) == spent + len(killed)
        assert (total["runs"], total["failed"], total["cost_usd"]) == (at_once, at_once, spent)
        assert total["tokens"] == sum(run["token_usage"]["total_tokens"] for run in runs)
        assert figures(budgets(app), "spent_usd", "exceeded") == [(spent, True)]


def test_each_customer_has_a_day_of_their_own_and_a_held_run_goes_on_the_next(tmp_path, provider):
    (script := tmp_path / "script.yaml").write_text("replies: {helper: [{text: Done}]}")

    def deploy(usd):
        daily = {"per": "day", "usd": usd, "label": "customer", "action": "hold", "agents": ["starter"]}
        project = settings(daily, {"per": "month", "usd": 99}, prices={"scripted": {"call": 1}})
        app.deploy(project, TOOLS, llm_agent(timeout=600), tool_agent("starter", "t.hand_over"))

    def child_of(customer):
        return app.run("starter", {"customer": customer})["output"]["run_id"]

    with stack_with_clock(tmp_path, provider, script=script) as clock, App(clock.stack, tmp_path) as app:
        clock.set(units.end_of_month(time.time()) + 10.5 * DAY)
        deploy(1)
        with subscribed(app.stack) as published:
            assert [app.finished(child_of(name))["output"] for name in ("ann", "bob", None)] == ["Done"] * 3
            ann, nobody = held(app, child_of("ann")), held(app, child_of(""))
            assert {notice["label_hash"] for notice in published()} == {
                None,
                *(labels.hash_of("customer", name) for name in ("ann", "bob")),
            }
            assert len(published()) == 3 and "ann" not in str(published())
        assert ann["waiting_for"]["until"].startswith(f"{units.day_of(time.time() + DAY)}T00:00:00")
        assert figures(budgets(app), "spent_usd", "exceeded") == [(1, True), (3, False)]

        deploy(2)
        sweep(app, ann["run_id"], nobody["run_id"])
        assert [app.finished(run["run_id"])["output"] for run in (ann, nobody)] == ["Done"] * 2
        last = held(app, child_of("ann"))["run_id"]

        clock.advance(DAY)
        app.sweep()
        assert app.finished(last)["output"] == "Done"
        table = stretto("budgets", "--url", app.stack.url, STRETTO_API_KEY=app.stack.api_key).stdout
        assert [line.split()[-4:] for line in table.splitlines()[1:]] == [
            ["2.0000", "1.0000", "hold", "no"],
            ["99.0000", "6.0000", "fail", "no"],
        ]
        assert figures(usage(app, "day", agent="helper"), "runs") == [(5,), (1,)]
