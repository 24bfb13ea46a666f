"""What erasure refuses, leaves and reports, and that an erased run's event starts nothing."""

import json
import math
import time
import uuid

import pytest
from tests.cli.terminal import on_terminal, reaching
from tests.connectors.conftest import connect  # noqa: F401
from tests.connectors.helpers import connector, queue_url
from tests.connectors.test_events import ingest
from tests.connectors.websocket.client import items
from tests.connectors.websocket.conftest import sockets  # noqa: F401
from tests.features.erasure import shop
from tests.features.erasure.shop import cancel_and_erase, erase, exists, name, run, stored, traces_of
from tests.support.app import App, eventually
from tests.support.cli import stretto
from tests.support.clock import DAY, stack_with_clock
from tests.support.faults import Injector, failing

from stretto.cloud import dynamo
from stretto.connectors.kind import Queue
from stretto.engine.supervision.takeover import Invocation
from stretto.features.erasure import histories
from stretto.features.erasure.job import Job
from stretto.runs import labels
from stretto.runs.conversations.conversation import Head
from stretto.runs.journal.journal import Journal, Superseded
from stretto.runs.records import Run

SETTINGS = {"stretto.yaml": shop.LABELS}


def delete(app, run_id):
    return app.api("DELETE", f"/v1/runs/{run_id}")


def ids(rows):
    return [row["id"] for row in rows]


def test_an_erased_runs_event_starts_nothing_and_stores_nothing(app):
    secret, headers = name(), {"Idempotency-Key": name()}
    app.deploy(shop.FILES, SETTINGS)
    payload = {"customer": secret, "note": secret * 500}
    by_api = {"json": {"agent": "echo", "payload": payload}, "headers": headers | {"x-api-key": app.stack.api_key}}
    first = app.start("echo", payload, headers=headers), app.http.post("/v1/runs", **by_api).json()["run_id"]
    for run_id in first:
        app.released(run_id)
        assert delete(app, run_id).json() == {"run_id": run_id, "deleted": True}

    assert app.start("echo", payload, headers=headers) == first[0]
    waited = app.webhook("echo", json=payload, headers=headers, params={"wait": "true"})
    assert (waited.status_code, waited.json()["result"]["status"]) == (200, "cancelled")
    assert app.http.post("/v1/runs", **by_api).status_code == 409

    assert [(exists(app, run_id), delete(app, run_id).status_code) for run_id in first] == [(False, 404)] * 2
    assert traces_of(stored(app), secret) == []
    assert app.marks() == ["echo"] * 2
    assert app.api("GET", "/v1/audit", params={"target": first[0]}).json()["data"][0]["action"] == "run.erase"

    for body in ({}, {"label": "customer"}, {"label": "customer", "value": " "}, {"label": "custmer", "value": "a"}):
        assert app.api("POST", "/v1/erasures", json=body).status_code == 400
    assert app.api("DELETE", f"/v1/runs/{first[0]}?dry_run=true").status_code == 400


def test_a_child_waits_for_its_parent_and_a_limited_key_keeps_to_its_agents(app):
    dora, erik = name(), name()
    app.deploy(shop.FILES, SETTINGS)
    # The parent gets its label after it has started its children.
    children = [{"agent": "echo", "customer": dora}, {"agent": "echo", "note": erik}]
    parent = app.start("work", {"note": "a", "children": children, "hold": 1, "then": erik})
    eventually(lambda: "holding" in app.marks())
    (child,) = (row["run_id"] for row in app.runs(**{"label.customer": dora}))

    assert [delete(app, run_id).status_code for run_id in (parent, child)] == [409, 409]
    assert ids(erase(app, label="customer", value=dora, cancel=True)["left"]) == [child]

    app.release("go")
    app.released(parent)
    key = app.api("POST", "/v1/keys", json={"name": name(), "role": "admin", "agents": ["work"]}).json()["key"]
    limited = {"headers": {"x-api-key": key}}
    assert [app.http.delete(f"/v1/runs/{run_id}", **limited).status_code for run_id in (parent, child)] == [403, 404]
    assert app.http.post("/v1/erasures", json={"label": "customer", "value": dora}, **limited).status_code == 403

    answer = erase(app, label="customer", value=dora)
    assert (answer["runs"], ids(answer["related"]), exists(app, parent)) == ([child], [parent], True)
    assert len(erase(app, label="late", value=erik)["runs"]) == 2
    assert traces_of(stored(app), dora, erik) == []


