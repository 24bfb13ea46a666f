"""Programs written against a release keep working. `surface-1.json` is that of 957da0c. Never regenerate one."""

import json
import re
from pathlib import Path

import pytest
from tests.stored import surface
from tests.support.projects import tool_agent

SURFACES = [json.loads(path.read_text()) for path in sorted(Path(__file__).parent.glob("surface-*.json"))]
RELEASED = SURFACES[0]


def assert_takes_the_same_calls(now, released, name):
    by_position = [each for each in released if each[1].startswith("POSITIONAL")]
    assert now[: len(by_position)] == by_position, name
    assert [each for each in released if each not in now] == [], name
    assert [each for each in now if each not in released and each[2] is None and "VAR" not in each[1]] == [], name


def test_functions_and_classes_take_the_same_calls():
    now = surface.callables()
    for name, released in (pair for each in SURFACES for pair in each["callables"].items()):
        assert_takes_the_same_calls(now[name], released, name)


@pytest.mark.packaging
def test_the_cdk_stack_takes_the_same_calls():
    from stretto_infra.cdk import StrettoStack

    assert_takes_the_same_calls(surface.parameters(StrettoStack.__init__), RELEASED["stack"], "StrettoStack")


def test_commands_keep_their_options_and_arguments():
    now = surface.commands()
    for name, released in (pair for each in SURFACES for pair in each["commands"].items()):
        assert released["options"].items() <= now[name]["options"].items(), name
        # A caller never types an argument's name.
        assert len(now[name]["arguments"]) >= len(released["arguments"]), name
        assert len(now[name]["required"]) <= len(released["required"]), name


def test_yaml_keeps_its_fields():
    assert {field for each in SURFACES for field in each["yaml_fields"]} - set(surface.yaml_fields()) == set()


def test_user_code_imports_the_same_names_from_connic(app):
    names = ", ".join(RELEASED["connic_names"])
    tools = ", ".join(name.rpartition(".")[2] for name in RELEASED["callables"] if ".tools." in name)
    imports = f"from connic import {names}\nfrom connic.core import {names}\nfrom connic.tools import {tools}\n"
    app.deploy(tool_agent("importer", "t.ok"), {"tools/t.py": f"{imports}def ok(payload): return 'imported'"})

    assert app.run("importer")["output"] == "imported"


def test_every_route_is_still_served(app):
    def is_missing(route):
        method, path = route.split()
        send = app.http.request if path.startswith("/webhooks") else app.api
        answer = send(method, re.sub(r"{\w+}", "none", path))
        return answer.status_code >= 500 or "no route" in answer.text

    app.deploy(tool_agent("importer", "t.ok"), {"tools/t.py": "def ok(payload): pass"})

    assert is_missing("GET /v1/nothing")
    assert is_missing("PUT /v1/runs")
    assert list(filter(is_missing, sorted({route for each in SURFACES for route in each["routes"]}))) == []
