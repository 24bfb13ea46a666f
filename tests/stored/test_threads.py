"""A multi-agent session, as `threads-1.json` holds it, still opens and goes on. The sample is never regenerated."""

import json
from pathlib import Path

from tests.stored.test_formats import holds
from tests.support.app import eventually
from tests.support.projects import llm_agent
from tests.support.provider import calls, says
from tests.support.sdk import Sdk, by_role, last, of_type, reports, result, said

from stretto.cloud.aws import Resource

SAMPLE = json.loads(Path(__file__).with_name("threads-1.json").read_text())


def lead(seen):
    writer, *later = reports(seen)
    if "Found" in last(seen)["content"]:
        return calls(("send_to_agent", {"agent": "writer", "message": "Read it", "thread_id": writer["thread_id"]}))
    return says(json.dumps([report["report"] for report in (writer, *later)]))


def writer(seen):
    if last(seen)["content"] == "Read it":
        return calls(("read", {"file_path": "notes/order.txt"}))
    return says(f"{seen.body['messages'][1]['content']}: {last(seen)['content']}")


def test_a_stored_session_answers_as_it_did_and_can_be_finished(app, provider):
    stack = app.stack
    app.deploy(llm_agent())
    provider.script(by_role(lead=lead, writer=writer, clerk=lambda seen: says(last(seen)["content"])))
    for key, text in SAMPLE["objects"].items():
        stack.client("s3").put_object(Bucket=stack.ids[Resource.BUCKET], Key=key, Body=text.encode())
    for item in SAMPLE["items"]:
        # Not due yet, or the periodic sweep could resume a run that is only half loaded.
        undue = {name: value for name, value in item.items() if name != "due_at"}
        stack.client("dynamodb").put_item(TableName=stack.ids[Resource.RUNS_TABLE], Item=undue)

    for path, expected in SAMPLE["answers"].items():
        assert holds(app.api("GET", path).json(), expected), path

    sdk = Sdk(stack.url, stack.api_key)
    with sdk.client:
        session = sdk.sessions.retrieve(SAMPLE["session_id"])
        (request,) = of_type(sdk.events(session), "agent.custom_tool_use")
        sdk.send(session, result(request, "Found"))
        # The sample has no execution, so the sweep must start one.
        app.set_due(SAMPLE["waiting_run_id"], 1)
        app.sweep()
        eventually(lambda: "A-17, 80" in "".join(said(sdk.events(session))[-1:]))
        events = sdk.wait_for_idle(session)

    assert json.loads(said(events)[-1]) == ["Written", "Found", "Note the order: A-17, 80 €"]
    assert events[-1].stop_reason.type == "end_turn"
    assert len(of_type(events, "agent.custom_tool_use")) == 1
    eventually(lambda: not app.held())
