"""Each sender that repeats an erased run's event gets its usual answer, and nothing starts or is stored."""

import pytest
from tests.connectors import test_kafka, test_signed_webhooks, test_slack, test_twilio
from tests.connectors.bots import post_update, slack, telegram, telegram_connector  # noqa: F401
from tests.connectors.conftest import connect  # noqa: F401
from tests.connectors.email import helpers as email
from tests.connectors.email.conftest import dovecot, inbox  # noqa: F401
from tests.connectors.fakes import twilio as fake_twilio
from tests.connectors.helpers import ECHO, connector
from tests.connectors.storm import runs_of
from tests.connectors.test_twilio import twilio  # noqa: F401
from tests.features.erasure.shop import name, stored, traces_of

# ruff: noqa: F811
pytestmark = pytest.mark.soak


def erase_runs_of(app, *keys):
    """Returns how many there were."""
    run_ids = [run["run_id"] for key in keys for run in runs_of(app, key)]
    for run_id in run_ids:
        app.released(run_id)
        assert app.api("DELETE", f"/v1/runs/{run_id}").is_success
    return len(run_ids)


def test_slack_telegram_twilio_stripe_and_kafka(app, connect, slack, telegram, twilio):
    secret, keys = name(), [name() for _ in range(5)]
    text, signing = secret * 400, test_signed_webhooks.SECRET
    variables = f"TG={telegram.token}\nTWILIO_TOKEN={fake_twilio.TOKEN}\nSTRIPE={signing}\n"
    from_slack = test_slack.inbound(slack, keys[0], ["first"])
    connect(
        from_slack | {".env": from_slack[".env"] + variables},
        telegram_connector(telegram, keys[1], agents=["first"], token="TG"),
        test_twilio.messaging(twilio, keys[2], agents=["first"], sender=fake_twilio.NUMBER),
        connector(keys[3], "stripe", webhook_secret="${STRIPE}"),
        test_kafka.reader(keys[4], test_kafka.BROKERS, "erased", **test_kafka.SASL),
    )
    event = slack.event(text=text, files=[slack.file(b"Notes")])
    update = telegram.update(caption=text, voice=telegram.file(b"Ogg"))
    form = twilio.incoming(test_twilio.ADA, text)
    batch = [test_kafka.record("erased", offset, value) for offset, value in enumerate([text.encode(), b"\xff"])]

    def deliver():
        answers = (
            app.http.post(f"/webhooks/{keys[0]}", **slack.signed(event)),
            post_update(app, keys[1], update),
            fake_twilio.post(app.http, f"/webhooks/{keys[2]}", form),
            test_signed_webhooks.post(app, keys[3], "stripe", {"id": "evt_1", "note": text}),
        )
        return [(each.status_code, each.text) for each in answers], test_kafka.ingest(app, test_kafka.BROKERS, *batch)

    first = deliver()
    assert erase_runs_of(app, *keys) == 6

    assert deliver() == first
    assert (erase_runs_of(app, *keys), traces_of(stored(app), secret)) == (0, [])
    assert (slack.calls.count("download"), telegram.calls.count("download")) == (1, 1)


def test_a_mailbox(app, inbox):
    secret, key = name(), name()
    app.deploy(ECHO, email.ENV, inbox.connector(key))
    mail = email.mail(secret, secret * 400)

    for runs in (1, 0):
        inbox.add(mail)
        assert (email.poll(app, key), inbox.unread(), erase_runs_of(app, key)) == (None, [], runs)

    assert traces_of(stored(app), secret) == []
