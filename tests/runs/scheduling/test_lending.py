"""The runs of one tree share a key or a session, and never work under it at once."""

import pytest
from tests.support.app import eventually, spans
from tests.support.plans import follow_plan
from tests.support.projects import llm_agent, tool_agent

from stretto.cloud import dynamo
from stretto.runs import records
from stretto.runs.ending import erasure

pytestmark = pytest.mark.slow

TOOLS = {
    "tools/t.py": """
        import asyncio, time
        import probe
        from stretto.tools import trigger_agent

        def work(name: str, until: str = ""):
            probe.mark(f"{name} in")
            probe.wait_for(until) if until else time.sleep(0.3)
            probe.mark(f"{name} out")

        def guarded(name: str): work(name)

        def tick():
            while True:
                probe.mark("tick")
                time.sleep(0.05)

        async def ask(agent: str, payload: dict, seconds: float = 60, dies: bool = False):
            wait = asyncio.ensure_future(trigger_agent(agent, payload, timeout_seconds=seconds))
            if dies:
                await asyncio.to_thread(probe.wait_for, "die")
                probe.die()
            status = (await wait)["status"]
            work("asker")
            return status

        async def ask_both(first: dict, second: dict):
            waits = (trigger_agent("desk", payload, timeout_seconds=40) for payload in (first, second))
            return [result["status"] for result in await asyncio.gather(*waits)]

        async def relay(payload):
            return await trigger_agent("desk", payload["on"], timeout_seconds=600)
    """
}
SHARED = {"key": {"concurrency": {"key": "k"}}, "session": {"session": {"key": "input.k"}}}
shared = pytest.mark.parametrize("resource", SHARED)


@pytest.fixture
def desk(app, provider, request):
    def deploy(*files, **fields):
        options = {
            "tools": ["t.work", "t.guarded", "t.tick", "t.ask", "t.ask_both", "trigger_agent"],
            "approval": {"tools": ["t.guarded"]},
        }
        agent = llm_agent("desk", **{"max_concurrent_runs": 10, **options, **fields})
        app.deploy(TOOLS, agent, tool_agent("relay", "t.relay"), *files)

    provider.script(follow_plan)
    deploy.payload = lambda *plan, **fields: {"k": request.node.name, "plan": plan, **fields}
    return deploy


def work(name, until=""):
    return ["work", {"name": name, "until": until}]


def trigger(payload, agent="desk"):
    return ["trigger_agent", {"agent_name": agent, "payload": payload, "timeout_seconds": 600}]


def in_turn(*names):
    return [f"{name} {edge}" for name in names for edge in ("in", "out")]


def settled(app):
    eventually(lambda: not app.due_runs())
    assert {run["status"] for run in app.runs()} <= {"completed", "cancelled", "failed"}
    return app.marks()


def let_the_wait_run_out(app, parent):
    """By making the child older, so that no test races a clock. Returns the child."""
    eventually(lambda: app.is_parked(parent))
    child = spans(app.get(parent), "agent")[0]["metadata"]["run_id"]
    with app.stack.operated():
        dynamo.apply(dynamo.RUNS.update(records.key(child), {"created_at": 1}))
    app.end_wait(parent)
    return child


def waits_its_turn(app, run_id):
    return app.record(run_id)["status"] == "queued" and app.is_parked(run_id)


@shared
def test_a_parent_whose_wait_ran_out_works_only_once_its_child_has_stopped(app, desk, resource):
    desk(**SHARED[resource])
    child = desk.payload([work("child 1", "go")], [work("child 2")])
    parent = app.start("desk", desk.payload([trigger(child)], [work("parent")]))
    eventually(app.marks)
    let_the_wait_run_out(app, parent)
    eventually(lambda: len(app.marks()) > 1 or waits_its_turn(app, parent))
    app.release("go")

    assert settled(app) == in_turn("child 1", "parent", "child 2")
    assert "once this one has ended" in spans(app.get(parent), "tool")[0]["output"]["error"]


