"""Sends results as mail, over SMTP."""

import time
from collections.abc import Iterable
from itertools import count
from typing import Annotated, Any

from pydantic import AfterValidator

from stretto.base.errors import describe
from stretto.cloud import aws_errors, dynamo
from stretto.cloud.dynamo import RUNS, Item
from stretto.cloud.telemetry import logger
from stretto.connectors import delivery as marks
from stretto.connectors import health
from stretto.connectors.delivery import Delivery, NotDelivered
from stretto.connectors.email import addresses, composing, smtp, threads
from stretto.connectors.email.connection import Certificates, Host, MailKind, TlsMode
from stretto.project.compiled.connector_manifest import Connector
from stretto.project.schema.connector_config import Port
from stretto.project.schema.fields import Text
from stretto.project.schema.problems import Severity

MAX_APPROVERS = 20


def _recipients(value: str | list[str]) -> str | list[str] | None:
    return value if addresses.parse(value) else None


class OutboundEmail(MailKind):
    class Config:
        smtp_host: Host
        smtp_port: Port | None = None
        smtp_use_tls: bool = True
        smtp_tls_mode: TlsMode | None = None
        smtp_username: Text | None = None
        smtp_password: Text | None = None
        ssl_ca_pem: Certificates | None = None
        from_address: Annotated[Text, AfterValidator(addresses.mailbox_of)] | None = None
        from_name: str = ""
        default_to: Annotated[Any, AfterValidator(_recipients)] = None

    secret_fields = ("smtp_password",)
    # Some services take a key as the name too.
    template_fields = (*MailKind.template_fields, "smtp_username")
    recipient_field = "default_to"
    approval_channel = "stretto.connectors.approvals.mail"

    @property
    def _port(self) -> int:
        return int(self.config["smtp_port"] or (465 if self.config["smtp_tls_mode"] == "implicit" else 587))

    @property
    def _tls(self) -> TlsMode | None:
        # Port 465 speaks only TLS. Many tools mean STARTTLS by "use TLS", and so have it off there.
        usual: TlsMode | None = "implicit" if self._port == 465 else "starttls" if self.config["smtp_use_tls"] else None
        return self.config["smtp_tls_mode"] or usual

    @property
    def sender(self) -> addresses.Address:
        written = self.config["from_address"] or self.config["smtp_username"] or ""
        return addresses.Address(self.config["from_name"], addresses.mailbox_of(written))

    @property
    def default_recipients(self) -> list[addresses.Address]:
        return list({each.key: each for each in addresses.parse(self.config["default_to"])}.values())

    def lets_decide(self, person: str) -> bool:
        return any(each.key == person for each in self.default_recipients)

    def adds_resources(self) -> bool:
        return False

    def describe(self, stack_url: str) -> str:
        return f"SMTP as {self.sender.mailbox} through {self.config['smtp_host']}:{self._port}"

    def conflicts(self, connectors: Iterable[Connector]) -> Iterable[tuple[str, str]]:
        config = self.config
        if bool(config["smtp_username"]) != bool(config["smtp_password"]):
            given = "smtp_username" if config["smtp_username"] else "smtp_password"
            yield given, "Give both `smtp_username` and `smtp_password`, or neither."
        if config["smtp_tls_mode"] and not config["smtp_use_tls"]:
            yield "smtp_tls_mode", "`smtp_tls_mode` has no meaning with `smtp_use_tls: false`. Remove one of them."
        if self.approvals and len(self.default_recipients) > MAX_APPROVERS:
            yield "default_to", f"An approval goes to up to {MAX_APPROVERS} addresses."
        try:
            addresses.mailbox_of(config["from_address"] or config["smtp_username"] or "")
        except ValueError:
            yield "from_address", "Add `from_address`, since `smtp_username` is not written as an address."

    def remarks(self) -> Iterable[tuple[Severity, str, str]]:
        return self.tls_remarks(self.config["smtp_host"], "smtp_use_tls", self._tls)

    def action_parameters(self) -> dict[str, Any]:
        descriptions = {
            "subject": "Leave it out in a reply.",
            "body": "The mail, as plain text.",
            "html_body": "The same as HTML, if it needs formatting.",
            "reply_to": "The address that answers should go to.",
        }
        if not self.config["default_to"]:
            descriptions |= {
                "to": "Addresses, with commas between them. Leave it out to write to whoever sent the mail.",
                "cc": "Addresses that get a copy.",
                "bcc": "Addresses that get a copy, unseen by the others.",
            }
        properties = {name: {"type": "string", "description": text} for name, text in descriptions.items()}
        return {"type": "object", "properties": properties, "required": ["body"], "additionalProperties": False}

    def send(self, delivery: Delivery) -> None:
        """Send the mail to those who do not have it yet. A server may accept some recipients and put off others."""
        if not (mail := composing.compose(delivery, self.sender, self.config["default_to"])):
            logger.info("Nothing was sent, since automatic mail gets no reply")
            return
        waiting = mail.recipients
        for part in (f"mail-{number}" for number in count(1)):
            if not marks.is_sent(delivery.id, part):
                break
            reached = (RUNS.get(_reached_key(delivery, part)) or {}).get("recipients")
            if not (waiting := [each for each in waiting if reached and threads.token(each) not in reached]):
                return
        self.send_once(delivery, part, mail._replace(recipients=waiting))

    def send_once(self, delivery: Delivery, part: str, mail: composing.Mail) -> None:
        config = self.config
        user, password = (self.secret(field) if config[field] else "" for field in ("smtp_username", "smtp_password"))
        server = smtp.Server(config["smtp_host"], self._port, self._tls, self.tls_context(), user, password)
        with smtp.Transaction(server, delivery.deadline) as transaction:

            def send_data() -> None:
                _note_recipients(delivery, part, transaction.accepted)
                transaction.send(mail.data)

            delivery.once(
                part, send_data, lambda: transaction.prepare(self.sender.mailbox, mail.recipients, len(mail.data))
            )
        if transaction.declined:
            raise transaction.error_for_declined("The other recipients have the mail. ")


def _reached_key(delivery: Delivery, part: str) -> Item:
    return {"pk": marks.PREFIX + delivery.id, "sk": f"{part}#recipients"}


def _note_recipients(delivery: Delivery, part: str, recipients: list[str]) -> None:
    """Record whom a part goes to. It counts only once the part's own mark says that it was sent."""
    item = {**_reached_key(delivery, part), "recipients": set(map(threads.token, recipients))}
    try:
        # With `is_sent`, an operator's retry keeps it.
        dynamo.apply(RUNS.put(item | {"is_sent": True, "purge_at": int(time.time()) + health.KEPT_SECONDS}))
    except aws_errors.ANY as error:
        raise NotDelivered(describe(error)) from error
