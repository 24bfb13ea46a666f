"""Which collections exist, how large each is, and which of its fields are indexed."""

import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from stretto.base import jsontext
from stretto.base.errors import InvalidInput
from stretto.cloud import dynamo
from stretto.cloud.dynamo import DATA, Item, Write
from stretto.project.schema.database_settings import COLLECTION_NAME, COLLECTION_RULE

# A collection's count and size are split over this many items, since transactions on one item conflict.
_TALLIES = 8
_CATALOG = "collections"


@dataclass(frozen=True)
class Collection:
    name: str
    # Counts the changes to `indexed`. It is 0 until the first write.
    layout: int = 0
    # Every write keeps these indexes up to date, but only those in `ready` hold the older documents too.
    indexed: tuple[str, ...] = ()
    ready: tuple[str, ...] = ()
    # The last _id that indexing has passed. None when it is done.
    cursor: str | None = None

    @property
    def partition(self) -> str:
        return f"db#{self.name}"

    def tally(self, documents: int, size: int) -> Write:
        """Return a write that adds to the totals. It fails if the indexes changed, so no stale entry is written."""
        key = {"pk": f"collection#{self.name}", "sk": str(random.randrange(_TALLIES))}
        sums = "ADD #documents :documents, #size :size"
        return DATA.update(key, {}, "#layout = :layout", also=sums, layout=self.layout, documents=documents, size=size)


def checked_name(name: Any) -> str:
    if not isinstance(name, str) or not COLLECTION_NAME.fullmatch(name):
        raise InvalidInput(f"Invalid collection name {name!r:.60}: use {COLLECTION_RULE}")
    return name


def load(name: str) -> Collection:
    if not (item := DATA.get({"pk": _CATALOG, "sk": checked_name(name)})):
        return Collection(name)
    indexed, ready, cursor = json.loads(item["indexes"])
    return Collection(name, item["layout"], tuple(indexed), tuple(ready), cursor)


def with_indexes(collection: Collection, fields: Sequence[str]) -> Collection:
    """Set which fields are indexed, and register the collection if it is new. `store.build_indexes` fills them."""
    if collection.layout and set(fields) == set(collection.indexed):
        return collection
    ready = tuple(field for field in collection.ready if field in fields)
    changed = Collection(collection.name, collection.layout + 1, tuple(fields), ready, cursor="")
    stamp = {"layout": changed.layout, "format": dynamo.FORMAT}
    tallies = (DATA.update({"pk": f"collection#{changed.name}", "sk": str(n)}, stamp) for n in range(_TALLIES))
    written = DATA.update(
        _key(changed), _fields(changed), f"{dynamo.IS_NEW} OR #layout = :layout", layout=collection.layout
    )
    return changed if dynamo.apply_if_possible(written, *tallies) else load(collection.name)


def indexed_up_to(collection: Collection, cursor: str | None) -> Collection:
    advanced = replace(collection, cursor=cursor, ready=collection.indexed if cursor is None else collection.ready)
    unchanged = {"layout": collection.layout, "indexes": _fields(collection)["indexes"]}
    written = DATA.update(_key(advanced), _fields(advanced), "#layout = :layout AND #indexes = :indexes", **unchanged)
    return advanced if dynamo.apply_if_possible(written) else load(collection.name)


def names(after: str | None = None) -> Iterator[str]:
    keys = "pk = :pk AND sk > :after" if after else "pk = :pk"
    return (item["sk"] for item in DATA.query(keys, pk=_CATALOG, after=after))


def summary(name: str) -> dict[str, Any]:
    tallies = list(DATA.query("pk = :pk", pk=f"collection#{name}"))
    documents, size = (sum(tally.get(total, 0) for tally in tallies) for total in ("documents", "size"))
    return {"name": name, "document_count": documents, "size_bytes": size}


def _key(collection: Collection) -> Item:
    return {"pk": _CATALOG, "sk": collection.name}


def _fields(collection: Collection) -> Item:
    indexes = jsontext.dumps([collection.indexed, collection.ready, collection.cursor])
    return {"format": dynamo.FORMAT, "layout": collection.layout, "indexes": indexes}
