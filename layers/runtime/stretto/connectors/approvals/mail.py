"""Approvals by mail: each recipient gets a link of their own, and then a reply with the outcome."""

import time
from collections.abc import Callable

from stretto.connectors import delivery as marks
from stretto.connectors.approvals import tickets, wording
from stretto.connectors.approvals.wording import Approval
from stretto.connectors.delivery import Delivery, NotDelivered, OutcomeUnknown, RateLimited, Refused
from stretto.connectors.email import composing, threads
from stretto.connectors.email.addresses import Address
from stretto.connectors.email.outbound import OutboundEmail

# A mail is not begun with less time left. A new invocation sends the rest.
_SECONDS_FOR_A_MAIL = 15


def ask(connector: OutboundEmail, delivery: Delivery, approval: Approval) -> None:
    def send(to: Address) -> None:
        link = tickets.page_link(approval["id"], connector, to.key, wording.approver("email", to.key))
        # Without the arguments: a mail is copied and kept where no erasure reaches.
        paragraphs = (
            f"{wording.title(approval)}.",
            approval["message"],
            f"See the details and decide here:\n{link}",
            f"{wording.deadline(approval)} Whoever has the link decides in your name, so do not forward this mail.",
        )
        try:
            _send(connector, delivery, "asked", to, _subject(approval), "\n\n".join(filter(None, paragraphs)))
        except (NotDelivered, Refused) as error:
            # A spam filter may quote the link that it objects to, and errors are stored.
            raise type(error)(str(error).replace(link.rpartition(".")[2], "...")) from None

    _to_each(connector, delivery, "asked", send)


def close(connector: OutboundEmail, delivery: Delivery, approval: Approval) -> None:
    def send(to: Address) -> None:
        if marks.is_sent(delivery.id, _part("asked", to)):
            _send(connector, delivery, "closed", to, f"Re: {_subject(approval)}", wording.outcome(approval))

    _to_each(connector, delivery, "closed", send)


def _to_each(connector: OutboundEmail, delivery: Delivery, occasion: str, send: Callable[[Address], None]) -> None:
    """Send to those who do not have this mail yet. One recipient's failure keeps it from no other."""
    failures: list[Exception] = []
    for to in connector.default_recipients:
        if marks.is_sent(delivery.id, _part(occasion, to)):
            continue
        if delivery.deadline - time.monotonic() < _SECONDS_FOR_A_MAIL:
            # After a failure it counts as an attempt, or a server that hangs would be tried all day.
            failures.append(RateLimited(1))
            break
        try:
            send(to)
        except (NotDelivered, Refused, OutcomeUnknown) as error:
            failures.append(error)
    if failures:
        raise next((each for each in failures if isinstance(each, NotDelivered)), failures[0])


def _send(connector: OutboundEmail, delivery: Delivery, occasion: str, to: Address, subject: str, text: str) -> None:
    own_id, first_id = (
        threads.approval_id(delivery.id + _part(each, to), connector.sender) for each in (occasion, "asked")
    )
    mail = composing.notice(connector.sender, to, subject, text, own_id, None if own_id == first_id else first_id)
    connector.send_once(delivery, _part(occasion, to), mail)


def _subject(approval: Approval) -> str:
    # With a part of the id, since some clients put all mail with one subject in one thread.
    return f"{wording.title(approval)} [{approval['id'][:8]}]"


def _part(occasion: str, to: Address) -> str:
    return f"{occasion}-{threads.token(to.key)}"
