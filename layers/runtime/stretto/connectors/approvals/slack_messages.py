"""Approvals in Slack: a message with the call and its buttons, which is rewritten once the approval is closed."""

from contextlib import suppress
from typing import Any

from stretto.base.errors import NotFound
from stretto.connectors import vendors
from stretto.connectors.approvals import tickets, wording
from stretto.connectors.approvals.wording import Approval
from stretto.connectors.delivery import Delivery
from stretto.connectors.kind import Kind
from stretto.connectors.slack.client import Client, bot_of
from stretto.connectors.slack.outbound import AS_TEXT, PER_CHANNEL, escaped

Block = dict[str, Any]

# Slack's limit for the text of one section.
MAX_CHARS = 3000
# Of the agent's own `approval.message`. Escaping can make it five times as long.
_MAX_MESSAGE_CHARS = 500
_TOO_LONG = "The call is too long to show here, so it can be approved only on its page."


def ask(connector: Kind, delivery: Delivery, approval: Approval) -> None:
    client, channel, buttons = Client(connector, delivery.deadline), connector.config["channel"], list[Block]()

    def prepare() -> None:
        vendors.pace(PER_CHANNEL, "slack", bot_of(connector), channel)
        value = f"{connector.key} {tickets.issue(approval['id'], connector, 'slack')}"
        if can_approve(approval):
            buttons.append(button("approve", "Approve", value=value, style="primary"))
        else:
            buttons.append(button("open", "Answer" if approval["input"] else "See the whole call", value=value))
        buttons.append(button("reject", "Reject", value=value, style="danger"))

    def post() -> None:
        blocks = [*_blocks(approval, wording.deadline(approval)), {"type": "actions", "elements": buttons}]
        text = escaped(wording.title(approval))
        posted = client.call("chat.postMessage", channel=channel, text=text, blocks=blocks, **AS_TEXT)
        # The answer has the channel's id, which chat.update needs in place of a name.
        note_place(connector, approval["id"], posted["channel"], posted["ts"])

    delivery.once("asked", post, prepare)


def close(connector: Kind, delivery: Delivery, approval: Approval) -> None:
    """Rewrite the message, if there is one. A repeat does no harm."""
    if place := place_of(connector, approval["id"]):
        outcome = wording.outcome(approval)
        text, blocks = escaped(f"{wording.title(approval)}: {outcome}"), _blocks(approval, outcome)
        Client(connector, delivery.deadline).call("chat.update", **place, text=text, blocks=blocks, parse="none")


def note_place(connector: Kind, approval_id: str, channel: str, ts: str) -> None:
    with suppress(NotFound):
        tickets.keep(approval_id, f"message#{connector.key}", channel=channel, ts=ts)


def place_of(connector: Kind, approval_id: str) -> dict[str, str] | None:
    item = tickets.kept(approval_id, f"message#{connector.key}")
    return {"channel": item["channel"], "ts": item["ts"]} if item else None


def can_approve(approval: Approval) -> bool:
    """Whether the message has all that an approval takes. Answers are given on the page, so Slack never sees one."""
    return not approval["input"] and _whole_call(approval) is not None


def _whole_call(approval: Approval) -> str | None:
    text = wording.call(approval)
    return text if text and vendors.utf16_length(escaped(text)) <= MAX_CHARS else None


def _blocks(approval: Approval, standing: str) -> list[Block]:
    message = approval["message"] or ""
    texts = (
        wording.title(approval),
        message if len(message) <= _MAX_MESSAGE_CHARS else f"{message[:_MAX_MESSAGE_CHARS]}…",
        _whole_call(approval) or _TOO_LONG,
        standing,
    )
    return [section(text) for text in texts if text.strip()]


def section(text: str) -> Block:
    # Without `expand`, Slack folds a long text away behind "see more".
    return {"type": "section", "text": _plain(text), "expand": True}


def button(action: str, label: str, **fields: str) -> Block:
    return {"type": "button", "action_id": action, "text": _plain(label), **fields}


def _plain(text: str) -> Block:
    return {"type": "plain_text", "text": escaped(text), "emoji": False}
