"""`stretto run`."""

import codecs
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stretto.base import jsontext
from stretto.base.errors import InvalidInput, StrettoError
from stretto.connectors import kind
from stretto.connectors.webhook import STREAM_HEADER
from stretto.http.payloads import MAX_BODY_BYTES, body_payload
from stretto_infra.api_client import ApiClient
from stretto_infra.cli.common import json_option, model_option, print_json, project_option, say, script_option
from stretto_infra.cli.embedded import attend, new_stack, serving, stage_option, wait_for_other_runs
from stretto_infra.cli.watching.progress import summarise
from stretto_infra.cli.watching.watch import StepWatch, run_path

if TYPE_CHECKING:
    from stretto_infra.local.stack import LocalStack

_POLL_SECONDS = 0.2


@click.command()
@click.argument("agent")
@click.argument("payload")
@stage_option
@project_option
@model_option
@script_option
@click.option("--keep-data", is_flag=True, help="Keep what the run does to the project's local data.")
@json_option
def run(
    agent: str,
    payload: str,
    stage: str | None,
    project: Path,
    model: str | None,
    script: Path | None,
    keep_data: bool,
    as_json: bool,
) -> None:
    """Run AGENT once on the embedded stack.

    PAYLOAD is JSON, text, @file, or - for standard input.
    """
    body, content_type = request_body(payload)
    stack = new_stack(project, model, script, keep_data=keep_data, stage=stage)
    with serving(stack, project, agent) as build:
        api = ApiClient(stack.url, stack.api_key)
        start = _start_by_webhook if kind.has_default_webhooks(build.connectors) else _start_by_api
        run_id = start(stack, agent, body, content_type, is_live=not as_json)
        watch = StepWatch(api, run_id, is_live=not as_json)
        watch.until_end(_POLL_SECONDS, lambda _: attend(api))
        wait_for_other_runs(api)
        # Its trace says how the runs that it triggered stand.
        result = api.get(run_path(run_id))
        watch.show_unseen_reply(result)
        summarise(result)
    if as_json:
        print_json(result)
    elif result["status"] == "completed":
        watch.text.print_output(result["output"])
    if result["status"] != "completed":
        raise StrettoError(
            f"The run {'failed' if result['status'] == 'failed' else 'was cancelled'}: {result['error']}"
        )


def request_body(payload: str) -> tuple[bytes, str]:
    if payload == "-":
        body = sys.stdin.buffer.read(MAX_BODY_BYTES + 1)
    elif payload.startswith("@"):
        with Path(payload[1:]).open("rb") as file:
            body = file.read(MAX_BODY_BYTES + 1)
    else:
        body = payload.encode(errors="surrogateescape")
    if len(body) > MAX_BODY_BYTES:
        raise InvalidInput(f"The payload is over {MAX_BODY_BYTES:,} bytes")
    try:
        jsontext.parse(body, "The payload")
    except InvalidInput:
        # Broken JSON must not pass as text.
        is_json_file = payload.startswith("@") and payload.lower().endswith(".json")
        if is_json_file or body.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"[")):
            raise
        return body, "text/plain"
    return body, "application/json"


def _start_by_webhook(stack: "LocalStack", agent: str, body: bytes, content_type: str, *, is_live: bool) -> str:
    path = f"/webhooks/{agent}"
    headers = {STREAM_HEADER: "true"} if is_live else {}
    (run_id,) = ApiClient(stack.url, stack.webhook_secret).post(path, body, content_type, **headers)["run_ids"]
    say(f"POST {path} started run {run_id}")
    return str(run_id)


def _start_by_api(stack: "LocalStack", agent: str, body: bytes, content_type: str, *, is_live: bool) -> str:
    """Start a run through the API: in a project with connectors, an agent may have no webhook, or share one."""
    request = {"agent": agent, "payload": body_payload(body, content_type), "stream": is_live}
    run_id = ApiClient(stack.url, stack.api_key).post("/v1/runs", jsontext.dumps(request).encode())["run_id"]
    say(f"POST /v1/runs started run {run_id}. Connectors start and send nothing here; `stretto dev` runs them.")
    return str(run_id)
