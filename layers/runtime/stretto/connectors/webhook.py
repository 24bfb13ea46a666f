"""Starts runs from requests to /webhooks/{key}: the base class of the HTTP kinds, and the plain webhook."""

import re
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from aws_lambda_powertools.event_handler import Response
from aws_lambda_powertools.utilities.data_classes.common import BaseProxyEvent

from stretto.base import trace_context
from stretto.base.errors import Conflict, InvalidInput, NotFound, TooManyRequests, Unauthorized
from stretto.connectors import health, kind
from stretto.connectors.starting import start_runs
from stretto.http import auth, cors, payloads, responses
from stretto.project.compiled import connector_manifest
from stretto.project.compiled.connector_manifest import Connector
from stretto.project.schema import arrival
from stretto.runs import records
from stretto.runs.payloads import output
from stretto.runs.records import Run
from stretto.runs.views import views

if TYPE_CHECKING:
    from stretto.project.schema.problems import Severity

# With the value "true", the caller will read the run's events.
STREAM_HEADER = "Stretto-Stream"
_NAMED_LIKE_A_CREDENTIAL = r"(?i)auth|cookie|credential|password|secret|token|(?<!idempotency-)key"
_REFUSALS = (InvalidInput, Unauthorized, auth.Forbidden, Conflict, TooManyRequests)


class HttpKind(kind.Kind):
    """A kind whose events are requests to /webhooks/{key}."""

    # Any other is a 404.
    methods: ClassVar[tuple[str, ...]] = ("GET", "POST")

    @property
    def function(self) -> str:
        return "sync" if self.mode == "sync" else "trigger"

    def adds_resources(self) -> bool:
        return self.mode == "sync"

    def routes(self) -> dict[str, str]:
        # A resource streams its answers always or never.
        return {f"/webhooks/{self.key}": "sync"} if self.mode == "sync" else {}

    def describe(self, stack_url: str) -> str:
        return f"POST {stack_url}/webhooks/{self.key}"

    def serve(self, request: BaseProxyEvent, deadline: float) -> Response[str]:
        """Verify a request, and answer it. Override this to pass on what `verify` returns."""
        self.verify(request)
        return self.answer(request, deadline)

    def verify(self, request: BaseProxyEvent) -> object:
        """Raise Unauthorized unless the request is from the sender. It is called before the methods below."""
        raise NotImplementedError

    def identity(self, request: BaseProxyEvent) -> list[str]:
        """Return what a repeat of this event would have in common with it. If empty, each request starts runs."""
        return [key] if (key := payloads.idempotency_key(request)) else []

    def parse(self, request: BaseProxyEvent) -> Any:
        return payloads.webhook_payload(request)

    def answer(self, request: BaseProxyEvent, deadline: float) -> Response[str]:
        """Start the runs and answer 202. An override must answer by `deadline`, on the monotonic clock."""
        parent = trace_context.parent_of(request.headers)
        return _accepted(start_runs(self, self.parse(request), self.identity(request), traceparent=parent))

    def note_error(self, error: Exception) -> None:
        """Record why a request failed, for `stretto connectors`."""
        (health.note_refusal if isinstance(error, _REFUSALS) else health.note_error)(self.key, error)

    def count(self, request: BaseProxyEvent, payload: Any) -> None:
        """Count a verified request against `rate_limit`, and raise TooManyRequests past it."""
        if limits := self.config.get("rate_limit"):
            from stretto.http import rate_limits

            ip = request["requestContext"]["identity"]["sourceIp"]
            rate_limits.count_event(limits, payload, ip, self.type, self.key)


