"""The DynamoDB items of retrieval entries, and the count of entries in each namespace."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from stretto.base.errors import InvalidInput
from stretto.cloud.dynamo import DATA, FORMAT, IS_NEW, Item, Write
from stretto.features.data.access import Path

MAX_ID_CHARS = 250
_ID = re.compile(rf"[^\x00-\x1f\x7f\ud800-\udfff]{{1,{MAX_ID_CHARS}}}")
_ENTRIES = "retrieval#entries#"
_NAMESPACES = "retrieval#namespaces"
_IS_UNCHANGED = "#version = :version"

# A namespace, which is empty for the root, and an id.
Key = tuple[str, str]


@dataclass(frozen=True)
class Entry:
    namespace: str
    entry_id: str
    # Names the entry's vectors and the S3 object with its text. Each write of an entry has a new one.
    version: str
    index: str
    chunks: int
    metadata_json: str
    # A hash of the text, its pages and the metadata.
    digest: str
    # The folder that `stretto data ingest` took it from. Any other write leaves this empty.
    origin: str | None = None

    @property
    def key(self) -> Key:
        return self.namespace, self.entry_id

    @property
    def metadata(self) -> dict[str, Any]:
        return dict(json.loads(self.metadata_json))

    def put(self, replaced: "Entry | None") -> Write:
        item = _item_key(self.key) | {"version": self.version, "index": self.index, "chunks": self.chunks}
        item |= {"metadata": self.metadata_json, "digest": self.digest, "origin": self.origin}
        return DATA.put(item, _IS_UNCHANGED, version=replaced.version) if replaced else DATA.put(item, IS_NEW)

    def set_origin(self, origin: str) -> Write:
        return DATA.update(_item_key(self.key), {"origin": origin}, _IS_UNCHANGED, version=self.version)

    def delete(self) -> Write:
        return DATA.delete(_item_key(self.key), _IS_UNCHANGED, version=self.version)


def check_id(entry_id: Any) -> None:
    if not isinstance(entry_id, str) or not _ID.fullmatch(entry_id):
        raise InvalidInput(f"entry_id must be text of 1 to {MAX_ID_CHARS} characters, without control characters")


def path_of(namespace: str) -> Path:
    return tuple(namespace.split(".")) if namespace else ()


def get(key: Key) -> Entry | None:
    item = DATA.get(_item_key(key))
    return _entry(item) if item else None


def get_many(keys: Iterable[Key]) -> Iterator[Entry]:
    return map(_entry, DATA.get_many(map(_item_key, keys)))


def in_namespace(namespace: str) -> Iterator[Entry]:
    return map(_entry, DATA.query("pk = :pk", pk=_ENTRIES + namespace))


def counts(root: Path) -> Iterator[tuple[str, int]]:
    """Each namespace of the subtree that has entries of its own, and how many."""
    for item in DATA.query("pk = :pk AND begins_with(sk, :root)", pk=_NAMESPACES, root=_count_key(root)):
        if item["entries"]:
            yield item["sk"].strip("."), item["entries"]


def starting_with(namespace: str, prefix: str, after: str | None) -> Iterator[Entry]:
    return map(_entry, _from(_ENTRIES + namespace, prefix, after))


def counts_starting_with(prefix: str, after: str | None) -> Iterator[tuple[str, str, int]]:
    """Yield the position, name and count of each namespace, also of one that has become empty."""
    return ((item["sk"], item["sk"].strip("."), item["entries"]) for item in _from(_NAMESPACES, f".{prefix}", after))


def _from(partition: str, prefix: str, after: str | None) -> Iterator[Item]:
    start = max(prefix, f"{after}\0" if after else "")
    items = DATA.query("pk = :pk AND sk >= :start" if start else "pk = :pk", pk=partition, start=start, page_size=50)
    return takewhile(lambda item: item["sk"].startswith(prefix), items)


def recount(namespace: str, change: int) -> Write:
    key = {"pk": _NAMESPACES, "sk": _count_key(path_of(namespace))}
    return DATA.update(key, {"format": FORMAT}, also="ADD #entries :change", change=change)


def _count_key(path: Path) -> str:
    """Return a namespace's sort key. It has a dot on each side, so that a prefix selects exactly a subtree."""
    return ".".join(["", *path, ""])


def _item_key(key: Key) -> Item:
    return {"pk": _ENTRIES + key[0], "sk": key[1]}


def _entry(item: Item) -> Entry:
    stored = (item[name] for name in ("sk", "version", "index", "chunks", "metadata", "digest"))
    return replace(Entry(item["pk"].removeprefix(_ENTRIES), *stored), origin=item.get("origin"))
