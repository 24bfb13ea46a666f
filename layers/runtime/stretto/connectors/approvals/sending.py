"""Handles an approval's message from the outbound queue: makes its connector show the approval as it stands."""

import time
from contextlib import suppress
from pkgutil import resolve_name

from stretto.base.errors import NotFound
from stretto.connectors.delivery import Delivery
from stretto.connectors.kind import Kind
from stretto.runs import approvals


def send(connector: Kind, approval_id: str, delivery: Delivery) -> None:
    channel = resolve_name(str(connector.approval_channel))
    # An approval that is erased needs no message.
    with suppress(NotFound):
        item = approvals.load(approval_id)
        if item["status"] != "pending":
            channel.close(connector, delivery, approvals.view(item))
        # Past its time, the worker is about to close it, and another message follows.
        elif time.time() < item["expires_at"]:
            channel.ask(connector, delivery, approvals.view(item))
