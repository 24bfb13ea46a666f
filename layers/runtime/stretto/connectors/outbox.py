"""Queues outbound deliveries, so that a slow receiver cannot delay a run."""

from typing import Any

from stretto.base import jsontext
from stretto.cloud import aws, blobs
from stretto.cloud.aws import Resource
from stretto.project.compiled import connector_manifest
from stretto.runs import records
from stretto.runs.ending.hooks import TaskHook
from stretto.runs.journal import events
from stretto.runs.records import Run

# The newest that this code reads. A run's result is format 1, an approval's message is 3, and any other is 2.
FORMAT = 3
# The pauses between attempts. After the last attempt, the message goes to the dead-letter queue.
RETRY_SECONDS = (5, 30, 120, 600, 1800, 3600, 7200, 14_400, 28_800)
ATTEMPTS = len(RETRY_SECONDS) + 1


def _receivers(run: Run, outcome: events.Concluded) -> list[str]:
    if outcome.stop and not outcome.stop["publish_outbound"]:
        return []
    connectors = connector_manifest.deployed()
    return [each.key for each in connectors if each.sends(run.agent_name, run.connector_id, outcome.status)]


def delivery_id(effects_id: str, connector: str) -> str:
    return records.derived_id("delivery", effects_id, connector)


def post(message: dict[str, Any], identifier: str, attempt: str = "") -> None:
    """Queue a message. Within five minutes, SQS drops another with the same `identifier` and `attempt`."""
    aws.client("sqs").send_message(
        QueueUrl=Resource.OUTBOUND_QUEUE.id,
        MessageBody=jsontext.dumps(message),
        # The queue is FIFO only to drop a repeat. In a group of its own, a delivery that fails blocks no other.
        MessageGroupId=identifier,
        MessageDeduplicationId=identifier + attempt,
    )


def post_action(run: Run, connector: str, identifier: str, payload: Any) -> None:
    """Queue a message that a run asks for. Of all with one `identifier`, from any run, only one is sent."""
    # In S3, so that it is erased with the run.
    stored = blobs.store(run.run_id, jsontext.dumps(payload), inline_bytes=0)
    message = {"format": 2, "run_id": run.run_id, "connector": connector, "id": identifier, "payload": stored}
    # SQS must not drop it for another run's, which may never be sent: a sample's, say. `deliver` drops real repeats.
    post(message, identifier, attempt=run.run_id)


def _post_result(run: Run, connector: str) -> None:
    post({"format": 1, "run_id": run.run_id, "connector": connector}, delivery_id(run.effects_id, connector))


DELIVER = TaskHook("outbound", choose=_receivers, action=_post_result)
