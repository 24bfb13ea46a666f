import pytest
from tests.connectors.approvals.desk import AGENTS
from tests.connectors.bots import Outbox, slack  # noqa: F401
from tests.connectors.conftest import connect  # noqa: F401
from tests.docs.pages import executes
from tests.support.app import eventually
from tests.support.projects import tool_agent


@pytest.mark.slow
@executes("guides/approval-channels.md", link="refund-approvals.yaml")
def test_a_manager_approves_in_slack(app, connect, slack, shown):  # noqa: F811
    slack.channels.add("C1")
    slack.names["#refunds"] = "C1"
    variables = f"SLACK_SIGNING_SECRET={slack.signing_secret}\nSLACK_BOT_TOKEN={slack.token}\n"
    link = shown.link.replacing(("config:\n", f"config:\n  api_base: {slack.api_base}\n"))
    connect(
        AGENTS, tool_agent("accounts", "pay.refund", approval={"tools": ["pay.refund"]}), link.file, {".env": variables}
    )
    outbox = Outbox(app, "refund-approvals")

    app.api("POST", "/v1/runs", json={"agent": "accounts", "payload": {"order": 7}})
    (message,) = eventually(lambda: slack.sent)
    app.http.post("/approvals/slack", **slack.click(message, "Approve", user="U0123456789"))
    outbox.settle()

    assert app.marks() == ["refund"] and "Approved by slack:U0123456789 (ann)" in message["shown"]