@pytest.mark.slow
def test_a_worker_that_read_a_run_before_it_was_cancelled_cannot_claim_it_half_erased(app):
    app.deploy(shop.FILES)
    with app.stack.operated():
        dynamo.apply((queued := Run(str(uuid.uuid4()), "echo", "{}")).insert({}))
        stale = Journal(queued)
    app.api("POST", f"/v1/runs/{queued.run_id}/cancel")
    # The bucket is first listed once the journal is gone.
    with failing(app.stack, "s3 GET ?list-type", by=["api"]):
        assert delete(app, queued.run_id).is_server_error
    assert [item["sk"] for item in app.table() if item["pk"] == f"run#{queued.run_id}"] == ["run"]

    stale.note(Invocation(time.time() + 60, None, None).claim(), status="running")
    with app.stack.operated(), pytest.raises(Superseded):
        stale.commit()

    assert delete(app, queued.run_id).is_success
    # Its schedule may have fired just before it was cancelled.
    assert not app.stack.functions["trigger"].invoke(json.dumps({"scheduled_run_id": queued.run_id}).encode()).failed


@pytest.mark.slow
def test_a_conversation_loses_only_the_erased_runs_and_waits_for_one_that_uses_it(app, provider):
    dora, erik, slip, room = name(), name(), name(), name()
    app.deploy(shop.FILES, SETTINGS)
    provider.script(shop.parrot)
    run(app, "helper", customer=dora, room=room, note=dora * 3000)
    run(app, "helper", customer=erik, room=room)
    slipped = run(app, "helper", customer=erik, room=room, note=slip)
    busy = app.start("helper", {"customer": erik, "room": room, "note": "please refund it"})
    (approval,) = app.pending(1)

    assert delete(app, slipped).status_code == 409
    assert len(erase(app, label="customer", value=dora)["left"]) == 1

    app.decide(approval, "approve")
    session_id = app.released(busy)["session_id"]
    with app.stack.operated():
        dynamo.apply(Head.read(session_id).update({"stored_summary": json.dumps(f"Somebody said {slip}")}))
    assert delete(app, slipped).is_success
    answer = erase(app, label="customer", value=dora)
    assert (answer["conversations"], ids(answer["related"])) == ([], [session_id])
    assert traces_of(stored(app), dora, slip) == []
    run(app, "helper", customer=erik, room=room)
    asked = [json.loads(m["content"]) for m in provider.requests[-1].body["messages"] if m["role"] == "user"]
    assert [each.get("note") for each in asked] == [None, "please refund it", None]

    # A run that ends during a request can add to a conversation which that request has already deleted.
    late = run(app, "helper", customer=dora, room=room)
    with app.stack.operated():
        histories.remove(Job(math.inf, conversations={session_id}), session_id, {late})
    assert dora not in app.api("GET", f"/v1/agent-sessions/{session_id}").json()["messages"][-1]["content"]


@pytest.mark.parametrize(
    "is_awaited", [pytest.param(False, marks=pytest.mark.slow), pytest.param(True, marks=pytest.mark.soak)]
)
def test_a_run_that_waits_behind_a_cancelled_one_does_not_start(app, provider, is_awaited):
    dora = name()
    app.deploy(shop.FILES, SETTINGS)
    provider.script(shop.parrot)
    mine = {"customer": dora, "room": dora}
    app.start("helper", mine | {"note": "please refund it"})
    app.pending(1)
    if is_awaited:
        app.start("work", {"customer": dora, "note": "a", "children": [mine | {"agent": "helper"}]})
        eventually(lambda: len(app.runs(**{"label.customer": dora})) == 3)
    else:
        app.start("helper", mine)

    cancel_and_erase(app, "customer", dora)

    assert (len(provider.requests), traces_of(stored(app), dora)) == (1, [])


