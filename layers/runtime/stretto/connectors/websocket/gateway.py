"""Answers API Gateway's events: a handshake, a frame and a disconnection. None of them waits for a run."""

import contextlib
import time
from dataclasses import asdict
from typing import Any

from aws_lambda_powertools.utilities.data_classes import APIGatewayProxyEvent

from stretto.base import jsontext
from stretto.base.errors import Conflict, InvalidInput, NotFound, StrettoError, TooManyRequests, Unauthorized
from stretto.cloud import dynamo, outages
from stretto.cloud.dynamo import RUNS
from stretto.cloud.telemetry import logger
from stretto.connectors.websocket import answers, messages, timers
from stretto.connectors.websocket.answers import Answer
from stretto.connectors.websocket.connections import Connection, Frame, Gone, error_frame
from stretto.connectors.websocket.connector import WebSocket
from stretto.http import auth, rate_limits, responses
from stretto.http.payloads import request_hash
from stretto.runs import intake, payloads, records
from stretto.runs.scheduling import dispatch

# How long a message waits for the greeting. Frames are handled side by side, so it can overtake the secret.
GREETING_SECONDS = 15


class _TooManyMessages(StrettoError):
    pass


_CODES = {
    InvalidInput: "invalid_message",
    Conflict: "id_reused",
    TooManyRequests: "rate_limited",
    _TooManyMessages: "message_limit",
}


def serve(event: dict[str, Any]) -> dict[str, Any]:
    request = event["requestContext"]
    if request["eventType"] == "CONNECT":
        try:
            _connect(event)
        except Exception as error:
            refusal = responses.refusal(error, event)
            return {"statusCode": refusal.status_code, "body": refusal.body}
    elif request["eventType"] == "MESSAGE":
        with contextlib.suppress(Gone):
            _receive(event)
    elif connection := Connection.find(request["connectionId"]):
        timers.forget(connection)
    return {"statusCode": 200}


def _connect(event: dict[str, Any]) -> None:
    request, query = event["requestContext"], event.get("queryStringParameters") or {}
    connection = Connection(request["connectionId"], query.get("connector", ""))
    if not (connector := connection.connector):
        raise NotFound("There is no such websocket connector. On AWS, add ?connector=<key> to the URL.")
    handshake = APIGatewayProxyEvent(event)
    in_query = (value for name, value in query.items() if name.lower() in ("secret", "x-connic-secret"))
    offered = [*filter(None, [auth.bearer(handshake), handshake.headers.get("x-connic-secret"), *in_query])]
    connection.is_authenticated = not connector.config["require_auth"] or _has_secret(offered, connector)
    if offered and not connection.is_authenticated:
        raise Unauthorized("The secret is wrong")
    per_ip = connector.config["rate_limit"]["per_ip"]
    rate_limits.count(per_ip, "websocket", connector.key, "handshakes", request["identity"]["sourceIp"])
    connection.insert()
    # Nothing can be sent until this function has returned.
    answers.start_relay({"opened": connection.id})


def _has_secret(offered: list[Any], connector: WebSocket) -> bool:
    for secret in offered:
        with contextlib.suppress(Unauthorized):
            auth.require_webhook_secret(APIGatewayProxyEvent({"headers": {"x-connic-secret": secret}}), connector.key)
            return True
    return False


def _receive(event: dict[str, Any]) -> None:
    request, named = event["requestContext"], dict[str, Any]()
    connection = Connection(request["connectionId"])
    try:
        frame = messages.parse(event.get("body") or "")
        if frame.get("type") == "ping":
            connection.send({"type": "pong"})
        elif (admitted := _admitted(connection, frame)) and _is_message(frame):
            named["id"] = request["messageId"] if (given := messages.id_of(frame)) is None else given
            _start(*admitted, named["id"], messages.payload_of(frame), request["identity"]["sourceIp"])
    except Gone:
        raise
    except Exception as error:
        connection.send(_refusal(error) | named)


def _is_message(frame: Frame) -> bool:
    return "secret" not in frame or not frame.keys().isdisjoint(("payload", "message", "content"))


def _admitted(unread: Connection, frame: Frame) -> tuple[Connection, WebSocket] | None:
    """Check the frame's secret, or wait for the greeting. A connection that may not go on is closed."""
    give_up = time.monotonic() + GREETING_SECONDS
    while (connection := Connection.find(unread.id)) and (connector := connection.connector):
        if not connection.is_authenticated and "secret" in frame:
            if not (isinstance(frame["secret"], str) and _has_secret([frame["secret"]], connector)):
                break
            connection.greet()
        elif not connection.is_greeted and time.monotonic() < give_up:
            time.sleep(0.05)
            continue
        elif not connection.is_authenticated:
            break
        return connection, connector
    else:
        unread.close("connector_gone", "This connector no longer exists.")
        return None
    unread.close("unauthorized", 'The secret is missing or wrong. Send {"secret": "<secret>"} first.')
    return None


def _start(connection: Connection, connector: WebSocket, frame_id: str | int, payload: Frame, ip: str) -> None:
    """Start the message's run. A repeated id finds the run that it started before."""
    session_id, (agent,), config = connection.session_id, connector.agents, connector.config
    run_id = records.derived_id("websocket", session_id, frame_id)
    answer = Answer(session_id, run_id, connection.id, jsontext.dumps(frame_id), connection.purge_at)
    if not (earlier := Answer.find(session_id, run_id)):
        _count(connection, connector, answer, payload, ip)
    new = payloads.store(
        agent,
        payload,
        run_id,
        connector_id=connector.id_in_runs,
        request_hash=request_hash(connection.id, payload),
        history_from="thread",
        session_id=session_id,
        after_keeps_text=config["after_keeps_text"],
        **(records.watched() if config["streaming"] or config["progress_events"] else {}),
    )
    try:
        intake.submit_once(new)
    except intake.Erased:
        # No relay would ever finish it.
        dynamo.apply(RUNS.delete(answer.key))
        raise
    except Conflict:
        raise Conflict("This id was used for a different message. Use a new id for each message.") from None
    logger.info("Run accepted", extra={"run_id": run_id, "agent_name": agent})
    if earlier and earlier.is_acked:
        connection.send({"type": "ack", "id": frame_id, "run_id": run_id, "duplicate": True})
    # The worker and the run's end wake the relay too.
    with dispatch.retried_by_sweep():
        answers.start_relay(answer.event)


def _count(connection: Connection, connector: WebSocket, answer: Answer, payload: Frame, ip: str) -> None:
    """Count a new message against the limits, and store its answer's item."""
    limits, most = connector.config["rate_limit"], connector.config["max_messages_per_session"]
    if connection.messages < most:
        rate_limits.count_event(limits, payload, ip, "websocket", connector.key)
    active = {"active_at": time.time()}
    counting = connection.update(active, "#messages < :most", also="ADD #messages :one", one=1, most=most)
    is_counted = dynamo.apply_if_possible(counting, RUNS.put(answer.key | asdict(answer), dynamo.IS_NEW))
    if not (is_counted or Answer.find(answer.session_id, answer.run_id)):
        raise _TooManyMessages(f"A connection takes up to {most} messages. Open a new one.")


def _refusal(error: Exception) -> Frame:
    if code := next((code for kind, code in _CODES.items() if isinstance(error, kind)), None):
        wait = {"retry_after": error.retry_after} if isinstance(error, TooManyRequests) else {}
        return error_frame(code, str(error), **wait)
    logger.exception("A frame could not be handled")
    outages.report(error)
    return error_frame("internal", "Something went wrong. Send the message again, with the same id.")
