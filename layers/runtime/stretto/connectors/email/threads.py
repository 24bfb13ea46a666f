"""What a mail's headers say about answering it: its thread, where a reply goes, and whether a machine sent it."""

import base64
import hashlib
import re
from collections.abc import Collection
from typing import Any

from stretto.connectors.email.addresses import Address
from stretto.connectors.email.mime import Part

_OWN_ID = re.compile(r"<stretto\.(?:report\.)?[a-z2-7]{24}\.([a-z2-7]{24})@")
_APPROVAL_ID = "<stretto.approval."
_ROBOT = re.compile(
    r"(.*[-_.+])?(no[-_.]?reply|do[-_.]?not[-_.]?reply|bounces?)([-_.+=\d].*)?|mailer-daemon|postmaster|listserv"
    r"|majordomo|owner-.*|.*-request"
)
_MARKS = ("List-Id", "List-Unsubscribe", "List-Post", "X-Autoreply", "X-Autorespond", "X-Failed-Recipients")
# With these, what is stored for a reply stays near 2 KB.
_MAX_REFERENCES_CHARS, _MAX_SUBJECT_CHARS, _MAX_ADDRESS_CHARS = 800, 250, 254


def token(*parts: str) -> str:
    """Return a hash in letters, mostly, so that no guardrail takes it for a phone or card number."""
    return base64.b32encode(hashlib.sha256(ascii(parts).encode()).digest()[:15]).decode().lower()


def fingerprint(mail: Part) -> str:
    """Return what identifies a mail under any UID. A Message-ID alone would not: it can be missing, or reused."""
    names = ("Message-ID", "From", "To", "Date", "Subject")
    # Without an id, only their way here tells two equal mails apart.
    route = "" if mail.raw("Message-ID") else mail.raw("Received")
    return token(*map(mail.raw, names), route, hashlib.sha256(mail.body).hexdigest())


def message_id(delivery_id: str, root: str | None, domain: str, *, is_report: bool = False) -> str:
    """Return the id of a mail that we send. It names the thread, for clients that answer without `References`.

    A report is about a failure or automatic mail.
    """
    return f"<stretto.{'report.' * is_report}{token(delivery_id)}.{root or token(delivery_id)}@{domain}>"


def approval_id(seed: str, sender: Address) -> str:
    """Return the id of a mail about an approval."""
    return f"{_APPROVAL_ID}{token(seed)}@{sender.mailbox.rpartition('@')[2]}>"


def is_echo(mail: Part) -> bool:
    """Whether it is a bounce of a report, or an automatic answer to one. Its run would send the next report.

    So is any answer to a mail about an approval, since it may quote the link, which no model may get.
    """
    if _APPROVAL_ID.encode() in bytes(mail.body) or _APPROVAL_ID in str(mail.headers.values()):
        return True
    quoted = b"<stretto.report." in bytes(mail.body) or "<stretto.report." in str(mail.headers.values())
    return quoted and bool(origin(mail, "", ())["is_automatic"])


def is_own(mail: Part, own_addresses: Collection[str]) -> bool:
    """Whether one of this project's connectors sent it."""
    return bool(_OWN_ID.match(mail.raw("Message-ID"))) and mail.address("From").lower() in own_addresses


def origin(mail: Part, identity: str, own_addresses: Collection[str]) -> dict[str, Any]:
    """Return all that a reply needs."""
    sender, reply_address = (mail.address(name)[:_MAX_ADDRESS_CHARS] for name in ("From", "Reply-To"))
    own_id = mail.message_ids("Message-ID")[:1]
    chain = [*(mail.message_ids("References") or mail.message_ids("In-Reply-To")[:1]), *own_id]
    # Some clients drop the start of a long chain, so an id of ours is the better witness.
    roots = (found[1] for found in map(_OWN_ID.match, chain) if found)
    root = next(roots, token(chain[0]) if chain else identity)
    while sum(map(len, chain)) > _MAX_REFERENCES_CHARS:
        del chain[1]
    return {
        "from": sender,
        "to": reply_address or sender,
        "subject": mail.header("Subject")[:_MAX_SUBJECT_CHARS],
        "in_reply_to": own_id[0] if own_id else None,
        "references": chain,
        "root": root,
        "is_automatic": _is_automatic(mail, {sender.lower(), (reply_address or sender).lower()}, own_addresses),
    }


def thread_of(origin: dict[str, Any]) -> str:
    """Return a conversation's key. It includes the addresses, so that one who was only copied in cannot read it."""
    return token(origin["root"], origin["from"].lower(), origin["to"].lower())


def _is_automatic(mail: Part, addresses: set[str], own_addresses: Collection[str]) -> bool:
    return bool(
        not re.match(r"no\b|$", mail.raw("Auto-Submitted").lower())
        or mail.raw("Precedence").lower() in ("bulk", "list", "junk", "auto_reply")
        or re.search(r"\b(all|oof|autoreply)\b", mail.raw("X-Auto-Response-Suppress").lower())
        or any(name in mail.headers for name in _MARKS)
        or mail.raw("Return-Path").replace(" ", "") == "<>"
        or mail.content_type == "multipart/report"
        or any(each in own_addresses or _ROBOT.fullmatch(each.rpartition("@")[0]) for each in addresses)
    )
