"""The embedded stack's functions against those of the synthesized template."""

import pytest
from tests.aws.templates import Synthesized
from tests.connectors.helpers import connector
from tests.support.projects import llm_agent, tool_agent

from stretto.cloud.aws import LOCAL_ENDPOINT, Resource
from stretto_infra import blueprint

pytestmark = [pytest.mark.packaging, pytest.mark.slow]

PROJECT = {
    "stretto.yaml": "deploy: {worker_memory_mb: 768}",
    "tools/t.py": "import os\ndef variables(payload): return dict(os.environ)",
    **tool_agent("variables", "t.variables"),
}
DATABASE = {"host": "127.0.0.1", "database": "shop", "username": "shop", "channel": "rows"}
APPROVALS = {"name": "helper", "outbound": {"usage": "approvals"}}
HOOK = {
    **connector("variables", "webhook", agents=["variables"]),
    **connector("hook", "webhook", "outbound", agents=["helper"], outbound_url="${HOOK}"),
    **connector("asks", "webhook", "outbound", [APPROVALS], outbound_url="${HOOK}"),
    **connector("help", "chat", agents=["helper"], require_auth=False),
    **connector("talk", "websocket", "sync", ["helper"]),
    **connector("rows", "postgres", agents=["helper"], password="${PG}", **DATABASE),
}
# Their values name the stack.
OWN = {*Resource, LOCAL_ENDPOINT, "POWERTOOLS_SERVICE_NAME"}


def comparable(variables):
    return {name: None if name in OWN else value for name, value in variables.items()}


@pytest.mark.parametrize("tools", [[], ["web_browser_open"]], ids=["plain", "with the optional functions"])
def test_each_function_has_the_templates_variables_memory_and_time(app, stack, tmp_path, tools):
    build = app.deploy(PROJECT, llm_agent(tools=tools), HOOK if tools else {})
    template = Synthesized(
        tmp_path, build.settings.deploy, connectors=build.connectors, uses_browser=build.uses_browser
    )
    # The rest serve CloudFormation alone.
    functions = template.of_type("Lambda::Function").items()
    deployed = {name.lower(): found for name, found in functions if found["Handler"].startswith("stretto_functions.")}
    optional = {spec.name for spec in blueprint.OPTIONAL_FUNCTIONS}
    assert deployed.keys() & optional == (optional if tools else set())

    assert deployed.keys() | optional == stack.functions.keys()
    for name, function in deployed.items():
        local = stack.functions[name]
        assert comparable(local.environment) == comparable(function["Environment"]["Variables"]), name
        assert (local.memory_mb, local.seconds) == (function["MemorySize"], function["Timeout"]), name

    seen, declared = app.run("variables")["output"], deployed["worker"]["Environment"]["Variables"]
    assert seen.keys() & OWN == declared.keys()
    assert seen["AWS_LAMBDA_FUNCTION_MEMORY_SIZE"] == "768"
