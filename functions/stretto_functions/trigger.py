"""Answers requests to /webhooks/{name}, and starts delayed runs when their schedule fires."""

from typing import Any

from aws_lambda_powertools.event_handler import Response
from aws_lambda_powertools.utilities.typing import LambdaContext

from stretto.cloud.telemetry import logger
from stretto.connectors import webhook
from stretto.http import responses
from stretto.runs import executions, records

# API Gateway gives up after 29 s.
WAIT_SECONDS = 25

app = responses.new_resolver()


@app.route("/webhooks/<name>", ["GET", "POST", "DELETE", "OPTIONS"])
def receive(name: str) -> Response[str]:
    seconds = min(WAIT_SECONDS, app.lambda_context.get_remaining_time_in_millis() / 1000 - 3)
    return webhook.route(app.current_event, name, seconds)


@logger.inject_lambda_context(clear_state=True)
def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    # API Gateway's events never have this key at the top, so a caller cannot forge it.
    if run_id := event.get("scheduled_run_id"):
        if (run := records.find(run_id)) and run.status == "scheduled":
            executions.start(run)
        return {}
    return app.resolve(event, context)