class Webhook(HttpKind):
    """What only some webhooks need is imported late, since it would slow the start of all the others."""

    class Config:
        require_auth: bool = True

    more_config = ("stretto.project.schema.http_options:ForWebhooks", "stretto.project.schema.end_users:ForBrowsers")
    template_fields = ("auth", "verify")

    @property
    def scheme(self) -> str | None:
        """How its sender signs, if it does."""
        return str(self.config["verify"]["scheme"]) if self.config.get("verify") else None

    @property
    def is_open(self) -> bool:
        return not (self.config["require_auth"] or self.scheme)

    def uses_webhook_secret(self) -> bool:
        return bool(self.config["require_auth"]) and not (self.config.get("auth") or self.scheme)

    def conflicts(self, connectors: Sequence[Connector]) -> Iterable[tuple[str, str]]:
        if self.config["auth"] and not self.config["require_auth"]:
            yield "require_auth", "A webhook with `auth` always needs a token. Remove one of the two."
        if self.config["auth"] and self.scheme:
            yield "verify", "A webhook takes a user's token or a sender's signature. Remove `auth` or `verify`."
        for name in filter(self._holds_our_credential, self.config["headers"]):
            yield "headers", f"{name} holds the credential that opens this webhook, which no run may store. Remove it."

    def remarks(self) -> Iterable[tuple["Severity", str, str]]:
        if self.scheme and not self.config["require_auth"]:
            yield "note", "require_auth", "'require_auth' has no effect, since `verify` always needs a signature."
        for name in self.config["headers"]:
            if re.search(_NAMED_LIKE_A_CREDENTIAL, name) and not self._holds_our_credential(name):
                risk = "It will be stored in the run's input, and a model may read it."
                yield "warning", "headers", f"{name} is named like a credential. {risk}"

    def _holds_our_credential(self, header: str) -> bool:
        takes_bearer = self.uses_webhook_secret() or bool(self.config["auth"])
        return header.lower() == "x-connic-secret" or (header.lower() == "authorization" and takes_bearer)

    def describe(self, stack_url: str) -> str:
        note = f" (signed: {self.scheme})" if self.scheme else " (no secret needed)" if self.is_open else ""
        return super().describe(stack_url) + note

    def serve(self, request: BaseProxyEvent, deadline: float) -> Response[str]:
        return self.answer(request, deadline, self.verify(request))

    def verify(self, request: BaseProxyEvent) -> dict[str, Any] | None:
        """With `auth`, return the user's claims."""
        if self.scheme:
            from stretto.connectors import signatures

            signatures.verify(request=request, **self.config["verify"])
        elif self.config.get("auth"):
            from stretto.connectors import end_users

            return end_users.verified(auth.bearer(request), self.config["auth"])
        elif self.uses_webhook_secret():
            auth.require_webhook_secret(request, self.key)
        return None

    def answer(self, request: BaseProxyEvent, deadline: float, user: dict[str, Any] | None = None) -> Response[str]:
        # No scheme signs the query, with which whoever replays a request could ask for its run's output.
        query = {} if self.scheme else request.query_string_parameters
        wait = _wants_to_wait(query.get("wait", str(self.mode == "sync")))
        identity, payload = self._event(request)
        # Slack sends no events to an address that has not echoed this.
        if self.scheme == "slack" and isinstance(payload, dict) and payload.get("type") == "url_verification":
            return responses.answer({"challenge": payload.get("challenge")})
        # Anyone can send another caller's key to an open webhook, and must not get that caller's answer.
        request_hash = payloads.request_hash(identity[0], payload) if identity and self.is_open else None
        if user and identity:
            identity = ["user", user["sub"], *identity]
        payload = without_forged_http(payload)
        if _fills_http(self):
            payload = payloads.with_request(payload, request, self.config["headers"], raw_body=self.config["raw_body"])
        self.count(request, payload)
        watched = records.watched() if request.headers.get(STREAM_HEADER) == "true" else {}
        parent = trace_context.parent_of(request.headers)
        runs = start_runs(self, payload, identity, request_hash=request_hash, user=user, traceparent=parent, **watched)
        if wait and (ended := _ended(runs, deadline)):
            return responses.answer({"status": "ok", **_results(ended, hides_errors=bool(user))})
        return _accepted(runs)

    def _event(self, request: BaseProxyEvent) -> tuple[list[str], Any]:
        """Return the identity and the payload. A signed request's come only from what is signed."""
        if not self.scheme:
            return self.identity(request), self.parse(request)
        from stretto.connectors import signatures

        payload = payloads.signed_payload(request)
        return signatures.identity(self.scheme, request, payload), payload


