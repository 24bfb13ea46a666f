"""The form of a credential. Only its hash is stored, and every check reads the table, so none is stale."""

import hashlib
import hmac
import re
import secrets
from typing import NamedTuple

_TOKEN = re.compile(r"stretto_(?P<id>(?:key|person)_[0-9a-f]{24})_[0-9a-f]{64}")


class Holder(NamedTuple):
    name: str
    role: str
    id: str
    agents: list[str] | None


def new(id: str) -> tuple[str, str]:
    """Return a new credential for the key or person with this id, and its hash."""
    token = f"stretto_{id}_{secrets.token_hex(32)}"
    return token, _hash(token)


def id_in(token: str) -> str | None:
    match = _TOKEN.fullmatch(token)
    return match["id"] if match else None


def matches(token: str, stored_hash: str) -> bool:
    return hmac.compare_digest(_hash(token), stored_hash)


def _hash(token: str) -> str:
    # With 256 random bits in the token, neither a salt nor a slow hash would add anything.
    return hashlib.sha256(token.encode()).hexdigest()
