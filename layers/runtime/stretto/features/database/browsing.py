"""Lists collections and documents for the API. It writes nothing, so it uses only indexes that are already built."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from stretto.base.errors import NotFound
from stretto.cloud.dynamo import Item
from stretto.features.data import filters
from stretto.features.data.browsing import Candidate
from stretto.features.database import catalog, indexes, store
from stretto.features.database.catalog import Collection

# Each costs a request before the first document is read. With more, the collection is read in order.
_MAX_INDEX_ENTRIES = 25
_BATCH = 25


def collections(after: str | None) -> Iterator[Candidate]:
    for name in catalog.names(after):
        summary = catalog.summary(name)
        yield Candidate(name, summary if summary["document_count"] else None)


def documents(name: str, spec: Any, after: str | None) -> Iterator[Candidate]:
    """Yield the documents that may match a filter, in the order of their ids."""
    matches, collection = filters.compile_filter(spec), catalog.load(name)
    if not collection.layout:
        raise NotFound(f"There is no collection {name!r}")
    lookup = indexes.plan(spec, collection.ready)
    if lookup and len(lookup.entries) <= _MAX_INDEX_ENTRIES:
        items = _read_each(collection, lookup.candidates(name, _BATCH, after))
    else:
        items = store.scan(collection, _BATCH, after)
    for item in items:
        document = store.document_of(item)
        yield Candidate(item["sk"], document if matches(document) else None, len(item["document"].encode()))


def _read_each(collection: Collection, ids: Iterator[str]) -> Iterator[Item]:
    while batch := list(islice(ids, _BATCH)):
        found = store.read(collection, batch)
        yield from (found[id_] for id_ in batch if id_ in found)
