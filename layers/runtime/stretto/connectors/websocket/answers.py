"""The item that records how much of a run's answer its client has had, and the call that wakes the relay for it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from stretto.base import jsontext
from stretto.base.compatibility import known_fields
from stretto.cloud import aws, dynamo
from stretto.cloud.aws import Resource
from stretto.cloud.dynamo import RUNS, Item
from stretto.connectors.websocket.connections import Connection, partition
from stretto.project.compiled.connector_manifest import deployed
from stretto.runs.ending.hooks import EndHook
from stretto.runs.records import Run


@dataclass
class Answer:
    session_id: str
    run_id: str
    connection_id: str
    # The `id` of the client's frame, as JSON.
    frame_id: str
    purge_at: int

    # What has been sent: `ack`, `stream_start`, text with its CRC, progress frames, the last wait, and the last frame.
    is_acked: bool = False
    is_started: bool = False
    chars: int = 0
    checksum: int = 0
    steps: int = 0
    wait: str = ""
    is_done: bool = False

    # The one relay that may send, and until when. `wakes` counts the relays that came, so that it misses no news.
    holder: str = ""
    held_until: float = 0
    wakes: int = 0

    @property
    def key(self) -> Item:
        return key(self.session_id, self.run_id)

    @classmethod
    def from_item(cls, item: Item) -> Self:
        return cls(**known_fields(cls, item))

    @classmethod
    def find(cls, session_id: str, run_id: str) -> Self | None:
        item = RUNS.get(key(session_id, run_id))
        return cls.from_item(item) if item else None

    @property
    def event(self) -> dict[str, str]:
        """The relay's event for it."""
        return {"session_id": self.session_id, "run_id": self.run_id}


def key(session_id: str, run_id: str) -> Item:
    return {"pk": partition(session_id), "sk": f"answer#{run_id}"}


def unfinished(connection: Connection) -> Iterator[Answer]:
    items = RUNS.query("pk = :pk AND begins_with(sk, :answer)", pk=partition(connection.session_id), answer="answer#")
    return (answer for answer in map(Answer.from_item, items) if not answer.is_done)


def start_relay(event: dict[str, Any]) -> None:
    """Invoke the relay without waiting for it. Lambda retries it if it fails, and may run it twice."""
    payload = jsontext.dumps(event).encode()
    aws.client("lambda").invoke(FunctionName=Resource.RELAY_FUNCTION.id, InvocationType="Event", Payload=payload)


def wake_relay(run: Run) -> bool:
    """Have the run's news sent, if its client still waits. False if this function cannot, so that the sweep does."""
    answer = Answer.find(run.session_id or "", run.run_id)
    if not answer or answer.is_done or not Connection.find(answer.connection_id):
        return True
    if Resource.RELAY_FUNCTION not in os.environ:
        return not any(connector.type == "websocket" for connector in deployed())
    start_relay(answer.event)
    return True


def erase(run: Run) -> None:
    """Delete the item of a run's answer. One that is still being sent stays, so that its client is told the end."""
    dynamo.apply_if_possible(RUNS.delete(key(run.session_id or "", run.run_id), "#is_done = :done", done=True))


SEND_OUTCOME = EndHook(wake_relay)
