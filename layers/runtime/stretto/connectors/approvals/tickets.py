"""Tokens that decide one approval. Only their hashes are stored, in the approval's partition, and erased with it."""

import hashlib
import re
import secrets
from typing import Literal, NamedTuple

from stretto.base.errors import NotFound
from stretto.cloud import dynamo
from stretto.cloud.aws import Resource
from stretto.cloud.dynamo import RUNS, Item
from stretto.connectors import kind
from stretto.runs import approvals

# The route that takes it. Everyone in a Slack channel can read a button's token, so it must open no other.
Use = Literal["page", "slack", "webhook"]
_TOKEN = re.compile(r"([0-9a-f-]{36})\.[0-9a-f]{64}")


class Ticket(NamedTuple):
    approval_id: str
    connector: kind.Kind
    # Of a page's ticket: whom it names as the approver.
    approver: str


def issue(approval_id: str, connector: kind.Kind, use: Use, *, holder: str = "", approver: str = "") -> str:
    """Return a new token. `holder` is the person as the connector's file lists them."""
    token = f"{approval_id}.{secrets.token_hex(32)}"
    keep(approval_id, _name(token), connector=connector.key, use=use, holder=holder, approver=approver)
    return token


def redeem(token: object, use: Use) -> Ticket:
    """Return what a token stands for, unless its connector is gone or no longer lists its holder."""
    if isinstance(token, str) and (found := _TOKEN.fullmatch(token)):
        item = kept(found[1], _name(token))
        connector = kind.find(item["connector"]) if item and item["use"] == use else None
        if item and connector and connector.approvals and (use != "page" or connector.lets_decide(item["holder"])):
            return Ticket(found[1], connector, item["approver"])
    raise NotFound("There is no approval for this token")


def url(use: Use) -> str:
    return f"{Resource.PUBLIC_URL.id}/approvals/{use}"


def page_link(approval_id: str, connector: kind.Kind, holder: str, approver: str) -> str:
    # In the query, which access logs leave out.
    return f"{url('page')}?token={issue(approval_id, connector, 'page', holder=holder, approver=approver)}"


def keep(approval_id: str, name: str, **fields: str) -> None:
    """Store an item beside the approval. Raises NotFound if that has been erased, so that nothing outlives it."""
    key = approvals.key(approval_id)
    if not dynamo.apply_if_possible(RUNS.check(key, "attribute_exists(pk)"), RUNS.put({**key, "sk": name, **fields})):
        raise NotFound("The approval has been erased")


def kept(approval_id: str, name: str) -> Item | None:
    return RUNS.get({**approvals.key(approval_id), "sk": name})


def _name(token: str) -> str:
    return f"ticket#{hashlib.sha256(token.encode()).hexdigest()}"
