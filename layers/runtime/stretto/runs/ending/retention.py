"""Erases the runs that ended longer ago than `run_retention_days`, and the tombstones of such runs."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, takewhile
from typing import get_args

from stretto.cloud.dynamo import RUNS, Item
from stretto.cloud.telemetry import logger
from stretto.project.compiled import manifest
from stretto.runs import listing, records
from stretto.runs.ending import erasure

_THREADS = 8
_STATUSES = (*get_args(records.FinalStatus), erasure.ERASED)


def erase_expired(deadline: float) -> int:
    """Erase runs, oldest first, until the monotonic clock reaches the deadline. Returns how many."""
    if not (days := manifest.settings().run_retention_days):
        return 0
    cutoff = time.time() - days * 86_400
    partitions = [f"{status}#{shard}" for status in _STATUSES for shard in range(records.SHARDS)]
    oldest = listing.entries("by_status", "status_shard", partitions, None, 50, oldest_first=True)
    old = takewhile(lambda entry: entry["listed"] < records.list_position(cutoff, ""), oldest)
    erased = 0
    with ThreadPoolExecutor(_THREADS) as pool:
        while time.monotonic() < deadline and (batch := list(islice(old, _THREADS * 4))):
            erased += sum(pool.map(lambda entry: _erase(entry, cutoff), batch))
    return erased


def _erase(entry: Item, cutoff: float) -> bool:
    try:
        item = RUNS.get({"pk": entry["pk"], "sk": entry["sk"]})
        if not item or item.get("ended_at", cutoff) >= cutoff:
            return False
        if "erased_at" in item:
            erasure.remove_tombstone(item)
            return False
        run = records.Run.from_item(item)
        # A parent that resumed and missed its child would start it again.
        if run.parent_run_id and (parent := records.find(run.parent_run_id)) and not parent.finished:
            return False
        erasure.erase(run)
    except erasure.NotReleased:
        # The sweep repeats its hooks, and reports it as stuck.
        return False
    except Exception:
        logger.exception("A run could not be erased", extra={"item": entry["pk"]})
        return False
    return True
