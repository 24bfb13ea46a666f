"""Approvals that are decided in Slack, on their page or by a webhook's receiver."""

import copy
import hmac
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from tests.connectors.approvals.desk import ANN, BOB
from tests.support.provider import calls, says

from stretto.http.auth import webhook_secret

ODD = {"note": "<!channel> *now* </pre><script>x</script> &lt; :tada: \u202eevil café"}


def test_a_click_in_slack_decides_and_every_channel_is_updated(app, desk, slack, receiver):
    desk.deploy()
    approval = desk.ask(payload=ODD)

    (message,), (pending,) = slack.sent, desk.events(approval)
    assert "<!channel> *now* </pre><script>x</script> &lt; :tada: \\u202eevil café" in message["shown"]
    assert (list(message["buttons"]), message["markup"], message["block_markup"]) == (["Approve", "Reject"], [], [])
    assert (pending["type"], pending["approval"]) == ("approval.pending", approval)
    link, button_token = desk.link(ANN), message["buttons"]["Approve"]["value"].split()[1]
    assert link != desk.link(BOB) and "evil" not in desk.mails(ANN)[0].get_content()

    # None of these decides.
    page = app.http.get(link)
    assert "&lt;/pre&gt;&lt;script&gt;" in page.text and "<script" not in page.text and "\u202e" not in page.text
    assert (page.headers["Cache-Control"], page.headers["Referrer-Policy"]) == ("no-store", "no-referrer")
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")
    approving = {"data": {"decision": "approve"}}
    refused = [
        app.http.head(link),
        app.http.get(f"{link}&decision=approve"),
        app.http.post(link, data={"decision": "maybe"}),
        app.http.post(link[:-1], **approving),
        app.http.post(f"/approvals/page?token={button_token}", **approving),
        desk.call_back({"decide": pending["decide"] | {"token": button_token}}, decision="approve", approver="Eve"),
        desk.call_back(pending, decision="approve"),
        desk.click(message, "Approve", secret="another"),
        desk.click(message, "Approve", age=3600),
    ]
    assert [answer.status_code for answer in refused] == [200, 200, 400, 404, 404, 401, 400, 401, 401]
    assert slack.ephemeral == []
    note = desk.note_for(message, "Approve", user="U9")
    assert (note["user"], note["text"]) == ("U9", "You are not among those who may decide this.")
    assert app.pending(1) == [approval]

    stale = copy.deepcopy(message)
    assert desk.click(message, "Approve", name="ann) admin\n").status_code == 200
    decided = desk.closed(approval)

    by = "slack:U1 (ann admin)"
    assert (decided["status"], decided["decided_by"], app.marks()) == ("approved", by, ["refund"])
    logged = app.api("GET", "/v1/audit", params={"target": approval["id"]}).json()["data"]
    assert [(entry["actor"], entry["action"]) for entry in logged] == [(by, "approval.approve")]
    assert (message["buttons"], len(slack.sent)) == ({}, 1) and f"Approved by {by}" in message["shown"]
    for first, reply in (desk.mails(ANN), desk.mails(BOB)):
        assert (reply["In-Reply-To"], reply["Subject"]) == (first["Message-ID"], f"Re: {first['Subject']}")
        assert reply.get_content().startswith(f"Approved by {by}")
    # The link carries approvals, so the run's result is not among them.
    assert [event["type"] for event in receiver.results("/events")] == ["approval.pending", "approval.decided"]
    assert desk.events(approval)[1]["approval"] == decided
    secret = webhook_secret(app.stack.webhook_secret, desk.outbox.key("hook")).encode()
    for request in receiver.requests:
        signed = f"{request.headers['X-Connic-Timestamp']}.".encode() + request.get_data()
        assert request.headers["X-Connic-Signature"] == hmac.new(secret, signed, "sha256").hexdigest()
        assert request.headers["Idempotency-Key"] == json.loads(request.get_data())["id"]

    # Whoever comes later is told, and the link no longer shows the call.
    note = desk.note_for(stale, "Reject", user="U2")
    late = [app.http.post(link, data={"decision": "reject"}), desk.call_back(pending, decision="reject", approver="Jo")]
    assert [answer.status_code for answer in late] == [409, 409]
    page = app.http.get(link).text
    assert all(by in text for text in (note["text"], late[0].text, late[1].text, page))
    assert "evil" not in page and "<form" not in page
    kept = desk.stored_and_logged()
    assert not any(token.rpartition(".")[2] in kept for token in (link, button_token, pending["decide"]["token"]))


