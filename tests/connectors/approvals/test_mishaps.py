"""The messages about an approval, through crashes, outages and decisions that come first."""

import json

import pytest
from tests.connectors.approvals.desk import ANN, BOB, Desk
from tests.connectors.fakes.slack import Refusal, ratelimited
from tests.project.helpers import stretto
from tests.support.app import App, eventually
from tests.support.clock import stack_with_clock
from tests.support.faults import Injector, Point, aborted, failing

from stretto_infra.local.connectors import LocalConnectors


def test_nothing_is_sent_without_a_poller_and_a_decision_that_comes_first_leaves_no_buttons(app, slack, smtp, receiver):
    # As in `stretto run` and `stretto test`, nothing reads the outbound queue.
    desk = Desk(app, None, slack, smtp, receiver)
    build = app.deploy(*desk.files())
    approval = desk.start()
    desk.wait_until_queued(approval)
    app.decide(approval, "reject")
    app.released(approval["run_id"])
    assert (len(desk.outbox.queued()), slack.calls, smtp.mails, receiver.requests) == (6, [], [], [])

    with LocalConnectors(app.stack) as connectors:
        connectors.use(build.connectors)
        desk.closed(approval)

    assert (slack.calls, smtp.mails) == ([], [])
    assert [event["type"] for event in desk.events(approval)] == ["approval.decided"]


@pytest.mark.slow
def test_the_sweep_queues_what_an_outage_kept_from_the_queue(app, desk, slack):
    desk.deploy("slack")

    def swept(run_id):
        app.set_due(run_id, 1)
        app.sweep()
        eventually(lambda: not desk.outbox.queued())

    with failing(app.stack, "SendMessage", answer=aborted) as refused:
        approval = desk.start()
        eventually(lambda: app.is_parked(approval["run_id"]))
    assert refused and slack.sent == []
    swept(approval["run_id"])
    (message,) = slack.sent

    with failing(app.stack, "SendMessage", by=["decide", "worker"], answer=aborted) as refused:
        assert desk.click(message, "Approve").status_code == 200
        eventually(lambda: "worker" in refused)
    swept(approval["run_id"])
    desk.closed(approval)
    assert (len(slack.sent), message["buttons"], app.marks()) == (1, {}, ["refund"])


@pytest.mark.slow
def test_a_failed_message_is_set_aside_and_holds_up_no_other(app, desk, slack, smtp):
    desk.deploy("slack", "mail")
    slack.troubles["chat.postMessage"] = [ratelimited(0), Refusal("not_in_channel")]
    smtp.answers[ANN] = ["550 No such user"]
    approval = desk.ask()
    assert (slack.sent, len(desk.mails(ANN)), len(desk.mails(BOB))) == ([], 0, 1)

    for key in map(desk.outbox.key, ("slack", "mail")):
        (entry,) = app.api("GET", f"/v1/connectors/{key}/set-aside").json()["data"]
        app.api("POST", f"/v1/connectors/{key}/set-aside/{entry['id']}/retry")
    eventually(lambda: not desk.outbox.queued())
    assert (len(slack.sent), len(desk.mails(ANN)), len(desk.mails(BOB))) == (1, 1, 1)
    app.decide(approval, "approve")
    desk.closed(approval)
    assert "Approved by admin" in slack.sent[0]["shown"]
    for command in (["show", approval["id"]], ["list", "--status", "approved"]):
        printed = stretto("approvals", *command, "--url", app.stack.url, STRETTO_API_KEY=app.stack.api_key).output
        assert "decided_by" in printed and "admin" in printed


@pytest.mark.soak
@pytest.mark.parametrize("fault", ["kill before", "kill after"])
@pytest.mark.parametrize(
    "point",
    [Point("worker", "SendMessage", 1), Point("decide", "TransactWriteItems", 1), Point("decide", "SendMessage", 1)],
    ids=str,
)
def test_a_crash_loses_neither_the_message_nor_its_update(app, desk, slack, point, fault):
    desk.deploy("slack")
    with Injector(app, point, fault).installed() as injector:
        approval = desk.start()

        def sweep_until(check):
            eventually(lambda: check() or (app.set_due(approval["run_id"], 1), app.sweep(), False)[-1])

        sweep_until(lambda: slack.sent)
        click = slack.click(slack.sent[0], "Approve")
        # A person whose click failed clicks again.
        assert any(app.http.post("/approvals/slack", **click).status_code == 200 for _ in range(2))
        sweep_until(lambda: not app.is_under_way(approval["run_id"]))
        desk.closed(approval)
    assert point in injector.points
    assert (len(slack.sent), slack.sent[0]["buttons"], app.marks()) == (1, {}, ["refund"])


@pytest.mark.soak
def test_a_click_finds_a_message_whose_place_was_not_stored(app, desk, slack):
    desk.deploy("slack")
    with Injector(app, Point("deliver", "TransactWriteItems", 2), "refuse").installed():
        approval = desk.ask()
    (message,), (reason,) = slack.sent, desk.outbox.aside().values()
    desk.click(message, "Reject")
    desk.closed(approval)
    assert "may or may not have arrived" in reason and "Rejected by slack:U1" in message["shown"]


@pytest.mark.soak
def test_every_channel_says_that_an_approval_has_expired(tmp_path, provider, slack, smtp, receiver):
    with (
        stack_with_clock(tmp_path, provider) as clock,
        App(clock.stack, tmp_path) as app,
        LocalConnectors(app.stack) as connectors,
    ):
        desk = Desk(app, lambda *files: connectors.use(app.deploy(*files).connectors), slack, smtp, receiver)
        desk.deploy()
        approval = desk.ask()
        eventually(lambda: app.is_parked(approval["run_id"]))
        clock.advance(4000)
        assert app.http.post(desk.link(ANN), data={"decision": "approve"}).status_code == 409
        app.sweep()
        desk.closed(approval)
        assert "Expired" in slack.sent[0]["shown"] and "Expired" in desk.mails(ANN)[1].get_content()
        assert '"status": "expired"' in json.dumps(desk.events(approval)[1])
