"""The record of a run's browser, and calls to the function that drives it."""

import json
import os
from dataclasses import dataclass, field
from typing import Any, Self

from stretto.base import jsontext
from stretto.base.compatibility import Extensible
from stretto.base.errors import StrettoError
from stretto.cloud import aws_errors, blobs, dynamo, invoking
from stretto.cloud.aws import Resource
from stretto.cloud.dynamo import RUNS, Item
from stretto.cloud.telemetry import logger
from stretto.runs import records
from stretto.runs.ending.hooks import EndHook
from stretto.runs.records import Run


class NoAnswer(StrettoError):
    """The browser function gave no answer. It may have done any part of its work."""


@dataclass
class RunBrowser(Extensible):
    run_id: str
    # How many the run has closed. It names the next, so that a repeated start finds the first one's browser.
    closed: int = 0
    # The browser service's id for it, stored as `session`.
    browser_id: str | None = None
    endpoint: str = ""
    # False until its first page has loaded.
    is_open: bool = False
    timezone: str | None = None
    profile_mode: str = "temporary"
    memory: dict[str, Any] = field(default_factory=dict)
    # The name and type of each, by its id.
    downloads: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def read(cls, run_id: str) -> Self:
        item = RUNS.get(_key(run_id))
        stored = json.loads(item["browser"]) if item else {"run_id": run_id}
        stored["browser_id"] = stored.pop("session", None)
        return cls.from_stored(stored)

    def save(self) -> bool:
        """Store the record. Return False if the run has ended, since nothing would then close the browser."""
        alive = RUNS.check(records.key(self.run_id), f"attribute_exists(pk) AND {records.UNFINISHED}")
        stored = {"session" if name == "browser_id" else name: value for name, value in self.to_stored().items()}
        return dynamo.apply_if_possible(alive, RUNS.put({**_key(self.run_id), "browser": jsontext.dumps(stored)}))

    def stop(self, patience: float = invoking.PATIENCE_SECONDS) -> None:
        if self.browser_id:
            invoke(self.run_id, {"stop": self.browser_id}, patience)
            self.closed, self.browser_id, self.is_open = self.closed + 1, None, False
            self.memory = {"references": self.memory.get("references", 0)}


def _close(run: Run) -> bool:
    """Stop an ended run's browser, and return whether it is gone."""
    if not RUNS.get(_key(run.run_id)):
        return True
    if Resource.BROWSER_FUNCTION not in os.environ:
        return False
    try:
        RunBrowser.read(run.run_id).stop(patience=0)
    except StrettoError:
        logger.exception("A browser could not be closed", extra={"run_id": run.run_id})
        return False
    dynamo.apply(RUNS.delete(_key(run.run_id)))
    return True


CLOSE = EndHook(_close)


def erase(run: Run) -> None:
    blobs.delete_all(downloads_prefix(run.run_id))


def downloads_prefix(run_id: str) -> str:
    return f"{blobs.TRANSFER_PREFIX}browser/{run_id}/"


def invoke(run_id: str, event: Item, patience: float = invoking.PATIENCE_SECONDS) -> Item:
    try:
        invoked = invoking.invoke(Resource.BROWSER_FUNCTION, json.dumps(event).encode(), run_id, patience=patience)
    except aws_errors.ANY as error:
        if aws_errors.is_permanent(error):
            raise
        raise NoAnswer(f"The browser function could not be called ({error})") from None
    answer: Item = json.loads(invoked.payload)
    if invoked.crashed:
        raise NoAnswer(f"The browser function crashed ({str(answer.get('errorMessage'))[:300]})")
    return answer


def _key(run_id: str) -> Item:
    return {"pk": records.partition(run_id), "sk": "browser"}
