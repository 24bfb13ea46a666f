"""The audit log: who changed what. It holds ids and hashes, never a customer's text, so erasure leaves it alone."""

import time
import uuid
from itertools import islice

from stretto.cloud import dynamo
from stretto.cloud.dynamo import RUNS, Item, Write
from stretto.runs import listing, records

PARTITION = "audit"
# No index has the entries by actor, action or target, so a filter reads this many and then gives a cursor.
MAX_SEARCHED = 5000


def entry(actor: str, action: str, target: str, detail: str | None = None) -> Write:
    """Return the write that logs a change, for the change's own transaction. An action is like "run.cancel".

    `detail` says what the target's id stands for, in names that the project or an admin chose.
    """
    at = round(time.time(), 6)
    key = {"pk": PARTITION, "sk": records.list_position(at, uuid.uuid4().hex)}
    return RUNS.put({**key, "at": at, "actor": actor, "action": action, "target": target, "detail": detail})


def entries(actor: str | None, action: str, target: str, detail: str | None = None) -> list[Write]:
    """Return `entry` in a list, or nothing for a change that Stretto makes by itself, which has no actor."""
    return [entry(actor, action, target, detail)] if actor else []


def record(actor: str, action: str, target: str, detail: str | None = None) -> None:
    """Log a change that takes several writes. Call it before the first, so that a crash cannot hide who began it."""
    dynamo.apply(entry(actor, action, target, detail))


def newest(page: str | None, limit: int, **wanted: str | None) -> tuple[list[Item], str | None]:
    """Return a page of the entries whose fields have the wanted values, and the cursor of the next."""
    listing.check_cursor(page, r"\d{10}\.\d{6}_[0-9a-f]{32}")
    items = RUNS.query(
        "pk = :pk AND sk < :cursor", newest_first=True, page_size=limit + 1, pk=PARTITION, cursor=page or "~"
    )
    found: list[Item] = []
    for item in islice(items, MAX_SEARCHED):
        if all(value in (None, item[name]) for name, value in wanted.items()):
            if len(found) == limit:
                return found, page
            found.append(item)
        page = item["sk"]
    return found, page if next(items, None) else None
