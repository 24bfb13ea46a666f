"""A project whose approvals go to Slack, two mailboxes and a webhook, and a view of what arrived in each."""

import json
import re
import uuid

from tests.connectors.bots import Outbox
from tests.connectors.email.helpers import ENV, sender
from tests.connectors.helpers import connector
from tests.support.app import eventually
from tests.support.projects import llm_agent, pipeline, tool_agent

ANN, BOB = "ann@shop.test", "bob@shop.test"
_RULES = {"tools": ["pay.refund"], "message": "Check the <order> first.", "on_rejection": "continue"}
_CODE = {"ask_for_code": {"prompt": "Ask for the code.", "label": "One-time <code>", "sensitive": True}}
AGENTS = {
    "tools/pay.py": """
        import probe

        def refund(payload):
            probe.mark("refund")
            return "Refunded"
    """,
    **tool_agent("refunds", "pay.refund", approval=_RULES),
    **tool_agent("unlinked", "pay.refund", approval=_RULES),
    **pipeline("flow", ["unlinked"]),
    **llm_agent("bank", approval={"inputs": [_CODE]}),
}
LINKS = [{"name": name, "outbound": {"usage": "approvals"}} for name in ("refunds", "flow", "bank")]


class Desk:
    def __init__(self, app, connect, slack, smtp, receiver):
        self.app, self.slack, self.smtp, self.receiver, self._connect = app, slack, smtp, receiver, connect
        self.outbox = Outbox(app)
        slack.channels.add("C1")
        slack.names["#refunds"] = "C1"

    def files(self, channels=("slack", "mail", "hook"), to=(f"Ann <{ANN}>", BOB)):
        key, slack = self.outbox.key, self.slack
        config = {"bot_token": "${BOT_TOKEN}", "signing_secret": "${SIGNING_SECRET}", "api_base": slack.api_base}
        config |= {"channel": "#refunds", "approvers": ["U1", "U2"]}
        files = {
            "slack": connector(key("slack"), "slack", "outbound", LINKS, **config),
            "mail": sender(key("mail"), self.smtp, LINKS, default_to=list(to)),
            "hook": connector(key("hook"), "webhook", "outbound", LINKS, outbound_url=f"{self.receiver.url}/events"),
        }
        variables = f"{ENV['.env']}BOT_TOKEN={slack.token}\nSIGNING_SECRET={slack.signing_secret}\n"
        return [AGENTS, {".env": variables}, *(files[name] for name in channels)]

    def deploy(self, *channels, **options):
        self._connect(*self.files(*([channels] if channels else []), **options))

    def start(self, agent="refunds", payload=None):
        """Start a run, and return its approval."""
        started = self.app.api(
            "POST", "/v1/runs", json={"agent": agent, "payload": payload or {"order": uuid.uuid4().hex}}
        )
        assert started.is_success, started.text
        return self.app.pending(1)[0]

    def ask(self, agent="refunds", payload=None):
        """Start a run, and return its approval once each connector has sent it."""
        approval = self.start(agent, payload)
        self.wait_until_queued(approval)
        eventually(lambda: not self.outbox.queued())
        return approval

    def wait_until_queued(self, approval):
        eventually(lambda: any(item.get("posted") for item in self.app.table() if item.get("id") == approval["id"]))

    def closed(self, approval):
        """Return the approval once its run has ended and every update has been sent."""
        self.outbox.settle()
        return self.app.api("GET", f"/v1/approvals/{approval['id']}").json()

    def mails(self, to):
        return [mail for mail in self.smtp.mails if to in mail["To"]]

    def link(self, to):
        return [link for mail in self.mails(to) for link in re.findall(r"http://\S+", mail.get_content())][-1]

    def events(self, approval):
        return [event for event in self.receiver.results("/events") if event["approval"]["id"] == approval["id"]]

    def click(self, message, label, **options):
        return self.app.http.post("/approvals/slack", **self.slack.click(message, label, **options))

    def note_for(self, message, label, **options):
        """Click until Slack shows a note, and return it. On a busy machine, the function may give up on sending one."""
        notes, before = self.slack.ephemeral, len(self.slack.ephemeral)
        return eventually(lambda: self.click(message, label, **options).raise_for_status() and notes[before:])[-1]

    def call_back(self, event, **body):
        headers = {"Authorization": f"Bearer {event['decide']['token']}"}
        return self.app.http.post(event["decide"]["url"], json=body, headers=headers)

    def stored_and_logged(self):
        return json.dumps([self.app.table(), self.app.objects()]) + self.app.stack.log.read_text()
