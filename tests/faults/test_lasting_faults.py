"""Faults that do not pass by the next try: outages of minutes, throttling, denied calls and missing resources."""

import contextlib
import json
import random
import time
from unittest import mock

import pytest
from tests.connectors.helpers import connector
from tests.support.app import eventually, spans
from tests.support.faults import aborted, call_of, error, failing, throttled, unavailable
from tests.support.projects import llm_agent, tool_agent
from tests.support.provider import calls, says
from werkzeug import Response

from stretto.cloud import dynamo
from stretto.cloud.aws import Resource
from stretto.runs import records

pytestmark = pytest.mark.slow

TOOLS = {
    "tools/t.py": """
        import probe

        def echo(payload): return "echoed"
        def large(payload): return "x" * 10_000
        def refund(): probe.mark("refund")

        def hold():
            probe.mark("holding")
            probe.wait_for("go")
            return "held"
    """
}
KEYED = {"concurrency": {"key": "k"}, "max_concurrent_runs": 10}
TABLE_CALLS = ("GetItem", "Query", "PutItem", "UpdateItem", "DeleteItem", "TransactWriteItems", "BatchGetItem")


def wish(request):
    return json.loads(request.body["messages"][1]["content"])["do"]


def asked(provider, name):
    return sum(wish(request) == name for request in provider.requests)


def refusals(app):
    """The metric behind the alarm, with the dimension that the alarm names."""
    return app.stack.log.read_text().count(f'"service":"{app.stack.prefix}","Refusals":[1')


def ended(app, run_id):
    """From the list, which needs neither the bucket nor the sealing key."""
    eventually(lambda: not app.is_under_way(run_id))
    return next(run for run in app.runs() if run["run_id"] == run_id)


@contextlib.contextmanager
def without_data_table(app):
    from moto.dynamodb.models import dynamodb_backends

    tables = dynamodb_backends["123456789012"][app.stack.region].tables
    with mock.patch.dict(tables):
        del tables[app.stack.ids[Resource.DATA_TABLE]]
        yield


def test_a_permanent_error_fails_its_run_by_action_and_resource_and_frees_the_key(app, provider):
    cleanup = {"middleware/desk.py": "import probe\ndef cleanup(run): probe.mark(run['status'])"}
    app.deploy(TOOLS, cleanup, llm_agent("desk", tools=["db_insert"], **KEYED), tool_agent("large", "t.large", **KEYED))
    replies = {"insert": calls(("db_insert", {"collection": "notes", "documents": [{}]})), "ramble": says("x" * 40_000)}
    provider.script(lambda request: replies.get(wish(request), says("fine")))
    bucket = app.stack.ids[Resource.BUCKET]

    with without_data_table(app), failing(app.stack, "s3 PUT"):
        expected = {
            app.start("desk", {"k": 1, "do": "insert"}): ("dynamodb:Query", app.stack.ids[Resource.DATA_TABLE]),
            app.start("desk", {"k": 2, "do": "ramble"}): ("s3:PutObject", f"{bucket}/runs/"),
            app.start("large", {}): ("s3:PutObject", f"{bucket}/runs/"),
        }
        following = [app.start("desk", {"k": key, "do": "talk"}) for key in (1, 2)]

        for run_id, (action, resource) in expected.items():
            run = ended(app, run_id)
            assert run["status"] == "failed" and f"AWS refused {action} on {resource}" in run["error"]
        assert [app.finished(run_id)["output"] for run_id in following] == ["fine", "fine"]

    assert (asked(provider, "insert"), asked(provider, "ramble")) == (1, 1)
    assert sorted(app.marks()) == ["completed", "completed", "failed", "failed"]
    eventually(lambda: not app.held())


