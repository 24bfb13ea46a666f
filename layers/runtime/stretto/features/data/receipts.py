"""Receipts record what a data tool's call has changed, so that a repeat after a crash changes nothing twice.

A receipt goes into the transaction of the change that it records.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from stretto.base import jsontext
from stretto.base.errors import StrettoError
from stretto.cloud import dynamo
from stretto.cloud.dynamo import DATA, IS_NEW, Write
from stretto.project.schema import arrival
from stretto.runs.records import Run

# A call is repeated within minutes, unless the whole stack is out of order.
KEPT_SECONDS = 30 * 86_400


def read(effect_id: str) -> list[Any]:
    """Return the call's receipts in order. If the call ended in an error, raise that error again."""
    done = [json.loads(item["done"]) for item in DATA.query("pk = :pk", pk=f"effect#{effect_id}")]
    if done and "refused" in done[0]:
        raise StrettoError(done[0]["refused"])
    return done


@contextmanager
def keeping_refusal(effect_id: str) -> Iterator[None]:
    """Store a call's error. Without it, a repeat of a delete that found nothing would remove a later call's write."""
    try:
        yield
    except StrettoError as error:
        dynamo.apply_if_possible(write(effect_id, 0, {"refused": str(error)}))
        raise


def write(effect_id: str, number: int, done: Any) -> Write:
    """Return the write of the next receipt, after `number` were read. It fails if another attempt came first."""
    return DATA.put({**key(effect_id, number), "done": jsontext.dumps(done), "expires_at": expiry()}, IS_NEW)


def note_owner(run: Run, effect_id: str) -> None:
    """List a call under its run, so that `erase` finds its receipts. Only a project with labels pays for this write."""
    if arrival.setting("labels"):
        dynamo.apply(DATA.put({"pk": f"effect#of#{run.run_id}", "sk": effect_id, "expires_at": expiry()}))


def erase(run: Run) -> None:
    """Delete the receipts of an ended run, which may quote ids, paths and errors."""
    for call in DATA.query("pk = :pk", pk=f"effect#of#{run.run_id}"):
        DATA.delete_now([*DATA.query("pk = :pk", pk=f"effect#{call['sk']}"), call])


def key(effect_id: str, number: int) -> dict[str, str]:
    return {"pk": f"effect#{effect_id}", "sk": f"{number:06}"}


def expiry() -> int:
    return int(time.time()) + KEPT_SECONDS
