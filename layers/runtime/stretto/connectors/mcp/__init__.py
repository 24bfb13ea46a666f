"""Serves a connector's agents as the tools of an MCP server."""

import secrets
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from aws_lambda_powertools.event_handler import Response
from aws_lambda_powertools.utilities.data_classes.common import BaseProxyEvent

from stretto.base import trace_context
from stretto.base.errors import Conflict, InvalidInput, Unauthorized
from stretto.cloud import aws_errors
from stretto.cloud.telemetry import logger
from stretto.connectors.mcp import protocol, tools
from stretto.connectors.mcp.protocol import Call, RpcError
from stretto.connectors.starting import start_runs
from stretto.connectors.webhook import HttpKind, without_forged_http
from stretto.http import auth, payloads
from stretto.project.schema.http_options import RateLimit
from stretto.runs import records
from stretto.runs.records import Run

if TYPE_CHECKING:
    from stretto.project.schema.agent_config import AgentConfig
    from stretto.project.schema.problems import Severity

# In a call's `_meta`, for clients that can set headers only for a whole connection.
IDEMPOTENCY_KEY = "idempotency_key"
# MCP allows 128, but clients pass the name on to models that do not.
_PORTABLE_NAME_CHARS = 64
_CAPABILITIES: dict[str, Any] = {"tools": {}}


class Mcp(HttpKind):
    class Config:
        require_auth: bool = True
        rate_limit: RateLimit | None = None

    # Clients try the other two, and expect a 405.
    methods = ("POST", "GET", "DELETE")

    def uses_webhook_secret(self) -> bool:
        return bool(self.config["require_auth"])

    def describe(self, stack_url: str) -> str:
        return f"MCP at {stack_url}/webhooks/{self.key}" + (
            "" if self.config["require_auth"] else " (no secret needed)"
        )

    def check_agent(self, agent: "AgentConfig") -> Iterable[tuple["Severity", str]]:
        if len(agent.name) > _PORTABLE_NAME_CHARS:
            yield "warning", f"Many models refuse a tool whose name is over {_PORTABLE_NAME_CHARS} characters long."

    def serve(self, request: BaseProxyEvent, deadline: float) -> Response[str]:
        try:
            return super().serve(request, deadline)
        except Exception as error:
            self.note_error(error)
            return protocol.refusal(error, request)

    def verify(self, request: BaseProxyEvent) -> None:
        # Any page could otherwise call an open server that only its visitor can reach.
        if "origin" in request.headers:
            raise auth.Forbidden("An MCP connector takes no requests from web pages")
        if any(name.lower() in ("secret", "x-connic-secret") for name in request.query_string_parameters):
            raise Unauthorized("The secret may not be in the URL. Send it as `Authorization: Bearer <secret>`.")
        if self.uses_webhook_secret():
            auth.require_webhook_secret(request, self.key)

    def answer(self, request: BaseProxyEvent, deadline: float) -> Response[str]:
        if request.http_method != "POST":
            return Response(405, body="", headers={"Allow": "POST"})
        call = None
        try:
            call = protocol.read(request)
            return self._dispatch(call, request, deadline) if call else Response(202, body="")
        except RpcError as error:
            return protocol.failure(error, call)

    def _dispatch(self, call: Call, request: BaseProxyEvent, deadline: float) -> Response[str]:
        if call.has_envelope:
            protocol.check_envelope(call, request)
        server = {"name": self.key, "title": self.name or self.key, "version": "1"}
        match call.method:
            case "initialize":
                wanted, known = call.params.get("protocolVersion"), protocol.HANDSHAKE_VERSIONS
                version = wanted if wanted in known else known[-1]
                response = call.answer(
                    {"protocolVersion": version, "capabilities": _CAPABILITIES, "serverInfo": server}
                )
                # Not stored. It only tells this client's request ids from all others'.
                response.headers[protocol.SESSION_HEADER] = secrets.token_hex(16)
                return response
            case "server/discover" if call.has_envelope:
                offer = {"supportedVersions": protocol.VERSIONS, "capabilities": _CAPABILITIES}
                return call.answer(offer | {"_meta": {protocol.SERVER_KEY: server}}, is_listing=True)
            case "ping":
                return call.answer({})
            case "tools/list":
                return call.answer({"tools": [tools.listing(agent) for agent in self.agents]}, is_listing=True)
            case "tools/call":
                return call.answer(self._call_tool(call, request, deadline))
        # To an older client, a 404 says that its session is gone.
        status = 404 if call.has_envelope else 200
        raise RpcError(protocol.METHOD_NOT_FOUND, f"There is no method {call.method[:100]!r}", status)

    def _call_tool(self, call: Call, request: BaseProxyEvent, deadline: float) -> dict[str, Any]:
        name = call.params.get("name")
        if not (agents := [agent for agent in self.agents if tools.name_of(agent) == name]):
            raise RpcError(protocol.INVALID_PARAMS, f"There is no tool {name!r:.100}", 200)
        try:
            payload = without_forged_http(tools.payload_of(call.params.get("arguments")))
            identity, request_hash = _identify(call, request, payload)
        except InvalidInput as error:
            return tools.refused(str(error))
        self.count(request, payload)
        meta = call.params.get("_meta")
        # MCP carries it in `_meta`. The header names the HTTP request's span, which is second best.
        in_meta = {"traceparent": str(meta.get("traceparent"))} if isinstance(meta, dict) else {}
        parent = trace_context.parent_of(in_meta) or trace_context.parent_of(request.headers)
        try:
            runs = start_runs(
                replace(self, agents=agents), payload, identity, request_hash=request_hash, traceparent=parent
            )
        except Conflict as error:
            return tools.refused(str(error))
        if not runs:
            return tools.refused(
                "This agent needs `payload.files`, a list of {name, mime_type, data} with base64 data."
            )
        return _awaited(runs[0], deadline) if self.mode == "sync" else tools.accepted(runs[0])


def _identify(call: Call, request: BaseProxyEvent, payload: dict[str, Any]) -> tuple[list[str], str | None]:
    """Return the call's identity, and the hash that a repeat of its idempotency key must have."""
    if (key := call.meta.get(IDEMPOTENCY_KEY, payloads.idempotency_key(request))) is not None:
        if not (isinstance(key, str) and 0 < len(key) <= payloads.MAX_IDEMPOTENCY_KEY_CHARS):
            raise InvalidInput(f"_meta.{IDEMPOTENCY_KEY} must be 1 to {payloads.MAX_IDEMPOTENCY_KEY_CHARS} characters.")
        # A key that was set for a whole connection must not answer one call with another's result.
        return ["key", key], payloads.request_hash(key, payload)
    # A request's id is unique only in its session: every client counts from the same number.
    if session := request.headers.get(protocol.SESSION_HEADER):
        return ["call", payloads.request_hash(session, [call.id, payload])], None
    return [], None


def _awaited(run: Run, deadline: float) -> dict[str, Any]:
    if run.erasing:
        return tools.outcome(run)
    try:
        return tools.outcome(records.wait_for_end(run.run_id, deadline - time.monotonic(), or_approval=True))
    except aws_errors.ANY:
        logger.exception("A run's result could not be read")
        return tools.unanswered(run, "was started")
