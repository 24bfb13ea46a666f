"""Approvals by signed webhook: two events, and the route at which the receiver decides."""

from typing import Any

from aws_lambda_powertools.utilities.data_classes.common import BaseProxyEvent

from stretto.base.errors import Conflict, InvalidInput, NotFound, Unauthorized
from stretto.connectors import delivery as marks
from stretto.connectors.approvals import tickets, wording
from stretto.connectors.approvals.wording import Approval
from stretto.connectors.delivery import Delivery
from stretto.connectors.webhook_outbound import OutboundWebhook
from stretto.http import auth, payloads
from stretto.runs import approvals, records

_USAGE = (
    'The body takes "decision" ("approve" or "reject") and "approver", and may have "reason" and "response", as text'
)
_OUTCOME_FIELDS = ("id", "status", "decided_by", "decided_at")


def ask(connector: OutboundWebhook, delivery: Delivery, approval: Approval) -> None:
    if not marks.is_sent(delivery.id, "approval.pending"):
        decide = {"url": tickets.url("webhook"), "token": tickets.issue(approval["id"], connector, "webhook")}
        _post(connector, delivery, "approval.pending", approval, decide=decide)


def close(connector: OutboundWebhook, delivery: Delivery, approval: Approval) -> None:
    # Even without a mark for the first event, since a receiver can keep one that it failed to acknowledge.
    if not marks.is_sent(delivery.id, "approval.decided"):
        _post(connector, delivery, "approval.decided", approval)


def _post(connector: OutboundWebhook, delivery: Delivery, type: str, approval: Approval, **more: Any) -> None:
    identifier = records.derived_id(delivery.id, type)
    shown = approval if wording.call(approval) else approval | {"params": None}
    connector.post(identifier, {"type": type, "id": identifier, "approval": shown, **more}, delivery.deadline)
    marks.note_sent(delivery.id, type)


def receive(request: BaseProxyEvent) -> dict[str, Any]:
    try:
        ticket = tickets.redeem(auth.bearer(request), "webhook")
    except NotFound:
        raise Unauthorized("Send the event's `decide.token` as `Authorization: Bearer <token>`.") from None
    body = {name: value for name, value in payloads.json_object(request).items() if value is not None}
    is_text = all(isinstance(value, str) for value in body.values())
    if not is_text or body.keys() - {"decision", "approver", "reason", "response"}:
        raise InvalidInput(_USAGE)
    if body.get("decision") not in ("approve", "reject") or not (name := body.pop("approver", "").strip()):
        raise InvalidInput(_USAGE)
    if body["decision"] == "approve" and not wording.call(_view(ticket)):
        raise InvalidInput("The call was too large for the event, so it can be approved only in the console or the API")
    try:
        approvals.decide(ticket.approval_id, wording.approver("webhook", ticket.connector.key, name), lambda: body)
    except Conflict:
        raise Conflict(f"This approval is already closed. {wording.outcome(_view(ticket))}") from None
    return {name: value for name, value in _view(ticket).items() if name in _OUTCOME_FIELDS}


def _view(ticket: tickets.Ticket) -> Approval:
    return approvals.view(approvals.load(ticket.approval_id))
