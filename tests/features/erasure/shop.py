"""The project whose customers are erased, and a search of everything that the stack stores."""

import base64
import contextlib
import json
import re
import uuid
import zlib

from cryptography.fernet import InvalidToken
from tests.support.app import eventually
from tests.support.projects import llm_agent, tool_agent
from tests.support.provider import calls, says

from stretto.cloud import sealing
from stretto.cloud.aws import Resource

FILES = {
    "tools/shop.py": """
        import probe
        from stretto.tools import db_update, trigger_agent, trigger_agent_at

        def echo(payload):
            probe.mark("echo")
            return payload

        def refund(note: str):
            probe.mark("refund")
            return note

        async def work(payload, context):
            note = payload["note"]
            for child in payload.get("children", ()):
                await trigger_agent(child.pop("agent", "work"), child, wait_for_response=child.pop("wait", True))
            if payload.get("later"):
                await trigger_agent_at("echo", {"note": note}, delay={"d": 3})
            if payload.get("refused"):
                # It stores nothing, and its receipt quotes the note.
                assert note in (await db_update("orders", {"_id": "none"}, {f"${note}": 1}))["error"]
            if "then" in payload:
                context["customer"] = payload["then"]
            if "hold" in payload:
                probe.mark("holding")
                probe.wait_for("go")
            return note
    """,
    **tool_agent("echo", "shop.echo"),
    **tool_agent("work", "shop.work", max_concurrent_runs=10),
    **llm_agent(
        tools=["shop.refund"],
        approval={
            "tools": ["shop.refund"],
            "inputs": [{"ask_code": {"prompt": "Ask.", "label": "Code", "sensitive": True}}],
        },
        session={"key": "input.room"},
        concurrency={"key": "room"},
        system_prompt="You know: {payload}",
    ),
}
LABELS = "labels: {customer: input.customer, late: context.customer, plan: input.plan, user: context.user.sub}\n"


def name():
    """Text that nothing else in the stack has."""
    return f"zq{uuid.uuid4().hex[:12]}"


def parrot(seen):
    """A model that makes the call that the message names, and otherwise repeats the message."""
    last = seen.body["messages"][-1]
    if last["role"] == "user" and (call := re.search(r"please (\w+) (\w+)", str(last["content"]))):
        arguments = {"refund": {"note": call[2]}, "write": {"file_path": "note.txt", "content": call[2]}}
        return calls((call[1], arguments.get(call[1], {})))
    return says(str(last["content"]))


def erase(app, **body):
    response = app.api("POST", "/v1/erasures", json=body)
    assert response.status_code == 200, response.text
    return response.json()


def cancel_and_erase(app, label, value):
    """Repeat the request until nothing is left. One that runs out of time leaves a cursor, and names nothing."""

    def is_done():
        answer = erase(app, label=label, value=value, cancel=True)
        return not (answer["left"] or answer["next_page"])

    eventually(is_done)


def run(app, agent, **payload):
    return app.released(app.start(agent, payload))["run_id"]


def exists(app, run_id):
    return app.api("GET", f"/v1/runs/{run_id}").status_code == 200


def stored(app):
    """Every item of both tables and every object, as text, with what is sealed or compressed opened."""
    scan, texts = app.stack.client("dynamodb").get_paginator("scan"), {}
    for table in (Resource.RUNS_TABLE, Resource.DATA_TABLE):
        for item in scan.paginate(TableName=app.stack.ids[table]).build_full_result()["Items"]:
            texts[f"{item['pk']['S']} {item['sk']['S']}"] = json.dumps(item, ensure_ascii=False)
    texts |= {key: f"{key} {body}" for key, body in app.objects().items()}
    with app.stack.operated():
        return {
            place: text + "".join(map(_opened, re.findall(r"gAAAAA[\w=-]{90,}", text))) for place, text in texts.items()
        }


def _opened(token):
    # A stack that an earlier test started in this process may have sealed it.
    with contextlib.suppress(InvalidToken):
        data = sealing.unseal(token)
        with contextlib.suppress(ValueError, zlib.error):
            data += zlib.decompress(base64.b64decode(data))
        return data.decode(errors="replace")
    return ""


def traces_of(texts, *words):
    return sorted(place for place, text in texts.items() if any(word in text for word in words))
