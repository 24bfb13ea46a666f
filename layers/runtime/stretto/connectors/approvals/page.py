"""The page behind a person's link. It shows one call, and decides only on a POST, since mail scanners open links."""

import base64
import hashlib
from html import escape
from pathlib import Path

from aws_lambda_powertools.event_handler import Response
from aws_lambda_powertools.utilities.data_classes.common import BaseProxyEvent

from stretto.base.errors import Conflict, InvalidInput, NotFound
from stretto.cloud import aws_errors, outages
from stretto.connectors.approvals import tickets, wording
from stretto.connectors.approvals.wording import Approval
from stretto.http import payloads
from stretto.runs import approvals

_STYLE = Path(__file__).with_name("page.css").read_text("utf-8")
_POLICY = (
    "default-src 'none'",
    f"style-src 'sha256-{base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()}'",
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
)
# The address is the credential, so no cache, other site or search engine may get it.
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Robots-Tag": "noindex, nofollow",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_TOO_LONG = "The call is too long to show here, so it can be approved only in the console."


def serve(request: BaseProxyEvent) -> Response[str]:
    try:
        status, title, content = _answer(request)
    except NotFound:
        status, title, content = 404, "This link does not work", _tag("p", "It is incomplete, or no longer valid.")
    except aws_errors.ANY as error:
        outages.report(error)
        status, title, content = 503, "Something went wrong", _tag("p", "Open the link again to see where it stands.")
    page = (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{_tag('title', title)}<style>{_STYLE}</style></head>"
        f"<body><main>{_tag('h1', title)}{content}</main></body></html>"
    )
    return Response(status, "text/html; charset=utf-8", "" if request.http_method == "HEAD" else page, dict(_HEADERS))


def _answer(request: BaseProxyEvent) -> tuple[int, str, str]:
    ticket = tickets.redeem(request.query_string_parameters.get("token"), "page")
    status, notice = 200, ""
    if request.http_method == "POST":
        try:
            approvals.decide(ticket.approval_id, ticket.approver, lambda: _decision(request, ticket))
        except Conflict:
            status, notice = 409, "This was closed already, so your click changed nothing."
        except InvalidInput as error:
            status, notice = 400, str(error)
    approval = approvals.view(approvals.load(ticket.approval_id))
    # A closed approval's link no longer shows the call.
    is_open = approval["status"] == "pending" and status != 409
    content = (
        _request(approval, ticket.approver) if is_open else _tag("p", wording.outcome(approval), 'class="outcome"')
    )
    return status, wording.title(approval), _tag("p", notice, 'role="alert"') + content


def _decision(request: BaseProxyEvent, ticket: tickets.Ticket) -> dict[str, str | None]:
    form = payloads.body_payload(payloads.body_of(request), request.headers.get("content-type", ""))
    fields = {name: text for name, text in form.items() if isinstance(text, str)} if isinstance(form, dict) else {}
    decision, reason = fields.get("decision"), fields.get("reason", "").replace("\r\n", "\n").strip() or None
    if decision == "reject":
        return {"decision": decision, "reason": reason}
    if decision != "approve":
        raise InvalidInput("Choose one of the buttons.")
    approval = approvals.view(approvals.load(ticket.approval_id))
    if not wording.call(approval):
        raise InvalidInput(_TOO_LONG)
    response = fields.get("response", "").replace("\r\n", "\n").strip() if approval["input"] else None
    if response == "":
        raise InvalidInput(f"Fill in “{approval['input']['label']}”.")
    return {"decision": decision, "reason": reason, "response": response}


def _request(approval: Approval, approver: str) -> str:
    call, wanted, preview = wording.call(approval), approval["input"], approval["input_preview"]
    most = f'maxlength="{approvals.MAX_TEXT_CHARS}"'
    parts = [
        _tag("p", approval["message"]),
        _tag("h2", "Arguments"),
        _tag("pre", call) or _tag("p", _TOO_LONG),
        _tag("h2", "The run began with") + _tag("pre", wording.visible(preview)) if preview else "",
        # Without an action, the form goes to this very address, token included.
        '<form method="post" autocomplete="off">',
    ]
    if wanted and call:
        field = f'id="response" name="response" required {most}'
        secret = f'<input {field} type="password" autocomplete="one-time-code">'
        parts += [_tag("label", wanted["label"], 'for="response"')]
        parts += [secret if wanted["sensitive"] else f"<textarea {field}></textarea>"]
    parts += [
        # Not an input, in which Enter would press the first button.
        f'<label for="reason">Reason (optional)</label><textarea id="reason" name="reason" {most}></textarea><div>',
        _tag("button", "Send the answer" if wanted else "Approve", 'name="decision" value="approve"') if call else "",
        _tag("button", "Reject", 'name="decision" value="reject" formnovalidate'),
        "</div></form>",
        _tag("p", f"You decide as {approver}. {wording.deadline(approval)}"),
    ]
    return "".join(parts)


def _tag(name: str, text: str | None, attributes: str = "") -> str:
    """Return an element with escaped text, or nothing if there is no text. All text reaches the page through this."""
    return f"<{name} {attributes}".strip() + f">{escape(text)}</{name}>" if text else ""
