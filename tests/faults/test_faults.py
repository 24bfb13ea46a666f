"""One fault at one AWS call of a run with a key, a slot, a child, a schedule, an approval, a session,
a redacted input, a label and a budget.

The calls are listed by watching a clean pass, so a new call is covered as soon as it is made.
`make test` tries a seeded sample, and `make faults` tries every fault at every call.
"""

import json
import os
import random
import time
import uuid
from collections import Counter

import pytest
from tests.support.app import PATIENCE_SECONDS, App, eventually, spans
from tests.support.clock import DAY, stack_with_clock
from tests.support.faults import FAULTS, Injector
from tests.support.projects import MODEL, llm_agent, tool_agent
from tests.support.provider import calls, says

pytestmark = pytest.mark.slow

EXHAUSTIVE = os.environ.get("FAULTS") == "all"
SAMPLE_PER_FAULT = 2
# A pass mostly waits, so the whole is divided among more processes than there are cores.
SHARES = 6 if EXHAUSTIVE else 1
READS = ("GetItem", "Query", "GetSecretValue")
TOOLS = {
    "tools/t.py": """
        import probe

        def refund(case: str): probe.mark(f"{case} refund")
        def check(payload): probe.mark(f"{payload['case']} check")
        def remind(payload): probe.mark(f"{payload['case']} remind")
    """
}
DESK = llm_agent(
    "desk",
    tools=["t.refund", "trigger_agent", "trigger_agent_at"],
    concurrency={"key": "customer"},
    approval={"tools": ["t.refund"], "timeout": 7 * DAY},
    retry_options={"initial_delay": 0},
    timeout=DAY,
    session={"key": "input.customer"},
    guardrails={"input": [{"type": "pii", "mode": "redact"}]},
)
# A token costs a dollar, and no pass reaches the limit.
SETTINGS = {
    "stretto.yaml": f"""
        labels: {{customer: input.customer}}
        budgets: [{{per: run, usd: 100000}}]
        prices: {{{MODEL}: {{input: 1000000, output: 1000000}}}}
    """
}
EMAIL = "ada.quill@example.com"


class Scenario:
    """A first run holds the only slot. The main run waits for it, and a last run waits for the main run's key."""

    def __init__(self, app, clock, provider):
        self.app, self.clock, self.case = app, clock, uuid.uuid4().hex
        self.ids = {}
        provider.script(self._answer)

    def _answer(self, request):
        role = json.loads([m for m in request.body["messages"] if m["role"] == "user"][-1]["content"])["role"]
        if role == "first":
            eventually(lambda: "last" in self.ids)
        if role != "main" or len(request.tool_results) == 3:
            return says("done")
        if request.tool_results:
            return calls(("refund", {"case": self.case}))
        payload = {"payload": {"case": self.case}}
        return calls(
            ("trigger_agent", {"agent_name": "check", "timeout_seconds": DAY, **payload}),
            ("trigger_agent_at", {"agent_name": "remind", "delay": {"d": 1}, **payload}),
        )

    def play(self):
        for role, customer in (("first", "a"), ("main", "b"), ("last", "b")):
            self.ids[role] = self._post(role, customer)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while held := self._once_quiet():
            assert time.monotonic() < deadline, held
            self._act()

    def _once_quiet(self):
        quiet = 0
        while quiet < 6:
            time.sleep(0.04)
            quiet = quiet + 1 if self.clock.is_quiet() else 0
        return self.app.held()

    def _post(self, role, customer):
        """As a careful caller would: again and again, with one idempotency key."""
        payload = {"role": role, "customer": customer, "email": EMAIL}
        request = {"json": payload, "headers": {"Idempotency-Key": f"{self.case} {role}"}}
        return eventually(lambda: self.app.webhook("desk", **request).json().get("run_ids"))[0]

    def _act(self):
        """Approve what is pending, or else let time pass."""
        items = self.app.table()
        waiting = [item for item in items if item["sk"] == "run" and "ended_at" not in item]
        if pending := [item for item in items if item.get("status") == "pending"]:
            self.app.decide(pending[0], "approve")
        elif len(waiting) == 1 and (left := waiting[0].get("scheduled_at", 0) - time.time()) > 200:
            self.clock.advance(left - 1.5)
            time.sleep(2)
        else:
            self.clock.advance(50)
            self.app.sweep()

    def check(self):
        first, main, last = (self.app.get(run_id) for run_id in self.ids.values())
        assert [run["status"] for run in (first, main, last)] == ["completed"] * 3
        assert last["started_at"] >= main["ended_at"]
        history = self.app.api("GET", f"/v1/agent-sessions/{main['session_id']}").json()["messages"]
        assert [json.loads(m["content"])["role"] for m in history if m["role"] == "user"] == ["main", "last"]
        assert EMAIL not in json.dumps(self.app.table())
        assert not [key for key in self.app.objects("held/") if key.split("/")[1] in self.ids.values()]
        children = [item for item in self.app.table() if item.get("parent_run_id") == main["run_id"]]
        assert sorted(child["agent_name"] for child in children) == ["check", "remind"]
        self._check_counters()
        ran = Counter(mark.split()[1] for mark in self.app.marks() if mark.startswith(self.case))
        tools = [
            span
            for run in (main, *(self.app.get(child["run_id"]) for child in children))
            for span in spans(run, "tool")
        ]
        assert sorted(span["name"] for span in tools) == [
            "check",
            "refund",
            "remind",
            "trigger_agent",
            "trigger_agent_at",
        ]
        for span in tools:
            if span["name"].startswith("trigger"):
                assert span["status"] == "ok"
            else:
                assert (span["status"], ran[span["name"]]) in (("ok", 1), ("unknown", 1), ("unknown", 0)), span

    def _check_counters(self):
        """Each run and each reply is counted once, and the label finds the children too."""
        runs, table = self.app.runs(), self.app.table()
        cost = sum(run["cost_usd"] for run in runs)
        since = min(run["created_at"] for run in runs)[:10]
        (usage,) = self.app.api("GET", "/v1/usage", params={"from": since}).json()["data"]
        assert (usage["runs"], usage["cost_usd"]) == (5, cost)
        assert sum(item["spent"] for item in table if item["pk"].startswith("budget#")) == cost * 10**12 > 0
        assert len(self.app.runs(**{"label.customer": "b"})) == 4