@shared
def test_an_approved_child_waits_for_the_parent_that_went_on(app, desk, resource):
    desk(**SHARED[resource])
    child, second = desk.payload([["guarded", {"name": "child"}]]), desk.payload([work("second child")])
    app.start("desk", desk.payload([trigger(child)], [trigger(second)], [work("parent", "go")]))
    eventually(lambda: "parent in" in app.marks())
    stranger = app.start("desk", desk.payload([work("stranger")]))
    (approval,) = app.pending(1)

    app.decide(approval, "approve")
    eventually(lambda: "child in" in app.marks() or waits_its_turn(app, approval["run_id"]))
    app.release("go")

    assert settled(app) == in_turn("second child", "parent", "child", "stranger")
    assert app.get(stranger)["status"] == "completed"


def test_a_wait_in_the_projects_code_returns_only_once_the_child_has_stopped(app, desk):
    desk(**SHARED["key"], **SHARED["session"])
    child = desk.payload([work("child 1", "go")], [work("child 2")])
    parent = app.start("desk", desk.payload([["ask", {"agent": "desk", "payload": child, "seconds": 8}]]))
    child_id = eventually(lambda: app.marks() and spans(app.get(parent), "agent"))[0]["metadata"]["run_id"]
    eventually(lambda: not app.record(child_id)["awaited"])
    app.release("go")

    assert settled(app) == in_turn("child 1", "asker", "child 2")


def test_a_parent_that_crashed_while_it_waited_takes_its_key_back(app, desk):
    desk(**SHARED["key"])
    child = desk.payload([work("child 1", "go")], [work("child 2")])
    parent = app.start(
        "desk", desk.payload([["ask", {"agent": "desk", "payload": child, "dies": True}]], [work("parent")])
    )
    eventually(app.marks)
    app.release("die")
    eventually(lambda: len(app.marks()) > 1 or waits_its_turn(app, parent))
    app.release("go")

    assert settled(app) == in_turn("child 1", "parent", "child 2")


def test_the_cleanup_of_a_cancelled_parent_comes_after_its_childs_call(app, desk):
    desk({"middleware/desk.py": "import probe\ndef cleanup(run): probe.mark('cleanup')"}, **SHARED["key"])
    parent = app.start("desk", desk.payload([trigger(desk.payload([["tick", {}]]))]))
    eventually(lambda: app.marks() and app.is_parked(parent))

    app.api("POST", f"/v1/runs/{parent}/cancel")

    marks = settled(app)
    assert marks[marks.index("cleanup") :] == ["cleanup", "cleanup"]


@shared
def test_a_grandchild_keeps_what_it_borrowed_when_the_root_ends(app, desk, resource):
    desk(**SHARED[resource])
    grandchild = desk.payload([work("grandchild 1", "go")], [work("grandchild 2")])
    root = app.start("desk", desk.payload([trigger({"on": grandchild}, "relay")]))
    eventually(app.marks)
    let_the_wait_run_out(app, root)
    app.finished(root)
    stranger = app.start("desk", desk.payload([work("stranger")]))
    (grandchild_id,) = (run["run_id"] for run in app.runs(agent="desk", status="running") if run["parent_run_id"])
    # It has inherited the key's message, or else the stranger has queued for the session.
    eventually(lambda: "receipt" in app.record(grandchild_id) or waits_its_turn(app, stranger) or app.marks()[1:])
    app.release("go")

    assert settled(app) == in_turn("grandchild 1", "grandchild 2", "stranger")


def test_a_late_grandchild_queues_behind_a_stranger_in_the_roots_session(app, desk):
    late = """
        import probe

        def before(content):
            probe.wait_for("late")
            return content
    """
    desk({"middleware/relay.py": late}, **SHARED["session"])
    root = desk.payload([trigger({"on": desk.payload([work("grandchild")])}, "relay")])
    let_the_wait_run_out(app, root_id := app.start("desk", root))
    app.finished(root_id)
    app.start("desk", desk.payload([work("stranger", "go")]))
    eventually(app.marks)
    app.release("late")
    eventually(
        lambda: len(app.marks()) > 1 or any(waits_its_turn(app, run["run_id"]) for run in app.runs(status="queued"))
    )
    app.release("go")

    assert settled(app) == in_turn("stranger", "grandchild")


@pytest.mark.parametrize("key", ["input.k", pytest.param("context.payload.k", marks=pytest.mark.soak)])
def test_siblings_take_turns_in_their_parents_session(app, desk, key):
    desk(session={"key": key})
    children = [desk.payload([work(f"{name}1")], [work(f"{name}2")]) for name in "abc"]

    app.start("desk", desk.payload([trigger(child) for child in children]))

    order = [mark[0] for mark in settled(app)[::4]]
    assert (sorted(order), app.marks()) == (list("abc"), in_turn(*(name + step for name in order for step in "12")))


