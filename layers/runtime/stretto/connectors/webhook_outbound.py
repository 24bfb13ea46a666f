"""Posts results to a URL, signed. It is apart from `webhook`, since its imports would slow the trigger's start."""

import hmac
import re
import time
from collections.abc import Iterable
from typing import Any

from stretto.base import jsontext
from stretto.base.errors import StrettoError
from stretto.cloud import secrets
from stretto.cloud.aws import Resource
from stretto.connectors import variables, vendors
from stretto.connectors.delivery import Delivery
from stretto.connectors.kind import Kind, is_loopback
from stretto.http import auth
from stretto.project.schema import placeholders
from stretto.project.schema.connector_config import Url
from stretto.project.schema.problems import Severity


class OutboundWebhook(Kind):
    class Config:
        outbound_url: Url

    template_fields = ("outbound_url",)
    approval_channel = "stretto.connectors.approvals.webhook"

    def adds_resources(self) -> bool:
        return False

    def uses_webhook_secret(self) -> bool:
        return True

    def describe(self, stack_url: str) -> str:
        return f"POST {self.config['outbound_url']}"

    def remarks(self) -> Iterable[tuple[Severity, str, str]]:
        plain = re.match(r"http://(\[.*?]|[^/:?]*)", self.config["outbound_url"], re.IGNORECASE)
        if self.approvals and plain and not is_loopback(plain[1]):
            yield "warning", "outbound_url", "Without https, whoever can read an event can decide its approval."

    def send(self, delivery: Delivery) -> None:
        self.post(delivery.id, delivery.body, delivery.deadline)

    def post(self, identifier: str, content: Any, deadline: float) -> None:
        if "${" in (template := self.config["outbound_url"]):
            variables.export()
        secret = auth.webhook_secret(secrets.read(Resource.WEBHOOK_SECRET), self.key)
        body, timestamp = jsontext.dumps(content).encode(), str(int(time.time()))
        headers = {
            "Content-Type": "application/json",
            "Idempotency-Key": identifier,
            "X-Connic-Timestamp": timestamp,
            "X-Connic-Signature": hmac.new(secret.encode(), f"{timestamp}.".encode() + body, "sha256").hexdigest(),
        }
        answer = vendors.call("the receiver", "POST", placeholders.url(template), headers, body, deadline)
        if answer.status == 429 and "Retry-After" in answer.headers:
            raise vendors.pause_asked(answer.headers["Retry-After"])
        if not 200 <= answer.status < 300:
            note = ", and no redirect is followed" if 300 <= answer.status < 400 else ""
            raise StrettoError(f"the receiver answered {answer.status}{note}")
