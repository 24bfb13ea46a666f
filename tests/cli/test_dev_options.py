"""`stretto dev` as another account: its region, stage and Lambda quota."""

import select
import socket
import subprocess

import httpx
import pytest
from tests.connectors.helpers import connector
from tests.support.app import PATIENCE_SECONDS, bare_environment, eventually
from tests.support.cli import COMMAND, stretto
from tests.support.projects import PROBE, tool_agent, write_project

TOOLS = """
import os, boto3, probe
from stretto.cloud import aws
from stretto.tools import db_insert

async def where(payload):
    await db_insert("notes", {"size": len(payload["text"])})
    own = boto3.Session()
    return {
        "stretto": [aws.client("s3").meta.region_name, aws.Resource.STATE_MACHINE.id.split(":")[3]],
        "own": [own.region_name, own.get_credentials().access_key],
        "memory": os.environ["AWS_LAMBDA_FUNCTION_MEMORY_SIZE"],
    }

def hold(payload):
    probe.mark("held")
    probe.wait_for("go")
"""
PROJECT = {
    "tools/t.py": TOOLS,
    "script.yaml": "replies: {}",
    "stretto.yaml": "stages: {large: {deploy: {worker_memory_mb: 1024}}}",
    **tool_agent("where", "t.where", concurrency={"key": "key"}),
    **tool_agent("hold", "t.hold", max_concurrent_runs=9),
    **connector("uploads", "s3", agents=["where"], bucket_name="uploads"),
}
OWN_ACCOUNT = {"AWS_DEFAULT_REGION": "sa-east-1", "AWS_ACCESS_KEY_ID": "mine", "AWS_SECRET_ACCESS_KEY": "dummy"}


def answer(http, path):
    try:
        return http.get(path)
    except httpx.ConnectError:
        return None


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    """A client, which also knows whether its first answer came before the command had announced the project."""
    folder = tmp_path_factory.mktemp("dev")
    project = write_project(folder / "project", PROJECT, {"probe.py": PROBE.format(folder=str(folder))})
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--port", str(port), "--region", "eu-west-1", "--stage", "large", "--lambda-concurrency", "4"]
    environment = bare_environment() | OWN_ACCOUNT | {"STRETTO_API_KEY": "key"}
    command = [COMMAND, "dev", "--json", "--script", "script.yaml", *options]
    with (
        subprocess.Popen(command, cwd=project, env=environment, stdout=subprocess.PIPE) as process,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}", headers={"x-api-key": "key"}, trust_env=False, timeout=PATIENCE_SECONDS
        ) as http,
    ):
        try:
            first = eventually(lambda: answer(http, "/healthz") or process.poll())
            http.was_early = not select.select([process.stdout], [], [], 0)[0]
            assert first.status_code == 200
            http.folder = folder
            yield http
        finally:
            process.terminate()


@pytest.mark.slow
def test_nothing_answers_before_the_project_is_loaded(dev):
    assert not dev.was_early


@pytest.mark.slow
def test_the_stack_follows_region_and_stage_and_a_tools_own_clients_do_not(dev):
    run_id = dev.post("/v1/runs", json={"agent": "where", "payload": {"key": 1, "text": "x" * 500_000}}).json()[
        "run_id"
    ]
    run = eventually(lambda: (found := dev.get(f"/v1/runs/{run_id}").json()).get("ended_at") and found)
    assert run["output"] == {"stretto": ["eu-west-1"] * 2, "own": ["sa-east-1", "mine"], "memory": "1024"}, run["error"]


@pytest.mark.slow
def test_as_many_workers_as_the_quota_leave_no_room_for_the_api(dev):
    marks = dev.folder / "marks"
    for count in range(1, 5):
        eventually(lambda: dev.post("/v1/runs", json={"agent": "hold", "payload": {}}).status_code == 202)
        eventually(lambda count=count: marks.exists() and len(marks.read_text().split()) == count)
    assert dev.get("/healthz").status_code == 500
    (dev.folder / "go").touch()
    eventually(lambda: dev.get("/healthz").status_code == 200)


@pytest.mark.parametrize(
    ("option", "message"),
    [(["--region", "eu-west1"], "Did you mean 'eu-west-1'?"), (["--lambda-concurrency", "0"], "not in the range x>=1")],
)
def test_a_wrong_option_is_explained(tmp_path, option, message):
    done = stretto("dev", *option, cwd=write_project(tmp_path, PROJECT))
    assert done.returncode and message in done.stderr, done.stderr
