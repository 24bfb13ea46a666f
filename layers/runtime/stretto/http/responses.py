"""Builds JSON responses, and turns exceptions into error responses."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from aws_lambda_powertools.event_handler import APIGatewayRestResolver, Response
from botocore.exceptions import ClientError

from stretto.base import errors, jsontext
from stretto.cloud import aws_errors, blobs, outages
from stretto.cloud.telemetry import logger
from stretto.http.auth import Forbidden

# Lambda's 6 MiB counts the body as a JSON string, escapes included.
MAX_RESPONSE_BYTES = 5_500_000
_ERRORS: dict[type[Exception], tuple[int, str]] = {
    errors.TooLarge: (413, "request_too_large"),
    errors.InvalidInput: (400, "invalid_request_error"),
    errors.Unauthorized: (401, "authentication_error"),
    Forbidden: (403, "permission_error"),
    errors.NotFound: (404, "not_found_error"),
    errors.Conflict: (409, "conflict_error"),
    errors.TooManyRequests: (429, "rate_limit_error"),
    errors.Unfinished: (503, "overloaded_error"),
}


def answer(body: Any, status: int = 200) -> Response[str]:
    headers = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
    return Response(status, "application/json", jsontext.dumps(body), headers)


def error_body(kind: str, message: str) -> dict[str, Any]:
    return {"type": "error", "error": {"type": kind, "message": message}}


def fit(body: dict[str, Any], large_fields: Iterable[str]) -> dict[str, Any]:
    """Replace the largest fields with null and a download link, until the rest fits in one response."""
    texts = {name: jsontext.dumps(body[name]) for name in large_fields}
    sizes = {name: len(json.dumps(text)) for name, text in texts.items()}
    while sum(sizes.values()) > MAX_RESPONSE_BYTES:
        name = max(sizes, key=sizes.__getitem__)
        link = blobs.link(texts[name].encode(), body.get("run_id"))
        body = {**body, name: None, "links": {**body.get("links", {}), name: link}}
        del sizes[name]
    return body


def refusal(error: Exception, event: Mapping[str, Any]) -> Response[str]:
    status, kind, message = _explain(error)
    response = answer(error_body(kind, message), status)
    response.headers["request-id"] = event.get("requestContext", {}).get("requestId", "")
    if isinstance(error, errors.TooManyRequests):
        response.headers["Retry-After"] = str(error.retry_after)
    if status == 409:
        # The `anthropic` SDK would repeat the request.
        response.headers["x-should-retry"] = "false"
    return response


def final_refusal(error: Exception, event: Mapping[str, Any]) -> Response[str]:
    """Refuse a request whose run may be stored. An SDK that repeated it would start a second one."""
    response = refusal(error, event)
    response.headers["x-should-retry"] = "false"
    return response


def _explain(error: Exception) -> tuple[int, str, str]:
    for kind, (status, name) in _ERRORS.items():
        if isinstance(error, kind):
            return status, name, str(error)
    logger.exception("Request failed")
    outages.report(error)
    if isinstance(error, ClientError) and aws_errors.is_permanent(error):
        # Without the resource, since a webhook's caller may be a stranger.
        return (
            503,
            "overloaded_error",
            f"AWS refused {aws_errors.action_of(error)}. The function's log has the details.",
        )
    if isinstance(error, aws_errors.ANY):
        return 503, "overloaded_error", "An AWS service is unavailable. Try again."
    return 500, "api_error", "Internal error. The function's log has the details."


def new_resolver() -> APIGatewayRestResolver:
    app = APIGatewayRestResolver()

    def refuse(error: Exception) -> Response[str]:
        return refusal(error, app.current_event.raw_event)

    def no_route(_: Exception) -> Response[str]:
        event = app.current_event
        return refuse(errors.NotFound(f"There is no route {event.http_method} {event.path[:200]}"))

    app.exception_handler(Exception)(refuse)
    app.not_found(no_route)
    return app