@pytest.fixture(scope="module")
def play(tmp_path_factory, provider_server):
    folder = tmp_path_factory.mktemp("faults")
    with stack_with_clock(folder, provider_server) as clock, App(clock.stack, folder) as app:
        app.deploy(TOOLS, SETTINGS, DESK, tool_agent("check", "t.check"), tool_agent("remind", "t.remind"))

        def play(point=None, fault=None):
            app.forget_runs()
            scenario = Scenario(app, clock, provider_server)
            with Injector(app, point, fault).installed() as injector:
                scenario.play()
            scenario.check()
            return injector.points

        yield play


@pytest.fixture(scope="module")
def points(play):
    return sorted(play())


def test_the_clean_pass_reaches_every_function_and_service(points):
    assert {point.function for point in points} == {"trigger", "gate", "worker", "model", "reaper", "api"}
    operations = {point.operation for point in points}
    assert {"TransactWriteItems", "StartExecution", "SendTaskSuccess", "SendMessage", "scheduler POST"} <= operations


@pytest.mark.parametrize("share", range(SHARES))
@pytest.mark.parametrize("fault", FAULTS)
def test_no_fault_loses_a_run_repeats_a_tool_or_leaves_anything_held(play, points, fault, share):
    if fault in ("kill after", "lose the answer"):
        # A read changes nothing, so these are the same as "kill before" and "throttle".
        points = [point for point in points if point.operation not in READS]
    # Each point draws its own lot, so one call more or less in the clean pass does not change the whole sample.
    lots = {point: random.Random(f"{fault} {point}").random() for point in points}
    candidates = sorted((point for point in points if int(lots[point] * SHARES) == share), key=lots.get)
    injected = 0
    for point in candidates:
        print(fault, point)
        # How often a call is made can depend on timing, so a pass may miss its point.
        injected += point in play(point, fault)
        if injected == SAMPLE_PER_FAULT and not EXHAUSTIVE:
            break
    print(f"{fault}: injected at {injected} of {len(candidates)} points")
    assert injected >= (len(candidates) // 2 if EXHAUSTIVE else SAMPLE_PER_FAULT)
