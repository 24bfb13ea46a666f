"""Pages of stored data for a person to read. Each reads, takes and returns a bounded amount."""

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from stretto.base import jsontext

MAX_SEARCHED = 2000
MAX_SEARCHED_BYTES = 10_000_000
MAX_SECONDS = 10
# Lambda's escapes can triple it, and the last row can be a whole document.
MAX_PAGE_BYTES = 1_000_000


class Candidate(NamedTuple):
    # The next page begins after it.
    position: str
    # None if it was read and is not wanted.
    row: dict[str, Any] | None
    size: int = 0


def page(candidates: Iterable[Candidate], limit: int) -> dict[str, Any]:
    """Take rows until there are `limit`, or a bound is reached. So a page can be short, and still have a next."""
    rows: list[dict[str, Any]] = []
    searched, searched_bytes, page_bytes, last = 0, 0, 0, None
    deadline = time.monotonic() + MAX_SECONDS
    for position, row, size in candidates:
        is_full = len(rows) >= limit or page_bytes >= MAX_PAGE_BYTES
        is_spent = searched >= MAX_SEARCHED or searched_bytes >= MAX_SEARCHED_BYTES or time.monotonic() > deadline
        if last and (is_full or is_spent):
            return {"data": rows, "next_page": last, "searched": searched}
        searched, searched_bytes, last = searched + 1, searched_bytes + size, position
        if row is not None:
            rows.append(row)
            page_bytes += len(jsontext.dumps(row).encode())
    return {"data": rows, "next_page": None, "searched": searched}