@pytest.mark.slow
def test_a_run_is_counted_before_it_goes_and_the_command_asks_first(app):
    dora = name()
    app.deploy(shop.FILES, SETTINGS, connector("in", "webhook", agents=["echo"]))
    options, environment = reaching(app)
    with failing(
        app.stack,
        "TransactWriteItems",
        when=lambda: any("ended_at" in item and dora in str(item) for item in app.table()),
    ):
        run_id = app.finished(app.start("in", {"customer": dora}))["run_id"]
        assert (delete(app, run_id).status_code, "erasing" in app.record(run_id)) == (503, False)

    for key, exit_code in (("n", 1), ("y", 0)):
        assert exists(app, run_id)
        with on_terminal("runs", "erase", run_id, *options, environment=environment) as terminal:
            terminal.wait_for("Would erase: 1 run.")
            terminal.wait_for("Erase for good?")
            terminal.type(f"{key}\n")
            assert terminal.exit_code() == exit_code
    counted = [item["runs"] for item in app.table() if item["sk"].startswith(labels.hash_of("customer", dora))]
    assert (exists(app, run_id), counted) == (False, [1])


@pytest.mark.soak
def test_queues_buckets_schedules_and_mcp_acknowledge_an_erased_runs_event(app, connect):  # noqa: F811
    secret, url, bucket = name(), queue_url(), name()
    connect(
        connector("kept", "sqs", queue_url=url, keep_until_success=True),
        connector("store", "s3", bucket_name=bucket, include_content=True),
        connector("digest", "cron", schedule="0 0 29 2 *", prompt=secret),
        connector("tools", "mcp", "sync"),
    )
    record = {"messageId": "m", "receiptHandle": "h", "body": secret * 500, "eventSource": "aws:sqs"}
    record |= {
        "eventSourceARN": Queue.at(url).arn("aws"),
        "attributes": {"ApproximateReceiveCount": "1", "SentTimestamp": "1"},
    }
    # It cannot be read, so its run fails on arrival and is set aside.
    unreadable = {"bucket": {"name": bucket}, "object": {"key": secret, "size": 1, "etag": "e", "sequencer": "1"}}
    created = {"id": "1", "source": "aws.s3", "detail-type": "Object Created", "time": "2026-04-21T02:00:00Z"}
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "first", "arguments": {"message": secret}},
    }

    def deliver():
        ingest(app, created | {"detail": unreadable | {"reason": "PutObject"}})
        ingest(app, {"cron": "digest", "scheduled_time": "2028-02-29T00:00:00Z"})
        answer = app.webhook("tools", json=call, headers={"Idempotency-Key": "once"}).json()
        return ingest(app, {"Records": [record]})["batchItemFailures"], answer["result"].get("isError", False)

    deliver()
    assert app.api("GET", "/v1/connectors/store/set-aside").json()["data"]
    runs = [run["run_id"] for run in app.runs(agent="first")]
    for run_id in runs:
        app.released(run_id)
        assert delete(app, run_id).is_success

    assert (len(runs), deliver()) == (4, ([], True))
    assert not any(exists(app, run_id) for run_id in runs)
    assert app.api("GET", "/v1/connectors/store/set-aside").json()["data"] == []
    assert traces_of(stored(app), secret) == []


@pytest.mark.soak
@pytest.mark.parametrize("fault", ["kill before", "kill after"])
def test_a_crash_at_any_write_is_mended_by_a_repeat(app, provider, fault):
    app.deploy(shop.FILES, SETTINGS)
    provider.script(shop.parrot)

    def customer():
        dora = name()
        talk = app.start("helper", {"customer": dora, "room": dora, "note": f"please refund {dora * 3000}"})
        app.decide(*app.pending(1), "approve")
        app.released(talk)
        run(app, "work", customer=dora, note=dora, children=[{"note": dora}], refused=True)
        eventually(lambda: not app.due_runs())
        return dora

    dora = customer()
    with Injector(app).installed() as counting:
        erase(app, label="customer", value=dora)
    reads = ("GetItem", "Query", "BatchGetItem", "s3 GET", "GetSecretValue")
    for point in [each for each in counting.points if each.function == "api" and not each.operation.startswith(reads)]:
        dora = customer()
        with Injector(app, point, fault).installed():
            app.api("POST", "/v1/erasures", json={"label": "customer", "value": dora})
        assert erase(app, label="customer", value=dora)["left"] == []
        assert traces_of(stored(app), dora, f"label#{labels.hash_of('customer', dora)}") == [], point


