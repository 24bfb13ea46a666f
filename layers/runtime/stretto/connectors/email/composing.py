"""Builds a mail from a run's output.

It uses the `email` package's older classes: the newer ones decode what looks like an encoded word in a header, so a
model's text could become a line break.
"""

import base64
import mimetypes
import re
from email import charset, encoders, policy
from email.header import Header
from email.message import Message
from email.mime.base import MIMEBase
from email.mime.multipart import MIMEMultipart
from email.utils import formatdate
from typing import Any, NamedTuple

from stretto.base import jsontext
from stretto.connectors.delivery import Delivery, Refused
from stretto.connectors.email import addresses, html_text, threads
from stretto.connectors.email.addresses import Address
from stretto.connectors.email.contents import MAX_BODY_CHARS, MAX_CONTENT_BYTES
from stretto.connectors.email.mime import one_line

MAX_RECIPIENTS = 50
MAX_ATTACHMENTS = 20
MAX_SUBJECT_CHARS = 500


class Mail(NamedTuple):
    recipients: list[str]
    data: bytes


def compose(delivery: Delivery, sender: Address, default_to: Any) -> Mail | None:
    """Return None if it would only answer automatic mail. Raises Refused if the output makes no mail."""
    fields, origin = delivery.message("body"), delivery.origin
    lists = {name: _addresses(name, fields.get(name)) for name in ("to", "cc", "bcc")}
    lists["to"] = lists["to"] or _addresses("default_to", default_to)
    if not lists["to"] and not origin.get("is_automatic"):
        lists["to"] = _addresses("Reply-To or From", origin.get("to"))
        if not lists["to"]:
            raise Refused("The output has no `to`, the connector no `default_to`, and the run no sender to answer")
    authors = {_key(origin[name]) for name in ("from", "to") if origin}
    if origin.get("is_automatic"):
        lists = {name: [each for each in entries if each.key not in authors] for name, entries in lists.items()}
    recipients = {each.key: each.mailbox for entries in lists.values() for each in entries}
    if not recipients:
        return None
    if len(recipients) > MAX_RECIPIENTS:
        raise Refused(f"The mail has {len(recipients)} recipients, and the limit is {MAX_RECIPIENTS}")

    is_reply, mail = not authors.isdisjoint(recipients), _content(fields)
    subject = one_line(jsontext.as_text(fields.get("subject") or "")) or origin.get("subject", "")
    if is_reply and not subject.lower().startswith("re:"):
        subject = f"Re: {subject}".strip()
    agent = delivery.result.get("agent_name")
    subject = subject or (f"A run of {agent} failed" if delivery.is_failure else f"Message from {agent}")
    domain, root = sender.mailbox.rpartition("@")[2], origin["root"] if is_reply else None
    is_report = delivery.is_failure or bool(origin.get("is_automatic"))
    headers = {
        "To": ", ".join(map(str, lists["to"])),
        "Cc": ", ".join(map(str, lists["cc"])),
        "Reply-To": ", ".join(map(str, _addresses("reply_to", fields.get("reply_to")))),
        "Message-ID": threads.message_id(delivery.id, root, domain, is_report=is_report),
        "In-Reply-To": is_reply and origin["in_reply_to"],
        "References": is_reply and " ".join(origin["references"]),
        "Auto-Submitted": "auto-replied" if is_reply else "auto-generated",
    }
    return Mail(list(recipients.values()), _with_headers(mail, sender, subject, headers))


def notice(sender: Address, to: Address, subject: str, text: str, message_id: str, after: str | None) -> Mail:
    """Return a mail of Stretto's own. `after` is the id of the mail whose thread it continues."""
    headers = {"To": str(to), "Message-ID": message_id, "In-Reply-To": after, "References": after}
    headers["Auto-Submitted"] = "auto-generated"
    return Mail([to.mailbox], _with_headers(_text(text, "plain"), sender, one_line(subject), headers))


