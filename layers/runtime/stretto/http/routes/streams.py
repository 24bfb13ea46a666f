"""The API's event streams. They have their own function, and API Gateway routes them: see `blueprint.ROUTES`."""

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from aws_lambda_powertools.utilities.data_classes import APIGatewayProxyEvent
from aws_lambda_powertools.utilities.typing import LambdaContext

from stretto.base.errors import NotFound, Unauthorized
from stretto.features.sessions import stream_lifetime, streams
from stretto.features.streams import sse
from stretto.features.streams.audience import OPERATOR
from stretto.features.streams.following import Follower
from stretto.features.streams.position import Position
from stretto.http import auth, responses
from stretto.http.inputs import Query
from stretto.http.routes import openai, runs, session_access
from stretto.http.routes.session_queries import StreamQuery
from stretto.http.routing import Request, Routes
from stretto.http.streaming import Streamed, deadline_of

# Lambda is not told when a client leaves, so a run's stream waits only this long for a run that is parked.
PARKED_SECONDS = 30
# A stream sends nothing later than this after its credential has ended or got another role.
RECHECK_SECONDS = 1
_SESSION = "GET /v1/sessions/{session_id}"
_INPUTS: dict[str, Any] = {"scoped": True, "query": Query, "headers": {"Last-Event-ID": {"type": "string"}}}
_SESSION_INPUTS: dict[str, Any] = _INPUTS | {"query": StreamQuery}

routes, run_routes = Routes(), Routes()


@routes.add(_SESSION + "/threads/{thread_id}/stream", "sessions:read", name="streamThreadEvents", **_SESSION_INPUTS)
@routes.add(_SESSION + "/stream", "sessions:read", name="streamOlderEvents", **_SESSION_INPUTS)
@routes.add(_SESSION + "/events/stream", "sessions:read", **_SESSION_INPUTS)
def stream_events(request: Request, session_id: str, thread_id: str | None = None) -> Streamed:
    session_access.require(request, session_id)
    headers, old_names = request.event.headers, request.route.name == "streamOlderEvents"
    seconds = deadline_of(request.context) - time.monotonic()
    idle_seconds = stream_lifetime.idle_seconds_in(headers.get(stream_lifetime.IDLE_HEADER))
    frames = streams.follow(
        session_id,
        thread_id,
        headers.get("last-event-id"),
        seconds,
        idle_seconds=idle_seconds,
        old_names=old_names,
        previewed=request.query.event_deltas,
    )
    return Streamed(200, sse.HEADERS, frames)


@run_routes.add("GET /v1/runs/{run_id}/events", "runs:read", **_INPUTS)
def stream_run_events(request: Request, run_id: str) -> Streamed:
    last_event_id, began = request.event.headers.get("last-event-id"), time.monotonic()
    follower = Follower(runs.load(request, run_id), OPERATOR, Position.parse(last_event_id) if last_event_id else None)
    stream = follower.follow(
        deadline_of(request.context), lambda: min(follower.parked_seconds, time.monotonic() - began) > PARKED_SECONDS
    )
    return Streamed(200, sse.HEADERS, sse.frames(stream, follower.position))


ROUTES = (*routes, *run_routes, *openai.routes)


def serve(raw_event: dict[str, Any], context: LambdaContext) -> Any:
    event = APIGatewayProxyEvent(raw_event)
    try:
        principal = auth.authenticate(event)
        for route in ROUTES:
            # The gateway's resources say `{session}` for `{session_id}`.
            if (route.method, route.path.replace("_id}", "}")) == (event.http_method, event.resource):
                ids = (event.path_parameters[name] for name in re.findall(r"\{(\w+)\}", event.resource))
                answer = route.call(principal, event, context, *ids)
                if not isinstance(answer.chunks, Iterator):
                    return answer
                return replace(answer, chunks=_while_authenticated(answer.chunks, event, principal))
        raise NotFound(f"There is no route {event.http_method} {event.path[:200]}")
    except Exception as error:
        return Streamed.whole(responses.refusal(error, raw_event))


def _while_authenticated(
    chunks: Iterable[bytes], event: APIGatewayProxyEvent, principal: auth.Principal
) -> Iterator[bytes]:
    checked_at = time.monotonic()
    for chunk in chunks:
        if (now := time.monotonic()) - checked_at >= RECHECK_SECONDS:
            try:
                if auth.authenticate(event) != principal:
                    return
            except Unauthorized:
                return
            checked_at = now
        yield chunk
