"""The API's routes for operating connectors: their state, sample events, and what they have set aside."""

import json
import re
import time
import uuid
from datetime import datetime
from itertools import islice
from typing import Any

from aws_lambda_powertools.utilities.data_classes.common import BaseProxyEvent

from stretto.base import jsontext
from stretto.base.errors import Conflict, InvalidInput, NotFound
from stretto.cloud import dynamo
from stretto.cloud.dynamo import RUNS, Item, Write
from stretto.connectors import delivery, health, kind, outbox
from stretto.connectors.kind import Kind
from stretto.connectors.starting import IS_SAMPLE, start_runs
from stretto.http.inputs import Input, Paged, Query
from stretto.http.routing import Json, Request, Routes, Shape, page_of
from stretto.project.compiled.connector_manifest import deployed
from stretto.runs import audit, records
from stretto.runs.journal.state import iso, token_usage

# The list counts no further, so that it stays quick.
MAX_COUNTED = 100
# An outbound sample travels in a queue's message, and is stored if it is set aside.
MAX_OUTBOUND_SAMPLE_BYTES = 100_000

routes = Routes()


class ConnectorState(Shape):
    key: str
    name: str | None
    type: str
    mode: str
    agents: list[str]
    description: str
    url: str | None
    last_event_at: datetime | None
    last_error: str | None
    last_error_at: datetime | None
    set_aside: int


class Sample(Input):
    usage = 'The body takes "payload", or nothing'
    payload: Any = None


class SampleSent(Shape):
    run_ids: list[str]
    delivery_id: str | None


class SetAside(Shape):
    id: str
    run_id: str | None
    reason: str
    created_at: datetime
    can_retry: bool


@routes.add("GET /v1/connectors", "project:read", page_of(ConnectorState), query=Query, scoped=True)
def list_connectors(request: Request) -> Json:
    stack_url = _stack_url(request.event)
    connectors = [connector for connector in map(kind.of, deployed()) if _is_in_reach(request, connector)]
    return {"data": [_state(connector, stack_url) for connector in connectors], "next_page": None}


@routes.add("POST /v1/connectors/{key}/samples", "runs:control", SampleSent, status=202, body=Sample, scoped=True)
def send_sample(request: Request, key: str) -> Json:
    connector, payload = _connector(request, key), request.body.payload
    if connector.mode == "outbound":
        return {"run_ids": [], "delivery_id": _post_sample(request, connector, payload)}
    if connector.takes_calls or connector.takes_one_agent:
        raise InvalidInput(f"A {connector.type} connector needs a client at the other end, so it takes no sample")
    payload = connector.sample() if payload is None else payload
    audit.record(request.principal.name, "connector.sample", key)
    runs = start_runs(connector, payload, [], reply_to={IS_SAMPLE: True}, started_by=request.principal.id)
    return {"run_ids": [run.run_id for run in runs], "delivery_id": None}


@routes.add("GET /v1/connectors/{key}/set-aside", "project:read", page_of(SetAside), query=Paged, scoped=True)
def list_set_aside(request: Request, key: str) -> Json:
    _require_reach(request, key)
    limit = request.query.limit
    found = [
        _view(item) for item in islice(health.set_aside_by(key[:100], (request.query.page or "")[:100]), limit + 1)
    ]
    return {"data": found[:limit], "next_page": found[limit - 1]["id"] if found[limit:] else None}


@routes.add("POST /v1/connectors/{key}/set-aside/{id}/retry", "runs:control", SetAside, status=202, scoped=True)
def retry_set_aside(request: Request, key: str, identifier: str) -> Json:
    item = _set_aside(request, key, identifier)
    if "message" not in item:
        raise Conflict("This event could not be read, so there is nothing to retry. Have it sent again.")
    if item.get("run_id") and not records.find(item["run_id"]):
        raise Conflict("Its run has been erased, so there is nothing left to send. Dismiss it.")
    audit.record(request.principal.name, "set_aside.retry", f"{key}/{identifier}")
    delivery.forget_unknown_outcomes(identifier)
    # With the same suffix, SQS drops the message of a second click.
    outbox.post(json.loads(item["message"]), identifier, attempt=f"-{item['at']}")
    return _remove(item)