@pytest.mark.parametrize("child_comes_first", [False, True])
def test_a_key_goes_to_the_child_that_its_holder_is_queued_behind(app, desk, child_comes_first):
    desk(concurrency={"key": "key"}, session={"key": "input.k"})

    def run(key, *plan, **fields):
        return desk.payload(*plan, key=key, **fields)

    children = [trigger(run("q", [work("child")], k="elsewhere")) for _ in range(2)]
    if child_comes_first:
        app.start("desk", run("q", [work("earlier", "go")], k="another"))
        eventually(app.marks)
    parent = app.start("desk", run("p", [work("parent", "on")], children))
    eventually(lambda: "parent in" in app.marks())
    holder = app.start("desk", run("q", [work("holder")]))
    if child_comes_first:
        app.release("on")
        eventually(lambda: app.is_parked(parent))
        app.release("go")
    else:
        eventually(lambda: waits_its_turn(app, holder))
        app.release("on")

    assert [span["output"] for span in spans(app.finished(parent, 90), "agent")] == ["completed"] * 2
    assert settled(app)[-6:] == in_turn("child", "child", "holder")


def test_a_child_that_outlives_its_erased_parent_does_not_bring_it_back(app, desk):
    desk()
    parent = app.start("desk", desk.payload([trigger(desk.payload([work("child", "go")]))]))
    eventually(app.marks)
    child = let_the_wait_run_out(app, parent)
    app.all_states(parent)
    with app.stack.operated():
        erasure.erase(records.load(parent))

    app.release("go")

    assert app.finished(child)["status"] == "completed"
    assert (app.stored_items(parent), app.api("GET", f"/v1/runs/{parent}").status_code) == ([], 404)


def test_two_borrowers_that_outlive_their_parent_get_its_key_and_its_session_in_one_order(app, desk):
    slow = """
        import probe

        def before(content, context):
            if context["payload"].get("slow"):
                probe.mark("slow")
                probe.wait_for("late")
            return content
    """
    desk({"middleware/desk.py": slow}, **SHARED["key"], **SHARED["session"])
    first, second = desk.payload([work("first")], slow=True), desk.payload([["guarded", {"name": "second"}]])
    parent = app.start("desk", desk.payload([trigger(first)], [trigger(second)]))
    eventually(app.marks)
    child = let_the_wait_run_out(app, parent)
    eventually(lambda: not app.record(child)["awaited"])
    app.release("late")
    (approval,) = app.pending(1)
    app.finished(parent)

    app.decide(approval, "approve")

    assert settled(app) == ["slow", *in_turn("second", "first")]


def test_siblings_that_the_projects_code_awaits_share_the_only_slot(app, desk):
    desk(**SHARED["session"], max_concurrent_runs=1)
    children = {name: desk.payload([work(name)]) for name in ("first", "second")}

    run = app.run("desk", desk.payload([["ask_both", children]]))

    assert spans(run, "tool")[0]["output"] == ["completed"] * 2


def test_a_holder_that_gave_way_to_a_child_of_middleware_is_not_coalesced_away(app, desk):
    waiting = """
        import probe
        from stretto.tools import trigger_agent

        async def before(content, context):
            if child := context["payload"].get("child"):
                probe.mark("before")
                probe.wait_for("on")
                await trigger_agent("desk", child, timeout_seconds=600)
            return content
    """
    desk(
        {"middleware/desk.py": waiting},
        concurrency={"key": "key", "on_conflict": "coalesce"},
        session={"key": "input.k"},
    )
    app.start("desk", desk.payload(key="p", child=desk.payload([work("child", "go")], key="q", k="elsewhere")))
    eventually(app.marks)
    holder = app.start("desk", desk.payload([work("holder")], key="q"))
    eventually(lambda: waits_its_turn(app, holder))
    app.release("on")
    eventually(lambda: "child in" in app.marks())

    app.start("desk", desk.payload([work("later")], key="q", k="another"))
    app.release("go")

    assert settled(app) == ["before", *in_turn("child", "holder", "later")]
