"""`stretto doctor` sends runs through a stack, where each check is seen to pass and to fail."""

import json
from contextlib import closing, contextmanager
from unittest import mock

import httpx
import pytest
from tests.aws.fake_account import Account
from tests.project.helpers import stretto
from tests.support.app import eventually
from tests.support.faults import call_of
from tests.support.projects import llm_agent, tool_agent
from werkzeug import Request, Response

from stretto.project.schema.arrival import PROBE
from stretto_infra.doctor import probing
from stretto_infra.local.event_sources import EventSources
from stretto_infra.local.servers import Server

CHECKS = ["run", "concurrency key", "presigned url", "stream", "sandbox", "schedule"]
TOOLS = {
    "tools/shop.py": '''
        import os

        import probe
        from stretto.tools import trigger_agent

        if "AWS_LAMBDA_FUNCTION_NAME" in os.environ:
            probe.mark("imported")

        async def relay(payload: dict) -> dict:
            """Start an agent."""
            return await trigger_agent(payload["agent"], {"check": "run"})
    '''
}


@pytest.fixture(autouse=True)
def prompt_schedule(monkeypatch):
    monkeypatch.setattr(probing, "SCHEDULE_IN_SECONDS", 1)


def examined(done):
    report = json.loads(done.stdout)
    assert done.exit_code == (0 if report["ok"] else 1)
    return {finding["check"]: finding for finding in report["findings"]}


def doctor(app, url=None, key=None):
    return examined(
        stretto("doctor", "--json", "--url", url or app.stack.url, STRETTO_API_KEY=key or app.stack.api_key)
    )


def failures(found):
    return {check: finding["message"] for check, finding in found.items() if finding["status"] == "problem"}


def leftovers(app):
    listed = [app.api("GET", f"/v1/{kind}").json()["data"] for kind in ("sessions", "environments", "agents")]
    runs = [item for item in app.table() if item["pk"].startswith("run#") or PROBE in item["sk"]]
    objects = [*app.objects("workspaces/"), *app.objects("transfer/")]
    return [*runs, *objects, *app.schedules(), *(made for page in listed for made in page if "doctor" in str(made))]


def test_a_stage_passes_runs_none_of_the_projects_code_and_is_left_clean(app, provider, tmp_path):
    app.deploy(llm_agent(tools=["shop.relay"]), TOOLS)
    with closing(Account()) as aws:
        aws.deploy("shop", url=app.stack.url, api_key=app.stack.api_key)
        done = aws.stretto("doctor", "--stage", "main", "--json", "--project", tmp_path)
    found = examined(done)
    assert [check for check in CHECKS if found[check]["status"] == "ok"] == CHECKS, found
    assert (app.marks(), provider.requests, leftovers(app)) == ([], [], [])
    assert app.api("GET", "/v1/sessions").json()["data"] == []
    assert app.stack.api_key not in done.output
    eventually(lambda: not app.stack.functions["stream"].busy)


@contextmanager
def redirecting_s3_and_denying_sts(stack):
    emulator = stack.aws_app

    def endpoint(environ, start_response):
        if (call := call_of(environ)) and call[2] == "sts POST":
            denial = "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"
            return Response(denial, 403)(environ, start_response)
        if "X-Amz-Signature" not in (query := environ["QUERY_STRING"]):
            return emulator(environ, start_response)
        body = f"<Error><Code>TemporaryRedirect</Code><Request>{query}</Request></Error>"
        return Response(body, 307, {"Location": f"/?{query}"})(environ, start_response)

    with mock.patch.object(stack, "aws_app", endpoint):
        yield


@contextmanager
def buffering_proxy(app):
    @Request.application
    def forward(request):
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type") if name in request.headers}
        answer = httpx.request(
            request.method,
            app.stack.url + request.path,
            headers=headers,
            content=request.data,
            trust_env=False,
            timeout=60,
        )
        return Response(answer.content, answer.status_code)

    server = Server(forward)
    try:
        yield server.url
    finally:
        server.stop()


def test_each_broken_service_is_named_and_the_stack_is_left_clean(app, monkeypatch):
    # With no LLM agent, the stream needs a saved one.
    app.deploy(tool_agent("relay", "shop.relay"), TOOLS)
    monkeypatch.setattr(probing, "STREAM_SECONDS", 1)
    monkeypatch.setattr(probing, "SCHEDULE_SECONDS", 2)
    # Scheduler's call never arrives, and a sweep must not cover for it.
    invoke = EventSources._invoke
    monkeypatch.setattr(
        EventSources,
        "_invoke",
        lambda self, name, *rest: app.sweep() and None if name == "trigger" else invoke(self, name, *rest),
    )
    with redirecting_s3_and_denying_sts(app.stack), buffering_proxy(app) as url:
        found = doctor(app, url)
    failed = failures(found)
    assert list(failed) == ["presigned url", "stream", "sandbox", "schedule"]
    assert failed["presigned url"].endswith("answered PUT with 307 TemporaryRedirect")
    assert "timed out" in failed["stream"]
    assert "AssumeRole" in failed["sandbox"]
    assert "still scheduled" in failed["schedule"]
    assert "X-Amz" not in str(found)
    assert leftovers(app) == []


@pytest.mark.slow
def test_a_key_that_passes_on_only_when_its_message_reappears_is_a_problem(app):
    app.deploy(llm_agent())
    emulator = app.stack.aws_app

    def endpoint(environ, start_response):
        # SQS may report success for a receipt handle, and delete nothing.
        call = call_of(environ)
        is_ignored = call and (call[0], call[2]) == ("worker", "DeleteMessage")
        return (Response("{}") if is_ignored else emulator)(environ, start_response)

    with mock.patch.object(app.stack, "aws_app", endpoint):
        failed = failures(doctor(app))
    assert list(failed) == ["concurrency key"]
    assert "seems not to have been deleted" in failed["concurrency key"]


def test_a_stack_that_runs_nothing_gets_one_finding(app):
    app.deploy(llm_agent())
    found = doctor(app, key="dummy-wrong-key")
    assert (list(found), "API key is missing or wrong" in failures(found)["run"]) == (["run"], True)


def test_only_the_api_key_reaches_the_probe_and_erases_nothing_else(app):
    app.deploy(tool_agent("relay", "shop.relay"), TOOLS)
    assert app.webhook(PROBE, json={"check": "run"}).status_code == 404
    run = app.run("relay", {"agent": PROBE})
    assert "There is no agent named" in run["output"]["error"]
    path = f"/doctor/runs/{run['run_id']}"
    assert (app.http.delete(path).status_code, app.api("DELETE", path).status_code) == (401, 404)
    assert app.get(run["run_id"]) == run