@routes.add("DELETE /v1/connectors/{key}/set-aside/{id}", "runs:control", SetAside, scoped=True)
def dismiss_set_aside(request: Request, key: str, identifier: str) -> Json:
    item = _set_aside(request, key, identifier)
    return _remove(item, audit.entry(request.principal.name, "set_aside.dismiss", f"{key}/{identifier}"))


def _connector(request: Request, key: str) -> Kind:
    if (connector := kind.find(key)) and _is_in_reach(request, connector):
        return connector
    raise NotFound(f"There is no connector {key[:100]!r}")


def _is_in_reach(request: Request, connector: Kind) -> bool:
    """Whether the principal reaches all of its agents, since its errors and samples concern them all."""
    principal = request.principal
    return not principal.is_limited or (bool(connector.agents) and all(map(principal.reaches, connector.agents)))


def _require_reach(request: Request, key: str) -> None:
    # Others can still see what a removed connector has set aside.
    if request.principal.is_limited:
        _connector(request, key)


def _stack_url(event: BaseProxyEvent) -> str:
    # Unlike the event's own path, this one begins with the stage.
    path = event.raw_event.get("requestContext", {}).get("path") or event.path
    scheme, host = event.headers.get("x-forwarded-proto", "http"), event.headers.get("host", "")
    return f"{scheme}://{host}{path.rpartition('/v1/connectors')[0]}"


def _state(connector: Kind, stack_url: str) -> Json:
    status, description = health.status(connector.key), connector.describe(stack_url)
    return {
        **{name: getattr(connector, name) for name in ("key", "name", "type", "mode", "agents")},
        "description": description,
        "url": next(iter(re.findall(r"\b\w+://[^\s,]+", description)), None),
        "last_event_at": iso(status.get("last_event_at")),
        "last_error": status.get("last_error"),
        "last_error_at": iso(status.get("last_error_at")),
        "set_aside": len(list(islice(health.set_aside_by(connector.key), MAX_COUNTED))),
    }


def _post_sample(request: Request, connector: Kind, output: Any) -> str:
    """Queue the result of a run that never was."""
    identifier, now = str(uuid.uuid4()), iso(time.time())
    output = "This is a sample message from Stretto." if output is None else output
    if len(jsontext.dumps(output).encode()) > MAX_OUTBOUND_SAMPLE_BYTES:
        raise InvalidInput(f"An outbound sample can be {MAX_OUTBOUND_SAMPLE_BYTES:,} bytes")
    result = {"run_id": identifier, "agent_name": connector.agents[0], "status": "completed", "output": output}
    result |= {"error": None, "started_at": now, "ended_at": now, "token_usage": token_usage(0, 0)}
    audit.record(request.principal.name, "connector.sample", connector.key)
    outbox.post({"format": 2, "connector": connector.key, "id": identifier, "data": result}, identifier)
    return identifier


def _set_aside(request: Request, key: str, identifier: str) -> Item:
    _require_reach(request, key)
    if item := RUNS.get(health.aside_key(key[:100], identifier[:100])):
        return item
    raise NotFound(f"{key[:100]!r} has set nothing aside as {identifier[:100]!r}")


def _remove(item: Item, *companions: Write) -> Json:
    # Unless a retry has failed already, and set it aside anew.
    dynamo.apply_if_possible(RUNS.delete({"pk": item["pk"], "sk": item["sk"]}, "#at = :at", at=item["at"]), *companions)
    return _view(item)


def _view(item: Item) -> Json:
    return {
        "id": item["sk"].partition("#")[2],
        "run_id": item.get("run_id"),
        "reason": item["reason"],
        "created_at": iso(item["at"]),
        "can_retry": "message" in item,
    }