def _with_headers(mail: Message, sender: Address, subject: str, own: dict[str, Any]) -> bytes:
    headers = {
        "From": str(sender),
        "Subject": _subject(subject[:MAX_SUBJECT_CHARS]),
        "Date": formatdate(usegmt=True),
        **own,
        # Exchange goes by this header.
        "X-Auto-Response-Suppress": "OOF, AutoReply",
    }
    for name, value in headers.items():
        if value:
            mail[name] = value
    # Long enough that no id is moved to a line of its own, where some servers miss it.
    return mail.as_bytes(policy=policy.compat32.clone(linesep="\r\n", max_line_length=900))


def _addresses(field: str, value: Any) -> list[Address]:
    try:
        return addresses.parse(value)
    except ValueError as error:
        raise Refused(f"`{field}` {error}") from None


def _key(address: str) -> str:
    try:
        return addresses.mailbox_of(address).lower()
    except ValueError:
        return address


def _subject(text: str) -> str:
    if text.isascii() and "=?" not in text:
        return text
    return Header(text, "utf-8", header_name="Subject").encode(linesep=" ").replace("  ", " ")


def _content(fields: dict[str, Any]) -> Message:
    markup, files = jsontext.as_text(fields.get("html_body") or ""), fields.get("attachments") or []
    if len(fields["body"] or "") + len(markup) > MAX_BODY_CHARS:
        raise Refused(f"The mail's text is over {MAX_BODY_CHARS:,} characters")
    text = fields["body"] or html_text.text_of(markup)
    if not (text.strip() or markup or files):
        raise Refused("The output has no text to send. Give plain text, or JSON with `body`")
    body = _text(text, "plain")
    if markup:
        body = MIMEMultipart("alternative", _subparts=[body, _text(markup, "html")])
    if not files:
        return body
    if not isinstance(files, list) or len(files) > MAX_ATTACHMENTS:
        raise Refused(f"`attachments` must be a list of at most {MAX_ATTACHMENTS}")
    contents = list(map(_data_of, files))
    if sum(map(len, contents)) > MAX_CONTENT_BYTES:
        raise Refused(f"The attachments are over {MAX_CONTENT_BYTES:,} bytes")
    return MIMEMultipart("mixed", _subparts=[body, *map(_attachment, files, contents)])


def _text(text: str, subtype: str) -> Message:
    part, utf8 = MIMEBase("text", subtype), charset.Charset("utf-8")
    utf8.body_encoding = charset.QP
    part.set_payload(text.encode(errors="replace").decode(), utf8)
    return part


def _data_of(file: Any) -> bytes:
    match file:
        case {"content": str(content), "encoding": "base64"}:
            try:
                return base64.b64decode("".join(content.split()), validate=True)
            except ValueError:
                raise Refused("An attachment's `content` is not valid base64") from None
        case {"content": str(content)} if file.get("encoding") in (None, "utf-8"):
            return content.encode(errors="replace")
    raise Refused("An attachment must be {filename, content_type, content, encoding}, in `utf-8` or `base64`")


def _attachment(file: dict[str, Any], data: bytes) -> Message:
    name = re.split(r"[/\\]", one_line(str(file.get("filename") or "")))[-1][-70:] or "attachment"
    kind = str(file.get("content_type") or mimetypes.guess_type(name)[0]).partition(";")[0].strip().lower()
    # Those two families may not be sent in base64.
    if not re.fullmatch(r"(?!multipart/|message/)[a-z]{1,20}/[a-z0-9.+_-]{1,127}", kind):
        kind = "application/octet-stream"
    family, subtype = kind.split("/")
    part = MIMEBase(family, subtype)
    if family == "text" and file.get("encoding") != "base64":
        part.set_param("charset", "utf-8")
    part.add_header("Content-Disposition", "attachment", filename=name)
    part.set_payload(data)
    encoders.encode_base64(part)
    return part
