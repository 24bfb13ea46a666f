"""Sends results as a Slack app's messages."""

import html
import re
from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from stretto.connectors import replies, vendors
from stretto.connectors.delivery import Delivery, Refused
from stretto.connectors.downloads import File
from stretto.connectors.kind import Kind
from stretto.connectors.slack.client import API_BASE, CONNECTION_FIELDS, Client, bot_of
from stretto.project.compiled.connector_manifest import Connector
from stretto.project.schema.connector_config import ApiBase, one_or_many
from stretto.project.schema.fields import Text, must

# What Slack advises for a message. It cuts or splits a longer one by itself.
MAX_CHARS = 4000
# Messages a minute.
PER_CHANNEL = 60
_CHANNEL = r"#?[\w.-]{1,80}"
_CHANNEL_RULE = "be an id such as C0123456789, or a channel's #name"
# No markup, no mention from a bare @name, and no preview, for which Slack would fetch an address that a model wrote.
AS_TEXT = {"mrkdwn": False, "parse": "none", "link_names": False, "unfurl_links": False, "unfurl_media": False}
_UserId = Annotated[Text, must("be a Slack member id, such as U0123456789", r"[UW][A-Z0-9]{1,30}")]


class OutboundSlack(Kind):
    class Config:
        bot_token: Text
        channel: Annotated[Text, must(_CHANNEL_RULE, _CHANNEL)] | None = None
        api_base: ApiBase = API_BASE
        # These two are for approvals.
        signing_secret: Text | None = None
        approvers: Annotated[list[_UserId], BeforeValidator(one_or_many), Field(min_length=1)] | None = None

    secret_fields = ("bot_token", "signing_secret")
    approval_channel = "stretto.connectors.approvals.slack_messages"
    connection_fields = CONNECTION_FIELDS
    recipient_field = "channel"

    def adds_resources(self) -> bool:
        return False

    def describe(self, stack_url: str) -> str:
        clicks = f", with the interactivity Request URL {stack_url}/approvals/slack" if self.approvals else ""
        return f"Slack, to {self.config['channel'] or 'the thread that wrote'}{clicks}"

    def variables(self) -> list[str]:
        # A connection that it shares with an inbound connector has the signing secret in any case.
        return [name for function in self.functions for name in self.variables_in(function)]

    def variables_in(self, function: str) -> list[str]:
        field = "bot_token" if function == self.function else "signing_secret"
        return self.variables_of(field) if function in self.functions else []

    def conflicts(self, connectors: Iterable[Connector]) -> Iterable[tuple[str, str]]:
        if self.approvals and not self.config["signing_secret"]:
            yield "signing_secret", "Add `signing_secret`, with which the clicks on an approval are verified."
        if self.config["approvers"] and not self.approvals:
            yield "approvers", "`approvers` goes with a link that has `outbound: {usage: approvals}`."

    def lets_decide(self, person: str) -> bool:
        return not self.config["approvers"] or person in self.config["approvers"]

    def action_parameters(self) -> dict[str, Any]:
        return replies.parameters(self, "The Slack channel's id. Leave it out to answer in the current thread.")

    def send(self, delivery: Delivery) -> None:
        reply = replies.read(delivery, MAX_CHARS, lambda text: vendors.utf16_length(escaped(text)))
        if not (reply.texts or reply.files):
            return
        channel, origin = replies.recipient(self, delivery, reply, bot_of(self))
        thread_ts = reply.fields.get("thread_ts") or origin.get("thread_ts")
        if not re.fullmatch(_CHANNEL, channel):
            raise Refused(f"`channel` must {_CHANNEL_RULE}")
        if thread_ts and not (isinstance(thread_ts, str) and re.fullmatch(r"[0-9]+\.[0-9]+", thread_ts)):
            raise Refused('`thread_ts` must be text like "1700000000.000100"')
        if reply.files and not re.fullmatch(r"[CDG][A-Z0-9]+", channel):
            raise Refused("Files need a channel's id, such as C0123456789, in `channel`")
        client = Client(self, delivery.deadline)
        pacer = replies.Pacer(delivery.deadline, partial(vendors.pace, PER_CHANNEL, "slack", bot_of(self), channel))
        post = partial(client.call, "chat.postMessage", channel=channel, thread_ts=thread_ts, **AS_TEXT)
        for index, text in enumerate(reply.texts):
            delivery.once(f"text-{index}", partial(post, text=escaped(text)), pacer)
        for index, file in enumerate(reply.files):
            _share(delivery, f"file-{index}", client, pacer, file, channel_id=channel, thread_ts=thread_ts)


def escaped(text: str) -> str:
    """Escape the three characters from which Slack's mentions and labelled links are made."""
    return html.escape(text, quote=False)


def _share(delivery: Delivery, part: str, client: Client, pacer: replies.Pacer, file: File, **to: Any) -> None:
    """Upload a file, and then share it. Only the second step shows, so only that is marked."""
    uploaded: list[dict[str, str]] = []

    def upload() -> None:
        pacer()
        uploaded.append({"id": client.upload(file), "title": file.name})

    delivery.once(part, lambda: client.call("files.completeUploadExternal", files=uploaded, **to), upload)
