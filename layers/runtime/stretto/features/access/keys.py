"""Creates, lists and revokes named keys. Each change shares a transaction with its audit entry."""

import re
import time
from collections.abc import Iterable
from itertools import islice

from stretto.base.errors import Conflict, NotFound
from stretto.cloud import dynamo
from stretto.cloud.dynamo import IS_NEW, RUNS, Item
from stretto.features.access import PREFIX, credentials
from stretto.runs import audit, listing

_ID = r"key_[0-9a-f]{24}"


def create(name: str, role: str, agents: Iterable[str] | None, by: str) -> tuple[str, Item]:
    """Return the key, which cannot be read again, and its item."""
    token, item = credentials.new("key", name, role, agents)
    item["created_by"] = by
    claim = RUNS.put(_name_key(name) | {"id": item["id"]}, IS_NEW)
    if not dynamo.apply_if_possible(claim, RUNS.put(item), audit.entry(by, "key.create", item["id"])):
        raise Conflict(f"There is already a key named {name!r}. Revoke it, or choose another name.")
    return token, item


def revoke(id: str, by: str) -> Item:
    """Revoke a key and free its name. A repeat changes nothing."""
    item = _load(id)
    dynamo.apply_if_possible(
        RUNS.update(credentials.key_of(id), {"revoked_at": round(time.time(), 6)}, "attribute_not_exists(#revoked_at)"),
        RUNS.delete(_name_key(item["name"])),
        audit.entry(by, "key.revoke", id),
    )
    return _load(id)


def newest(page: str | None, limit: int) -> tuple[list[Item], str | None]:
    listing.check_cursor(page, _ID)
    items = RUNS.query(
        "pk = :pk AND sk < :cursor",
        newest_first=True,
        page_size=limit + 1,
        pk=credentials.KEYS_PARTITION,
        cursor=page or "~",
    )
    found = list(islice(items, limit + 1))
    return found[:limit], found[limit - 1]["id"] if len(found) > limit else None


def _load(id: str) -> Item:
    if re.fullmatch(_ID, id) and (item := RUNS.get(credentials.key_of(id))):
        return item
    # Without the id, which may be a key that was pasted by mistake.
    raise NotFound("There is no key with this id")


def _name_key(name: str) -> Item:
    return {"pk": f"{PREFIX}names", "sk": name.lower()}