@pytest.mark.parametrize(
    ("operation", "named"),
    [
        ("lambda POST", "lambda:InvokeFunction"),
        ("s3 GET", "s3:GetObject"),
        pytest.param("GetSecretValue", "secretsmanager:Get", marks=pytest.mark.soak),
    ],
)
def test_a_worker_that_is_refused_from_the_start_fails_its_run(app, provider, operation, named):
    app.deploy(llm_agent(fallback_model="openai/gpt-4o", **KEYED))

    with failing(app.stack, operation, by=["worker", "reaper"]):
        run = ended(app, app.start("helper", {"k": 1, "text": "x" * 10_000}))

    assert (run["status"], named in run["error"], provider.requests) == ("failed", True, [])
    eventually(lambda: not app.held())


@pytest.mark.parametrize(
    ("operation", "named"), [("StartExecution", "states:StartExecution"), ("SendMessage", "sqs:SendMessage")]
)
def test_a_run_that_cannot_be_dispatched_fails_once_the_refusal_has_lasted(app, operation, named):
    app.deploy(TOOLS, tool_agent("echo", "t.echo", **KEYED))

    with failing(app.stack, operation):
        run_id = app.start("echo", {"k": operation})
        refused_at = eventually(lambda: app.record(run_id).get("refused_at"))
        with app.stack.operated():
            dynamo.apply_if_possible(records.update(run_id, {"refused_at": refused_at - 45, "due_at": 1}))
        app.sweep()

    run = app.finished(run_id)
    assert (run["status"], f"AWS refused {named} on " in run["error"]) == ("failed", True)
    assert not [item for item in app.table() if item["pk"].startswith("key#") and item.get("run_id") == run_id]


def test_a_refused_call_that_a_parked_run_does_not_need_leaves_it_alone(app, provider):
    app.deploy(TOOLS, llm_agent(tools=["t.refund"], approval={"tools": ["t.refund"]}))
    provider.script(calls(("refund", {})), says("done"))
    run_id = app.start()
    eventually(lambda: app.is_parked(run_id))

    with failing(app.stack, "StartExecution") as refused:
        app.set_due(run_id, 1)
        app.sweep()

    assert refused and "refused_at" not in app.record(run_id)


def test_a_denied_runs_table_raises_the_alarm_and_loses_no_finished_work(app, provider):
    app.deploy(TOOLS, llm_agent(tools=["t.*"], **KEYED))
    denied = []

    def answer(request):
        if request.tool_results:
            return says("done")
        if wish(request) == "refund":
            eventually(lambda: denied)
        return calls((wish(request), {}))

    provider.script(answer)
    runs = [app.start("helper", {"k": name, "do": name}) for name in ("hold", "refund")]
    eventually(lambda: app.marks() and len(provider.requests) == 2)
    before = refusals(app)

    with failing(app.stack, *TABLE_CALLS) as refused:
        # The call in flight outlasts a poll of its journal.
        eventually(lambda: len(refused) >= 3)
        denied.append(True)
        app.release("go")
        eventually(lambda: refusals(app) >= before + 6)
        assert all(map(app.is_under_way, runs))

    for run_id in runs:
        run = app.finished(run_id)
        assert (run["output"], [span["status"] for span in spans(run, "tool")]) == ("done", ["ok"])
    assert (sorted(app.marks()), len(provider.requests)) == (["holding", "refund"], 4)


def test_a_release_that_keeps_failing_backs_off_and_delivers_once(app):
    hook = connector("hook", "webhook", "outbound", ["guarded"], outbound_url="http://127.0.0.1/never-called")
    agent = llm_agent("guarded", guardrails={"input": [{"type": "pii", "mode": "redact"}]})
    stop = "from stretto import StopProcessing\ndef before(content): raise StopProcessing('done')"
    app.deploy(agent, {"middleware/guarded.py": stop}, hook, connector("in", "webhook", agents=["guarded"]))

    with failing(app.stack, "s3 DELETE"):
        run_id = app.run("in")["run_id"]
        app.all_states(run_id)
        with failing(app.stack, "SendMessage") as sent_again:
            app.set_due(run_id, time.time() - 1)
            assert app.sweep() == {"failed": 1}
        assert (sent_again, app.record(run_id)["due_at"] > time.time()) == ([], True)

    app.set_due(run_id, time.time() - 1)
    app.sweep()
    assert app.due_runs() == []