def without_forged_http(payload: Any) -> Any:
    """Drop a sender's own `_http` if any webhook of the project fills it, since they may start the same agent."""
    if isinstance(payload, dict) and "_http" in payload and any(map(_fills_http, connector_manifest.deployed())):
        return {name: value for name, value in payload.items() if name != "_http"}
    return payload


def _fills_http(connector: Connector) -> bool:
    return connector.type == "webhook" and bool(connector.config.get("headers") or connector.config.get("raw_body"))


def route(request: BaseProxyEvent, key: str, wait_seconds: float) -> Response[str]:
    """Have the connector verify and answer a request. In a project without connectors, each agent has a webhook."""
    deadline, found = time.monotonic() + wait_seconds, kind.find(key)
    connector = found if isinstance(found, HttpKind) else None
    methods = (connector or HttpKind).methods
    if connector and connector.config.get("cors_origins") and request.http_method in (*methods, "OPTIONS"):
        return _for_browsers(connector, request, deadline)
    if request.http_method not in methods:
        raise NotFound(f"There is no route {request.http_method} {request.path[:200]}")
    if connector:
        return _answer(connector, request, deadline)
    # First, so that a caller without the secret cannot tell which names exist.
    auth.require_webhook_secret(request, key)
    if not kind.has_default_webhooks(connector_manifest.deployed()):
        raise NotFound(f"There is no webhook {key[:100]!r}. A project with connectors has only those that it declares.")
    arrival.rules(key)
    return Webhook(key, "webhook", "inbound", {"require_auth": True}, [key]).answer(request, deadline)


def _answer(connector: HttpKind, request: BaseProxyEvent, deadline: float) -> Response[str]:
    try:
        return connector.serve(request, deadline)
    except Exception as error:
        connector.note_error(error)
        raise


def _for_browsers(connector: HttpKind, request: BaseProxyEvent, deadline: float) -> Response[str]:
    headers, response = cors.headers(request, connector.config["cors_origins"]), responses.answer({})
    try:
        if request.http_method != "OPTIONS":
            response = _answer(connector, request, deadline)
    except Exception as error:
        response = responses.refusal(error, request.raw_event)
    response.headers.update(headers)
    return response


def _accepted(runs: list[Run]) -> Response[str]:
    return responses.answer({"status": "ok", "dispatched_to": len(runs), "run_ids": [run.run_id for run in runs]}, 202)


def _wants_to_wait(value: str) -> bool:
    if value.lower() not in ("true", "1", "false", "0"):
        raise InvalidInput("wait must be true or false")
    return value.lower() in ("true", "1")


def _ended(runs: list[Run], deadline: float) -> list[Run] | None:
    ended = []
    for run in runs:
        seconds = deadline - time.monotonic()
        ended.append(run if run.erasing else records.wait_for_end(run.run_id, seconds, or_approval=True))
        if not ended[-1].finished:
            return None
    return ended


def _results(runs: list[Run], *, hides_errors: bool) -> dict[str, Any]:
    """Return the first agent's result as `result`. With several agents, `results` has them all."""
    shown = [runs[0], *runs] if len(runs) > 1 else runs
    outputs = {str(at): output(run) for at, run in enumerate(shown)}
    # Together, since they share one response.
    fitted = responses.fit(outputs, list(outputs))
    results = []
    for at, run in zip(outputs, shown, strict=True):
        result = {"run_id": run.run_id, "agent_name": run.agent_name, "status": run.status, **views.truncation(run)}
        link = fitted.get("links", {}).get(at)
        error = f"The run ended as {run.status}" if hides_errors and run.error else run.error
        results.append(result | {"output": fitted[at], "error": error} | ({"links": {"output": link}} if link else {}))
    return {"result": results[0], **({"results": results[1:]} if len(runs) > 1 else {})}
