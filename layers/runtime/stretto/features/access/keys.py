"""Creates, checks, lists and revokes named keys. Each change shares a transaction with its audit entry."""

import json
import re
import secrets
import time
from collections.abc import Iterable
from itertools import islice

from stretto.base.errors import Conflict, NotFound
from stretto.cloud import dynamo
from stretto.cloud.dynamo import IS_NEW, RUNS, Item
from stretto.features.access import PREFIX, credentials, names
from stretto.runs import audit, listing

_PARTITION = f"{PREFIX}keys"
_ID = r"key_[0-9a-f]{24}"


def create(name: str, role: str, agents: Iterable[str] | None, by: str) -> tuple[str, Item]:
    """Return the key, which cannot be read again, and its item."""
    now = round(time.time(), 6)
    # Ids sort by age.
    id = f"key_{round(now * 1e6):014x}{secrets.token_hex(5)}"
    token, token_hash = credentials.new(id)
    item = _key(id) | {"id": id, "name": name, "role": role, "token_hash": token_hash}
    item |= {"agents": agents and json.dumps(sorted(set(agents))), "created_at": now, "created_by": by}
    claim = RUNS.put(_name_key(name) | {"id": id}, IS_NEW)
    if not dynamo.apply_if_possible(claim, RUNS.put(item), audit.entry(by, "key.create", id, _described(item))):
        raise Conflict(f"There is already a key named {name!r}. Revoke it, or choose another name.")
    return token, item


def holder_of(id: str, token: str) -> credentials.Holder | None:
    """Return None if the key is unknown or revoked."""
    item = RUNS.get(_key(id))
    if not item or not credentials.matches(token, item["token_hash"]) or "revoked_at" in item:
        return None
    return credentials.Holder(names.of_key(item["name"]), item["role"], id, agents_in(item))


def revoke(id: str, by: str) -> Item:
    """Revoke a key and free its name. A repeat changes nothing."""
    item = _load(id)
    dynamo.apply_if_possible(
        RUNS.update(_key(id), {"revoked_at": round(time.time(), 6)}, "attribute_not_exists(#revoked_at)"),
        RUNS.delete(_name_key(item["name"])),
        audit.entry(by, "key.revoke", id, _described(item)),
    )
    return _load(id)


def newest(page: str | None, limit: int) -> tuple[list[Item], str | None]:
    listing.check_cursor(page, _ID)
    items = RUNS.query(
        "pk = :pk AND sk < :cursor", newest_first=True, page_size=limit + 1, pk=_PARTITION, cursor=page or "~"
    )
    found = list(islice(items, limit + 1))
    return found[:limit], found[limit - 1]["id"] if len(found) > limit else None


def agents_in(item: Item) -> list[str] | None:
    return json.loads(item["agents"]) if item.get("agents") else None


def _described(item: Item) -> str:
    return names.with_role(item["name"], item["role"], agents_in(item))


def _load(id: str) -> Item:
    if re.fullmatch(_ID, id) and (item := RUNS.get(_key(id))):
        return item
    # Without the id, which may be a key that was pasted by mistake.
    raise NotFound("There is no key with this id")


def _key(id: str) -> Item:
    return {"pk": _PARTITION, "sk": id}


def _name_key(name: str) -> Item:
    return {"pk": f"{PREFIX}names", "sk": name.lower()}