def test_a_function_that_lambda_cannot_start_counts_as_refused(app):
    app.deploy(llm_agent())
    before = refusals(app)

    with failing(app.stack, "lambda POST", answer=lambda _: error("KMSAccessDeniedException", 502)):
        run_id = app.start()
        eventually(lambda: refusals(app) > before or "Park" in app.states(run_id))
        assert "Park" not in app.states(run_id)


def test_a_lost_answer_to_one_calls_start_does_not_lose_anothers_result(app, provider):
    hook = "import probe\ndef before(tool_name, params):\n    if tool_name == 'refund': probe.wait_for('late')"
    app.deploy(TOOLS, {"hooks/helper.py": hook}, llm_agent(tools=["t.*"]))
    provider.script(calls(("hold", {}), ("refund", {})), says("done"))
    run_id, emulator, lost = app.start(), app.stack.aws_app, []
    eventually(app.marks)

    def endpoint(environ, start_response):
        if lost or (call_of(environ) or "   ")[2] != "PutItem":
            return emulator(environ, start_response)
        lost.append(Response.from_app(emulator, environ, buffered=True))
        return aborted(None)(environ, start_response)

    with mock.patch.object(app.stack, "aws_app", endpoint):
        app.release("late")
        eventually(lambda: lost)
        app.release("go")
        run = app.finished(run_id)

    assert [(span["name"], span["status"]) for span in spans(run, "tool")] == [("hold", "ok"), ("refund", "unknown")]


def test_an_outage_of_slow_answers_does_not_count_towards_the_timeout(app, provider):
    app.deploy(TOOLS, llm_agent(tools=["t.*"], timeout=30))
    provider.script(calls(("hold", {})), says("done"))
    run_id = app.start()
    eventually(app.marks)

    with failing(app.stack, answer=lambda operation: time.sleep(5) or unavailable(operation)):
        app.release("go")
        time.sleep(40)

    run = app.finished(run_id)
    assert (run["status"], [span["output"] for span in spans(run, "tool")]) == ("completed", ["held"])


def work_through(app, provider, fault, seconds):
    """Begin `fault` while one run is in a tool, one is at the model, one awaits approval, and one awaits a key."""
    app.deploy(TOOLS, llm_agent(tools=["t.*"], approval={"tools": ["t.refund"]}, **KEYED))
    begun = []

    def answer(request):
        if wish(request) == "ramble":
            eventually(lambda: begun)
            return says("x" * 40_000)
        return says("done") if request.tool_results or wish(request) == "talk" else calls((wish(request), {}))

    provider.script(answer)
    wishes = ((1, "hold"), (2, "ramble"), (3, "refund"), (1, "talk"))
    runs = [app.start("helper", {"k": key, "do": name}) for key, name in wishes]
    (approval,) = app.pending(1)
    eventually(lambda: app.marks() and len(provider.requests) == 3)

    with fault as refused:
        begun.append(True)
        time.sleep(seconds / 2)
        app.release("go")
        time.sleep(seconds / 2)
    app.decide(approval, "approve")

    assert len(refused) > 10
    finished = [app.finished(run_id) for run_id in runs]
    assert [run["status"] for run in finished] == ["completed"] * 4
    assert [span["status"] for run in finished for span in spans(run, "tool")] == ["ok", "ok"]
    assert (app.marks(), [asked(provider, name) for _, name in wishes]) == (["holding", "refund"], [2, 1, 2, 1])
    assert finished[3]["started_at"] >= finished[0]["ended_at"]


@pytest.mark.soak
def test_every_service_is_down_for_minutes(app, provider):
    work_through(app, provider, failing(app.stack, answer=unavailable), 150)


def test_the_table_throttles_most_calls_for_a_minute(app, provider):
    chance = random.Random(1)
    work_through(
        app, provider, failing(app.stack, *TABLE_CALLS, answer=throttled, when=lambda: chance.random() < 0.85), 60
    )
