"""Fills a page of a search for runs. It stops at a bound on runs, bytes or seconds, and says where."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from botocore.exceptions import ClientError

from stretto.cloud.dynamo import Item
from stretto.runs import listing, records
from stretto.runs.journal.state import iso
from stretto.runs.records import Run
from stretto.runs.search import matching, sources
from stretto.runs.search.sources import Entry, Filters

MAX_RUNS = 1000
MAX_BYTES = 20_000_000
MAX_SECONDS = 8
_BATCH = 100


@dataclass
class Page:
    rows: list[Item] = field(default_factory=list)
    next_page: str | None = None
    searched: int = 0
    searched_until: str | None = None

    def as_json(self, *, with_progress: bool) -> Item:
        progress = {"searched": self.searched, "searched_until": self.searched_until}
        return {"data": self.rows, "next_page": self.next_page, **(progress if with_progress else {})}


def find_runs(
    filters: Filters, cursor: str | None, limit: int, row_of: Callable[[Run], Item | None] | None = None
) -> Page:
    """Return a page of matching runs. With `row_of`, its rows are what that makes of them, where it makes any."""
    if filters.where:
        matching.check_condition(filters.where)
    deadline = time.monotonic() + MAX_SECONDS
    batch = min(limit + 1, _BATCH + 1) if filters.is_indexed and not row_of else _BATCH
    entries = sources.entries(filters, cursor, listing.MAX_SEARCHED // records.SHARDS if filters.id_prefix else batch)
    page, runs_read, bytes_read, last = Page(), 0, 0, None
    for entry, run in _with_runs(entries, filters.id_prefix or "", batch, deadline):
        is_full = len(page.rows) == limit or page.searched == listing.MAX_SEARCHED
        is_spent = runs_read == MAX_RUNS or bytes_read >= MAX_BYTES
        # Every page gets past one entry, however slow.
        if last and (((is_full or is_spent) and entry.is_visible) or time.monotonic() > deadline):
            page.next_page = last
            break
        if not entry.is_visible:
            # A cursor must not name a run that may not be seen. No id sorts after "z".
            last = min(last or cursor or "~", f"{entry.position.partition('_')[0]}_z")
            continue
        if entry.position == last:
            # A run whose status is changing can be in the index twice.
            continue
        last, page.searched, page.searched_until = entry.position, page.searched + 1, iso(entry.created_at)
        if run:
            candidate = matching.Candidate(run)
            if _matches(candidate, filters) and (row := row_of(run) if row_of else candidate.row):
                page.rows.append(row)
            runs_read, bytes_read = runs_read + 1, bytes_read + candidate.bytes_read
    return page


def _with_runs(
    entries: Iterator[Entry], id_prefix: str, size: int, deadline: float
) -> Iterator[tuple[Entry, Run | None]]:
    """Yield each entry, with its run if that may match. Runs are read `size` at a time."""
    while True:
        batch, wanted = [], set()
        for entry in entries:
            batch.append(entry)
            if entry.is_visible and entry.run_id.startswith(id_prefix):
                wanted.add(entry.run_id)
            if len(wanted) == size or len(batch) == MAX_RUNS or time.monotonic() > deadline:
                break
        if not batch:
            return
        runs = records.find_many(wanted)
        for entry in batch:
            run = runs.get(entry.run_id)
            # An idempotency key can give an erased run's id to a new one.
            yield entry, run if run and records.list_position(run.created_at, run.run_id) == entry.position else None


def _matches(candidate: matching.Candidate, filters: Filters) -> bool:
    try:
        return candidate.matches(filters)
    except ClientError as error:
        # It is being erased.
        if error.response["Error"]["Code"] == "NoSuchKey":
            return False
        raise
