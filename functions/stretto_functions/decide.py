"""Takes the decisions that come from Slack, an approval's page or a webhook's receiver. It cannot start a run."""

from aws_lambda_powertools.event_handler import Response

from stretto.cloud.telemetry import logger
from stretto.connectors.approvals import page, slack_clicks, webhook
from stretto.http import responses

app = responses.new_resolver()


@app.route("/approvals/page", ["GET", "HEAD", "POST"])
def serve_page() -> Response[str]:
    return page.serve(app.current_event)


@app.post("/approvals/slack")
def take_click() -> Response[str]:
    slack_clicks.receive(app.current_event)
    return Response(200, "text/plain", "")


@app.post("/approvals/webhook")
def take_decision() -> Response[str]:
    return responses.answer(webhook.receive(app.current_event))


handler = logger.inject_lambda_context(app.resolve, clear_state=True)
