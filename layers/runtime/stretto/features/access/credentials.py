"""Issues and checks credentials. Only a hash of each is stored, and every check reads the table, so none is stale."""

import hashlib
import hmac
import json
import re
import secrets
import time
from collections.abc import Iterable
from typing import NamedTuple

from stretto.cloud import dynamo
from stretto.cloud.dynamo import RUNS, Item
from stretto.features.access import PREFIX, names
from stretto.runs import records

KEYS_PARTITION = f"{PREFIX}keys"
_TOKEN = re.compile(r"stretto_(?P<id>(?:key|person)_[0-9a-f]{24})_[0-9a-f]{64}")


class Holder(NamedTuple):
    name: str
    role: str
    id: str
    agents: list[str] | None


def new(kind: str, name: str, role: str, agents: Iterable[str] | None) -> tuple[str, Item]:
    """Return a new credential, and the item that makes it work once stored. Ids sort by age."""
    now = round(time.time(), 6)
    id = f"{kind}_{round(now * 1e6):014x}{secrets.token_hex(5)}"
    token = f"stretto_{id}_{secrets.token_hex(32)}"
    listed = None if agents is None else json.dumps(sorted(set(agents)))
    fields = {"id": id, "name": name, "role": role, "agents": listed, "created_at": now, "token_hash": _hash(token)}
    return token, key_of(id) | fields


def sign_in(name: str, role: str, agents: Iterable[str] | None, seconds: float, *, subject: str | None = None) -> str:
    """Return a credential for a person, which expires and is in no list.

    `subject` is what stays the same when they sign in again, such as the issuer and `sub`. The default is the name.
    """
    token, item = new("person", names.of_person(name), role, agents)
    holder_id = f"person_{records.derived_id('person', subject or name)}"
    dynamo.apply(RUNS.put(item | {"holder_id": holder_id, "purge_at": int(item["created_at"] + seconds)}))
    return token


def sign_out(token: str) -> bool:
    """End a person's credential. Return False for any other, such as a key."""
    item = _live_item(token)
    if not item or item["pk"] == KEYS_PARTITION:
        return False
    dynamo.apply(RUNS.delete(key_of(item["id"])))
    return True


def holder_of(token: str) -> Holder | None:
    """Return who holds the credential, or None if it is unknown, revoked or expired."""
    if not (item := _live_item(token)):
        return None
    name = names.of_key(item["name"]) if item["pk"] == KEYS_PARTITION else item["name"]
    return Holder(name, item["role"], item.get("holder_id") or item["id"], agents_in(item))


def agents_in(item: Item) -> list[str] | None:
    return json.loads(item["agents"]) if item.get("agents") else None


def key_of(id: str) -> Item:
    if id.startswith("key_"):
        return {"pk": KEYS_PARTITION, "sk": id}
    return {"pk": f"{PREFIX}{id}", "sk": "credential"}


def _live_item(token: str) -> Item | None:
    match = _TOKEN.fullmatch(token.strip())
    item = RUNS.get(key_of(match["id"])) if match else None
    if not item or not hmac.compare_digest(item["token_hash"], _hash(token.strip())):
        return None
    # DynamoDB can take days to delete an expired item.
    has_expired = "purge_at" in item and item["purge_at"] <= time.time()
    return None if has_expired or "revoked_at" in item else item


def _hash(token: str) -> str:
    # With 256 random bits in the token, neither a salt nor a slow hash would add anything.
    return hashlib.sha256(token.encode()).hexdigest()
