"""Lists namespaces and entries for the API, and reads an entry's text."""

import json
from collections.abc import Iterator
from typing import Any

from stretto.base.errors import NotFound
from stretto.cloud import aws, blobs
from stretto.features.data.browsing import Candidate
from stretto.features.retrieval import entries, leftovers
from stretto.features.retrieval.entries import Entry
from stretto.project.schema import namespaces


def list_namespaces(prefix: str, after: str | None) -> Iterator[Candidate]:
    for position, name, count in entries.counts_starting_with(prefix, after):
        yield Candidate(position, {"name": name, "entry_count": count} if count else None)


def list_entries(namespace: str | None, prefix: str, after: str | None) -> Iterator[Candidate]:
    for entry in entries.starting_with(".".join(namespaces.parse(namespace)), prefix, after):
        yield Candidate(entry.entry_id, _view(entry))


def read_entry(namespace: str | None, entry_id: str) -> dict[str, Any]:
    entries.check_id(entry_id)
    key = ".".join(namespaces.parse(namespace)), entry_id
    while entry := entries.get(key):
        try:
            return _view(entry) | {"content": json.loads(blobs.read(leftovers.text_key(entry.version)))["content"]}
        except aws.client("s3").exceptions.NoSuchKey:
            # Otherwise it was replaced or deleted between the two reads.
            if entries.get(key) == entry:
                raise
    raise NotFound(f"There is no entry {entry_id!r} in this namespace")


def _view(entry: Entry) -> dict[str, Any]:
    return {
        "namespace": entry.namespace,
        "entry_id": entry.entry_id,
        "chunk_count": entry.chunks,
        "metadata": entry.metadata,
    }
