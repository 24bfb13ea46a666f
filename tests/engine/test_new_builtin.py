"""Adds built-in tools to a copy of the package, as a contributor would, and runs a stack on that copy."""

import json
import shutil
from pathlib import Path

import pytest
from tests.support.app import App, bare_environment, spans
from tests.support.projects import llm_agent, write_project
from tests.support.provider import calls, says

import stretto
from stretto_infra.local.stack import LocalStack

pytestmark = pytest.mark.slow

MODULE = '''
    from botocore.exceptions import EndpointConnectionError

    from stretto.tools._answer import answer


    async def send_mail(to: str, fault: str) -> dict:
        """Send a mail.

        Args:
            to: The recipient.
        """
        return await answer(lambda: _act(f"mail {to}", fault))


    async def check_mail(to: str, fault: str) -> dict:
        return await answer(lambda: _act(f"check {to}", fault))


    def _act(what, fault):
        import probe

        probe.mark(what)
        if probe.first_time(what):
            if fault == "crash":
                probe.die()
            raise EndpointConnectionError(endpoint_url="mail")
        return {"done": what}
'''
LINES = """
BUILTINS.add("stretto.tools._mail", "send_mail")
BUILTINS.add("stretto.tools._mail", "check_mail", _IDEMPOTENT)
"""


@pytest.fixture
def extended(provider, tmp_path, monkeypatch):
    package = Path(shutil.copytree(Path(stretto.__file__).parent, tmp_path / "copy" / "stretto"))
    write_project(package, {"tools/_mail.py": MODULE, "wiring.py": (package / "wiring.py").read_text() + LINES})
    # Lint takes the variable from this process, and the functions from the stack.
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    environment = bare_environment() | provider.environment | {"PYTHONPATH": str(package.parent)}
    with LocalStack(environment=environment) as stack, App(stack, tmp_path) as app:
        yield app


def test_a_new_built_in_is_one_module_and_one_line_and_is_repeated_only_if_declared_so(extended, provider):
    importing = "from connic.tools import send_mail\ndef after(response): return f'{response} {send_mail.__name__}'"
    extended.deploy({"middleware/helper.py": importing}, llm_agent(tools=["*_mail"]))
    faults = [(tool, fault) for fault in ("crash", "outage") for tool in ("send_mail", "check_mail")]
    provider.script(*(calls((tool, {"to": fault, "fault": fault})) for tool, fault in faults), says("Done."))

    run = extended.run()

    assert extended.marks() == ["mail crash", *["check crash"] * 2, "mail outage", *["check outage"] * 2]
    crashed, repeated, failed, retried = map(json.loads, provider.requests[-1].tool_results)
    assert ("outcome is unknown" in crashed["error"], "outcome is unknown" in failed["error"]) == (True, True)
    assert (repeated, retried) == ({"done": "check crash"}, {"done": "check outage"})
    assert (run["output"], spans(run, "tool")[0]["status"]) == ("Done. send_mail", "unknown")
    offered = {tool["function"]["name"]: tool["function"] for tool in provider.requests[0].body["tools"]}
    assert offered["send_mail"]["parameters"]["properties"]["to"]["description"] == "The recipient."