def test_of_those_who_decide_a_childs_call_at_once_one_wins(app, desk):
    desk.deploy("mail", "hook")
    approval = desk.ask("flow")
    deciders = {
        f"email:{ANN}": lambda: app.http.post(desk.link(ANN), data={"decision": "approve"}),
        f"email:{BOB}": lambda: app.http.post(desk.link(BOB), data={"decision": "reject", "reason": "Too much"}),
        f"webhook:{desk.outbox.key('hook')} (admin)": lambda: desk.call_back(
            desk.events(approval)[0], decision="reject", approver="admin"
        ),
    }

    with ThreadPoolExecutor(3) as pool:
        answers = dict(zip(deciders, pool.map(lambda decide: decide(), deciders.values()), strict=True))

    decided = desk.closed(approval)
    assert approval["agent_name"] == "unlinked"
    assert {by: answer.status_code for by, answer in answers.items()} == dict.fromkeys(deciders, 409) | {
        decided["decided_by"]: 200
    }
    assert all(decided["decided_by"] in answer.text for answer in answers.values())
    assert app.marks() == (["refund"] if decided["status"] == "approved" else [])


@pytest.mark.slow
def test_what_slack_must_not_see_or_cannot_show_is_decided_on_a_page(app, desk, slack, provider):
    desk.deploy("slack")
    provider.script(calls(("ask_for_code", {})), says("Done."))

    def page_for(label):
        assert list(slack.sent[-1]["buttons"]) == [label, "Reject"]
        note = desk.note_for(slack.sent[-1], label, user="U2", name="bob")
        assert note["user"] == "U2"
        # Slack reports a click on a link too.
        assert desk.click(note, "Open the page").status_code == 200
        return note["buttons"]["Open the page"]["url"]

    approval = desk.ask("bank", "Pay")
    link = page_for("Answer")
    assert 'type="password"' in app.http.get(link).text
    assert app.http.post(link, data={"decision": "approve", "response": " "}).status_code == 400
    answered = app.http.post(link, data={"decision": "approve", "response": "hush-481516"})
    assert desk.closed(approval)["decided_by"] == "slack:U2 (bob)"
    assert provider.requests[-1].tool_results == ["hush-481516"]
    assert "Answered by slack:U2" in slack.sent[-1]["shown"]
    assert "hush-481516" not in str([slack.sent, slack.ephemeral, answered.text, desk.stored_and_logged()])

    # It would fit but for Slack's escapes.
    approval = desk.ask(payload={"note": "&" * 700 + "the end"})
    assert "too long to show" in slack.sent[-1]["shown"]
    assert "the end" in app.http.get(page_for("See the whole call")).text
    desk.click(slack.sent[-1], "Reject")
    assert desk.closed(approval)["status"] == "rejected"


@pytest.mark.soak
def test_a_call_that_fits_no_page_or_event_can_only_be_rejected_there(app, desk):
    desk.deploy("mail", "hook")
    approval = desk.ask(payload={"note": "x" * 600_000})
    (event,), link = desk.events(approval), desk.link(ANN)

    assert (
        event["approval"]["params"] is None and 'value="approve"' not in app.http.get(link).text.partition("<body")[2]
    )
    assert app.http.post(link, data={"decision": "approve"}).status_code == 400
    assert desk.call_back(event, decision="approve", approver="Jo").status_code == 400
    assert desk.call_back(event, decision="reject", approver="Jo", reason="Too long").json()["status"] == "rejected"
    assert desk.closed(approval)["reason"] == "Too long"


@pytest.mark.slow
def test_a_link_stops_working_for_a_removed_recipient_and_an_erased_run(app, desk):
    desk.deploy("mail")
    approval = desk.ask()
    desk.deploy("mail", to=[ANN])
    assert [app.http.get(desk.link(to)).status_code for to in (ANN, BOB)] == [200, 404]

    app.api("POST", f"/v1/runs/{approval['run_id']}/cancel")
    assert desk.closed(approval)["status"] == "cancelled"
    assert desk.mails(ANN)[-1].get_content().startswith("Withdrawn")
    assert app.api("DELETE", f"/v1/runs/{approval['run_id']}").status_code == 200
    assert app.http.get(desk.link(ANN)).status_code == 404
    assert [item for item in app.table() if item["pk"] == f"approval#{approval['id']}"] == []
