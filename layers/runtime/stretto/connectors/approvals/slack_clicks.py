"""Takes the clicks that Slack's interactivity posts. Slack waits 3 s, so the message's update is left to the outbox."""

import time
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from aws_lambda_powertools.utilities.data_classes.common import BaseProxyEvent

from stretto.base import jsontext
from stretto.base.errors import Conflict, NotFound, StrettoError, Unauthorized
from stretto.cloud import aws_errors, outages
from stretto.connectors import health, kind, signatures, vendors
from stretto.connectors.approvals import slack_messages, tickets, wording
from stretto.connectors.approvals.slack_messages import Block
from stretto.connectors.kind import Kind
from stretto.connectors.slack.outbound import escaped
from stretto.http import payloads
from stretto.runs import approvals

_TELLING_SECONDS = 2
_RESPONSE_HOST = "https://hooks.slack.com"


class _Click(NamedTuple):
    action: str
    # One Slack app has one address for all of its channels, so the button names the connector.
    connector: str
    token: str
    user_id: str
    user_name: str
    channel: str
    ts: str
    response_url: str


def receive(request: BaseProxyEvent) -> None:
    if not (click := _read(request)):
        return
    connector = kind.find(click.connector)
    if not (connector and connector.type == "slack" and connector.approvals):
        raise Unauthorized("No connector can check this signature")
    try:
        signatures.verify("slack", connector.config["signing_secret"], request)
    except Unauthorized as error:
        health.note_refusal(connector.key, error)
        raise
    try:
        _act(connector, click)
    except NotFound:
        _tell(connector, click, "This approval no longer exists.")
    except aws_errors.ANY as error:
        outages.report(error)
        # Slack would show only a small warning sign, and it repeats no click.
        _tell(connector, click, "Your click may not have been stored. If the message does not change, click again.")


def _read(request: BaseProxyEvent) -> _Click | None:
    """Return None for anything but a deciding button, such as the link to a page, which Slack reports too."""
    form = parse_qs(payloads.body_of(request).decode(errors="replace"))
    match jsontext.parse(form.get("payload", ["null"])[0], "The payload"):
        case {
            "type": "block_actions",
            "actions": [{"action_id": "approve" | "reject" | "open" as action, "value": str(value)}],
            "user": {"id": str(user_id)} as user,
            "container": {"channel_id": str(channel), "message_ts": str(ts)},
            "response_url": str(response_url),
        }:
            key, _, token = value.partition(" ")
            name = str(user.get("username") or user.get("name") or "")
            return _Click(action, key, token, user_id, name, channel, ts, response_url)
    return None


def _act(connector: Kind, click: _Click) -> None:
    approval_id, issuer, _ = tickets.redeem(click.token, "slack")
    if issuer.key != connector.key:
        raise NotFound("The token is another connector's")
    if not connector.lets_decide(click.user_id):
        _tell(connector, click, "You are not among those who may decide this.")
        return
    # After a crash as the message was posted, only a click can say where it is.
    if not slack_messages.place_of(connector, approval_id):
        slack_messages.note_place(connector, approval_id, click.channel, click.ts)
    approval, approver = (
        approvals.view(approvals.load(approval_id)),
        wording.approver("slack", click.user_id, click.user_name),
    )
    try:
        if approval["status"] != "pending":
            raise Conflict
        if click.action == "reject" or (click.action == "approve" and slack_messages.can_approve(approval)):
            approvals.decide(approval_id, approver, lambda: {"decision": click.action})
            return
    except Conflict:
        outcome = wording.outcome(approvals.view(approvals.load(approval_id), listed=True))
        _tell(connector, click, f"Your click changed nothing. {outcome}")
        return
    link = tickets.page_link(approval_id, connector, click.user_id, approver)
    opener = {"type": "actions", "elements": [slack_messages.button("link", "Open the page", url=link)]}
    _tell(connector, click, "This link decides in your name, so keep it to yourself.", opener)


def _tell(connector: Kind, click: _Click, text: str, *blocks: Block) -> None:
    """Show a note to only the person who clicked. The response URL needs no token, so this function holds none."""
    base = urlsplit(connector.config["api_base"])
    own_hosts = (_RESPONSE_HOST, f"{base.scheme}://{base.netloc}", f"{base.scheme}://hooks.{base.netloc}")
    note = {"text": escaped(text), "blocks": [slack_messages.section(text), *blocks]}
    body = jsontext.dumps({"response_type": "ephemeral", "replace_original": False, **note}).encode()
    try:
        if not click.response_url.startswith(tuple(f"{host}/" for host in own_hosts)):
            raise StrettoError("its response_url is not Slack's")
        headers, deadline = {"Content-Type": "application/json"}, time.monotonic() + _TELLING_SECONDS
        if (status := vendors.call("Slack", "POST", click.response_url, headers, body, deadline).status) != 200:
            raise StrettoError(f"Slack answered {status}")
    except StrettoError as error:
        health.note_error(connector.key, f"A click could not be answered: {error}")
