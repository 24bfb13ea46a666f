"""Queues an ended run's trace, and retries its export. Nothing else waits for either.

Traces share the outbound queue. It hands out one message of a group at a time, and they use only `LANES` groups. So a
collector that hangs holds few of `deliver`'s instances, and while one trace waits to be retried, so does its lane.
"""

import json
import math
import random
import time
from typing import Any

from stretto.base import jsontext
from stretto.base.errors import describe
from stretto.cloud import aws, aws_errors, invoking, telemetry
from stretto.cloud.aws import Resource
from stretto.cloud.telemetry import logger
from stretto.runs.ending.hooks import EndHook
from stretto.runs.records import Run

LANES = 4
# Fewer than the outbound queue allows, so no trace reaches its dead-letter queue and raises that alarm.
RETRY_SECONDS = (2, 5, 15, 45, 120, 240)
# SQS finds no other group behind a backlog of 120,000 messages.
MAX_AGE_SECONDS = 600


def _post(run: Run) -> None:
    aws.client("sqs").send_message(
        QueueUrl=Resource.OUTBOUND_QUEUE.id,
        # After a rollback this reads as a sample for a connector that is gone, and is dropped.
        MessageBody=jsontext.dumps({"format": 2, "connector": "", "data": None, "trace_of": run.run_id}),
        MessageGroupId=f"traces-{run.shard % LANES}",
        MessageDeduplicationId=f"trace-{run.effects_id}",
    )


EXPORT = EndHook(_post)


def attempt(record: dict[str, Any]) -> bool:
    """Try one export. If it must be tried again, hide its message until then, and return False."""
    run_id, number = json.loads(record["body"])["trace_of"], int(record["attributes"]["ApproximateReceiveCount"])
    logger.append_keys(run_id=run_id, attempt=number)
    expires_at = int(record["attributes"]["SentTimestamp"]) / 1000 + MAX_AGE_SECONDS
    if time.time() > expires_at or number > len(RETRY_SECONDS) + 1:
        return _lose("It waited too long")
    if not (failure := _export(run_id)):
        return True
    if failure["retry_after"] is None or number > len(RETRY_SECONDS):
        return _lose(failure["problem"])
    pause = math.ceil(max(failure["retry_after"], RETRY_SECONDS[number - 1] * random.uniform(0.5, 1)))
    if time.time() + pause > expires_at:
        return _lose(failure["problem"])
    logger.warning(f"A trace will be sent again in {pause} s. {failure['problem']}.")
    aws.client("sqs").change_message_visibility(
        QueueUrl=Resource.OUTBOUND_QUEUE.id, ReceiptHandle=record["receiptHandle"], VisibilityTimeout=pause
    )
    return False


def _export(run_id: str) -> dict[str, Any]:
    """Return the answer of `exporting.export`."""
    try:
        # With no patience, since runs need Lambda's capacity more.
        answer = invoking.invoke(Resource.WORKER_FUNCTION, jsontext.dumps({"trace_of": run_id}).encode(), patience=0)
    except (invoking.Throttled, *aws_errors.ANY) as error:
        return {"problem": f"No worker could be invoked ({describe(error)})", "retry_after": 0}
    answered: dict[str, Any] = json.loads(answer.payload)
    if answer.crashed:
        return {"problem": f"The worker failed ({answered.get('errorType')})", "retry_after": 0}
    return answered


def _lose(problem: str) -> bool:
    logger.error(f"A trace was lost. {problem}.")
    telemetry.count("TracesLost")
    return True