@pytest.mark.soak
def test_retention_frees_a_tombstones_key_and_a_label_still_finds_what_outlived_its_runs(provider, tmp_path):
    dora, erik, headers = name(), name(), {"Idempotency-Key": "once"}
    with stack_with_clock(tmp_path, provider) as clock, App(clock.stack, tmp_path) as app:
        app.deploy(shop.FILES, {"stretto.yaml": shop.LABELS + "run_retention_days: 2"})
        provider.script(shop.parrot)
        for customer, room in ((dora, dora), (dora, "shared"), (erik, "shared")):
            run(app, "helper", customer=customer, room=room, note=customer * 3000)
        run_id = app.released(app.start("echo", headers=headers))["run_id"]
        assert delete(app, run_id).is_success
        clock.advance(DAY)
        app.sweep()
        assert not exists(app, app.start("echo", headers=headers))

        clock.advance(DAY + 60)
        eventually(lambda: app.sweep() is not None and not [i for i in app.table() if i["pk"].startswith("run#")])

        assert [i for i in app.table() if i["pk"].startswith("label#") and "run_id" in i] == []
        assert app.finished(app.start("echo", headers=headers))["status"] == "completed"
        answer = erase(app, label="customer", value=dora)
        assert (len(answer["conversations"]), len(answer["related"])) == (1, 1)
        assert traces_of(stored(app), dora, f"label#{labels.hash_of('customer', dora)}") == []
        (shared,) = app.api("GET", "/v1/agent-sessions").json()["data"]
        assert erik * 3000 in app.api("GET", f"/v1/agent-sessions/{shared['session_id']}").text


@pytest.mark.soak
def test_a_request_stops_at_its_time_or_count_and_the_next_goes_on(app):
    dora = name()
    app.deploy(shop.FILES, SETTINGS)
    run(app, "work", note=dora, children=[{"note": dora} for _ in range(4)], then=dora)
    partition = labels.partition(labels.hash_of("late", dora))

    # Each call takes so long that no request can erase all five runs.
    with failing(app.stack, by=["api"], when=lambda: time.sleep(0.4)):
        first = erase(app, label="late", value=dora)
    assert (len(first["runs"]) < 5, first["next_page"]) == (True, "0")

    with app.stack.operated():
        for number in range(1, 202):
            dynamo.apply(dynamo.RUNS.put({"pk": partition, "sk": f"{number:017.6f}_gone", "run_id": "gone"}))
    assert erase(app, label="late", value=dora, dry_run=True)["runs"] == []
    options, environment = reaching(app)
    assert (
        stretto("runs", "erase", "--label", f"late={dora}", "--yes", *options, environment=environment).returncode == 0
    )
    assert traces_of(stored(app), dora, partition) == []


@pytest.mark.soak
def test_a_sockets_message_is_refused_once_its_run_is_erased(app, sockets, provider):  # noqa: F811
    secret = name()
    sockets.deploy()
    provider.script(shop.parrot)
    client = sockets.greeted()
    run_id = client.ask(secret, id="m1")[-1]["run_id"]
    app.released(run_id)
    eventually(lambda: not app.stack.functions["relay"].busy and items(app, f"answer#{run_id}")[0].get("is_done"))
    assert delete(app, run_id).is_success

    refusal = client.ask(secret, id="m1")[-1]

    assert (refusal["code"], "erased" in refusal["error"]) == ("id_reused", True)
    assert (items(app, f"answer#{run_id}"), traces_of(stored(app), secret), len(provider.requests)) == ([], [], 1)


def test_a_labels_last_runs_erased_at_the_same_time_leave_no_value(app):
    dora = name()
    app.deploy(shop.FILES, SETTINGS)
    first, *others = (app.start("echo", {"customer": dora}) for _ in range(2))
    for run_id in (first, *others):
        app.released(run_id)

    def erase_the_other_before_the_last_write():
        if others and len(app.stored_items(first)) == 1:
            delete(app, others.pop())

    with failing(app.stack, "TransactWriteItems", by=["api"], when=erase_the_other_before_the_last_write):
        assert delete(app, first).status_code == 200

    assert others == []
    assert traces_of(stored(app), dora) == []
