"""A project whose calls cost round sums, and what operators can see of it."""

import contextlib
import json
import time
import uuid

import yaml
from tests.support.app import eventually
from tests.support.projects import MODEL
from tests.support.provider import calls, says
from werkzeug import Response

from stretto.cloud.aws import Resource
from stretto.features.spend import units

# The provider reports 100 tokens in and 20 out, so a reply costs a dollar.
DOLLAR = {"input": 5000, "output": 25_000}
TOOLS = {
    "tools/t.py": """
        import asyncio

        import probe
        from connic.tools import trigger_agent, web_search

        def step(): return "ok"
        def echo(payload): return payload
        def broken(payload): raise ValueError("no")
        def wait(payload): probe.mark("waiting"); probe.wait_for("go")
        def crash(name: str): probe.die_once(name)

        async def start(payload):
            return await trigger_agent(payload["agent"], payload["payload"], timeout_seconds=600)

        async def hand_over(payload):
            return await trigger_agent("helper", "Hi", wait_for_response=False)

        async def search(payload):
            found = await asyncio.gather(*(web_search("news") for _ in range(payload["times"])))
            if payload.get("waits"):
                wait(payload)
            return found
    """
}


def settings(*budgets, prices=(), **more):
    fields = {"labels": {"customer": "input.customer"}, "budgets": list(budgets), **more}
    return {"stretto.yaml": yaml.safe_dump(fields | {"prices": {MODEL: DOLLAR, **dict(prices)}})}


def working(seen):
    """Replies as often as the payload's `replies` says."""
    asked = next(message["content"] for message in seen.body["messages"] if message["role"] == "user")
    wanted = json.loads(asked).get("replies", 1) if asked.startswith("{") else 1
    return says("Done") if len(seen.tool_results) + 1 >= wanted else calls(("step", {}))


def usage(app, group_by="", **query):
    """The rows of yesterday to tomorrow, once every run is counted."""
    eventually(lambda: not app.due_runs())
    days = {"from": units.day_of(time.time() - 86_400), "to": units.day_of(time.time() + 86_400)}
    response = app.api("GET", "/v1/usage", params={"group_by": group_by, **days, **query})
    assert response.status_code == 200, response.text
    return response.json()["data"]


def figures(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def conflict(_operation):
    reasons = [{"Code": "None"}, {"Code": "TransactionConflict"}]
    body = {"__type": "TransactionCanceledException", "Message": "Busy", "CancellationReasons": reasons}
    return Response(json.dumps(body), 400, content_type="application/json")


def held(app, run_id):
    eventually(lambda: app.is_parked(run_id) and app.record(run_id).get("awaits_setting"))
    return app.get(run_id)


def sweep(app, *run_ids):
    for run_id in run_ids:
        app.set_due(run_id, 1)
    app.sweep()


@contextlib.contextmanager
def subscribed(stack):
    """Yields a function that returns all that the alarm topic has published since."""
    sns, sqs, found = stack.client("sns"), stack.client("sqs"), []
    url = sqs.create_queue(QueueName=uuid.uuid4().hex)["QueueUrl"]
    queue = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    subscription = sns.subscribe(
        TopicArn=stack.ids[Resource.ALARM_TOPIC],
        Protocol="sqs",
        Endpoint=queue,
        Attributes={"RawMessageDelivery": "true"},
    )

    def published():
        while messages := sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages"):
            for message in messages:
                body = json.loads(message["Body"])
                # Unlike SNS, moto does not pick the body for the subscriber's protocol.
                found.append(json.loads(body["default"]) if "default" in body else body)
                sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
        return found

    try:
        yield published
    finally:
        sns.unsubscribe(SubscriptionArn=subscription["SubscriptionArn"])
        sqs.delete_queue(QueueUrl=url)
