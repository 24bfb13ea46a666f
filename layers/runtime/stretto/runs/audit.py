"""The audit log: who changed what. It holds ids and hashes, never a customer's text, so erasure leaves it alone."""

import time
import uuid

from stretto.cloud import dynamo
from stretto.cloud.dynamo import RUNS, Write
from stretto.runs import records

PARTITION = "audit"


def entry(actor: str, action: str, target: str) -> Write:
    """Return the write that logs a change, for the change's own transaction. An action is like "run.cancel"."""
    at = round(time.time(), 6)
    key = {"pk": PARTITION, "sk": records.list_position(at, uuid.uuid4().hex)}
    return RUNS.put({**key, "at": at, "actor": actor, "action": action, "target": target})


def record(actor: str, action: str, target: str) -> None:
    """Log a change that takes several writes. Call it before the first, so that a crash cannot hide who began it."""
    dynamo.apply(entry(actor, action, target))
