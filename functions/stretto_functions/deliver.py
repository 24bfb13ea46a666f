"""Takes the outbound queue's messages, and sends each run to its connector, or has its trace exported."""

import json
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from stretto.cloud.telemetry import logger
from stretto.connectors import outbound


@logger.inject_lambda_context(clear_state=True)
def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    failed = [message for message in event["Records"] if not _attempt(message)]
    return {"batchItemFailures": [{"itemIdentifier": message["messageId"]} for message in failed]}


def _attempt(message: dict[str, Any]) -> bool:
    if "trace_of" not in json.loads(message["body"]):
        return outbound.attempt(message)
    from stretto.features.tracing import queueing

    return queueing.attempt(message)
