"""Replays events/ through the embedded stack, in the order that docs/guides/sam.md gives."""

import json
import shutil

import pytest
from tests.aws.programs import ROOT
from tests.connectors.helpers import connector
from tests.support.projects import llm_agent
from tests.support.provider import says

from stretto_infra import blueprint, bundled


@pytest.fixture
def replay(app):
    app.stack.deploy(app.stack.build(bundled.EXAMPLE_PROJECT))

    def invoke(function, **options):
        event = (ROOT / "events" / f"{function}.json").read_text()
        event = event.replace("local-webhook-secret", app.stack.webhook_secret)
        invocation = app.stack.functions[function].invoke(
            event.replace("local-api-key", app.stack.api_key).encode(), **options
        )
        assert not invocation.failed, invocation.payload
        return json.loads(invocation.payload)

    return invoke


@pytest.fixture
def sample_run(app, replay):
    answer = replay("trigger")
    assert answer["statusCode"] == 202, answer
    return app.finished(json.loads(answer["body"])["run_ids"][0])


def test_every_function_has_an_event():
    functions = (*blueprint.FUNCTIONS, *blueprint.OPTIONAL_FUNCTIONS)
    assert {path.stem for path in (ROOT / "events").glob("*.json")} == {spec.name for spec in functions}


def test_the_trigger_event_starts_the_run_that_the_api_event_reads(replay, sample_run):
    assert sample_run["output"] == {"total_cents": 2750}
    assert json.loads(replay("api")["body"]) == sample_run


@pytest.mark.parametrize("function", ["worker", "reaper"])
def test_the_state_machines_events_find_that_run_done(app, replay, sample_run, function):
    answer = replay(function)
    assert (answer["run_id"], answer["next"]) == (sample_run["run_id"], "done")
    assert app.get(sample_run["run_id"]) == sample_run


@pytest.mark.slow
def test_the_browser_event_stops_a_browser_that_is_gone_already(app, replay):
    app.deploy(llm_agent(tools=["web_browser_open"]))
    assert replay("browser", tenant="a-run") == {}


def test_the_variables_event_gets_what_connectors_name(app, replay):
    hook = connector("hook", "webhook", "outbound", agents=["helper"], outbound_url="${HOOK}")
    app.deploy(llm_agent(), hook, {".env": "HOOK=https://example.com"})
    assert replay("variables", alias="deliver") == {"HOOK": "https://example.com"}


def test_the_model_event_gets_a_reply(replay, provider):
    provider.script(says("Hello to you, dear reader."))
    assert replay("model")["reply"]["message"]["content"] == "Hello to you, dear reader."


def test_the_deliver_and_ingest_events_are_dropped_since_the_example_has_no_such_connector(app, replay, sample_run):
    assert (replay("deliver"), replay("ingest")) == ({"batchItemFailures": []}, {})
    assert (
        app.stack.log.read_text().count("connector is gone") and "connector that is gone" in app.stack.log.read_text()
    )


def test_the_sync_event_waits_for_the_same_run(app, sample_run):
    event = (ROOT / "events" / "sync.json").read_text().replace("local-webhook-secret", app.stack.webhook_secret)
    _, body = app.stack.functions["sync"].stream(event.encode())
    assert json.loads(body)["result"]["run_id"] == sample_run["run_id"]


def test_the_chat_event_streams_an_answer_to_a_new_visitor(app, provider):
    project = shutil.copytree(bundled.EXAMPLE_PROJECT, app.folder / "example")
    (project / ".env").write_text("ANTHROPIC_API_KEY=dummy\n")
    app.stack.deploy(app.stack.build(project))
    provider.script(says("Welcome."))
    prelude, *body = app.stack.functions["chat"].stream((ROOT / "events" / "chat.json").read_bytes())
    assert b"Stretto-Visitor" in prelude
    assert json.loads(b"".join(body).rpartition(b"data: ")[2])["result"] == "Welcome."


def test_the_websocket_event_is_refused_and_so_the_relay_event_finds_no_connection(app, replay):
    app.deploy(llm_agent(), connector("talk", "websocket", "sync", ["helper"]))
    assert (replay("websocket")["statusCode"], replay("relay")) == (401, {})


def test_the_decide_event_opens_a_link_that_is_no_longer_valid(app, replay):
    link = {"name": "helper", "outbound": {"usage": "approvals"}}
    app.deploy(llm_agent(), connector("asks", "webhook", "outbound", [link], outbound_url="${HOOK}"))
    answer = replay("decide")
    assert (answer["statusCode"], "This link does not work" in answer["body"]) == (404, True)


def test_the_gate_event_is_dropped_since_no_run_has_its_key(replay):
    assert replay("gate") == {"batchItemFailures": []}


def test_the_sandbox_event_is_refused_since_its_deadline_has_passed(replay):
    assert replay("sandbox", tenant="sesn_sample")["failure"] == "refused"
