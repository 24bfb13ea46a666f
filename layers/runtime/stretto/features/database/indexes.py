"""Index entries: items that list, for one value of one field, the documents that hold it.

They are written in their document's transaction, so unlike DynamoDB's own indexes they never lag.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from typing import Any

from stretto.cloud.dynamo import DATA, Item
from stretto.features.data import filters
from stretto.features.data.selection import items_at
from stretto.features.database.documents import Document, is_id

# Replacing all of a document's entries has to fit the 100 writes of a transaction.
MAX_ENTRIES = 45


@dataclass(frozen=True)
class Lookup:
    """The ids and index entries to read for a filter. Every match has one of them."""

    ids: frozenset[str] = frozenset()
    entries: frozenset[str] = frozenset()

    def candidates(self, collection: str, expected: int, after: str | None = None) -> Iterator[str]:
        """Yield the id of each document that may match, in order and once."""
        listed = (_listed(collection, entry, expected, after) for entry in sorted(self.entries))
        ids = sorted(identifier for identifier in self.ids if identifier > (after or ""))
        return (identifier for identifier, _ in groupby(heapq.merge(ids, *listed)))


def entries_of(document: Document, fields: Sequence[str]) -> set[str]:
    by_field = {field: {_entry(field, v) for v in items_at(document, field) if _is_plain(v)} for field in fields}
    while sum(map(len, by_field.values())) > MAX_ENTRIES:
        longest = max(sorted(by_field), key=lambda field: len(by_field[field]))
        by_field[longest] = {_overflow(longest)}
    return set().union(*by_field.values())


def key_of(collection: str, entry: str, identifier: str) -> Item:
    return {"pk": f"index#{collection}#{entry}", "sk": identifier}


def plan(spec: Document, fields: Sequence[str]) -> Lookup | None:
    """Choose the ids or indexes that narrow a filter, preferring earlier fields. None if a scan is needed."""
    if (ids := _equal_to(spec.get("_id"))) is not None:
        return Lookup(ids=frozenset(filter(is_id, ids)))
    for field in fields:
        if (values := _equal_to(spec.get(field))) is not None:
            return Lookup(entries=frozenset([_overflow(field), *(_entry(field, value) for value in values)]))
    if lookup := next(filter(None, (plan(part, fields) for part in spec.get("$and", ()))), None):
        return lookup
    branches = [lookup for part in spec.get("$or", ()) if (lookup := plan(part, fields))]
    if branches and len(branches) == len(spec["$or"]):
        return reduce(lambda one, other: Lookup(one.ids | other.ids, one.entries | other.entries), branches)
    return None


def _equal_to(condition: Any) -> list[Any] | None:
    values = condition.get("$in", [condition.get("$eq")]) if isinstance(condition, dict) else [condition]
    return values if all(map(_is_plain, values)) else None


def _is_plain(value: Any) -> bool:
    """Whether a value can be indexed. Null cannot, since it also matches every document that lacks the field."""
    return isinstance(value, str | int | float)


def _entry(field: str, value: Any) -> str:
    return filters.fingerprint([field, value])


def _overflow(field: str) -> str:
    """Return the entry that replaces those of a list too long to index. Every lookup of the field reads it too."""
    return filters.fingerprint([field])


def _listed(collection: str, entry: str, expected: int, after: str | None) -> Iterator[str]:
    keys, partition = "pk = :pk AND sk > :after" if after else "pk = :pk", key_of(collection, entry, "")["pk"]
    return (item["sk"] for item in DATA.query(keys, pk=partition, after=after, page_size=expected))
