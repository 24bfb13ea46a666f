"""A whole chat through the unmodified `@ag-ui/client`, which refuses events that are out of order."""

import json
import subprocess
from pathlib import Path

import pytest
from tests.connectors.chat import shop
from tests.connectors.chat.shop import LOOK, PENDING, REFUND
from tests.iam.evaluator import cached
from tests.support.projects import tool_agent
from tests.support.provider import calls, says
from tests.support.streams import Gate, token

PACKAGE = "@ag-ui/client@1.0.5"


def install(folder):
    options = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(["npm", "install", "--prefix", folder, *options, PACKAGE], check=True)


@pytest.mark.packaging
@pytest.mark.slow
def test_the_client_streams_tools_a_broken_reply_an_interrupt_and_a_pending_refund(app, provider):
    chat = {"inputs": ["ask_size"], "show": ["children", "results", "context"]}
    shop.deploy(app, tool_agent("inner", "shop.echo"), tools=["shop.*", "trigger_agent"], chat=chat)
    gate = Gate(before=2)
    provider.script(
        calls(LOOK, text="Let me look."),
        says("It is lost", between=gate, breaks_after=2),
        says("It has shipped."),
        calls(("trigger_agent", {"agent_name": "inner", "payload": {}}), ("ask_size", {})),
        calls(REFUND, text="Size M is sold out."),
    )
    command = ["node", Path(__file__).with_name("client.mjs"), f"{app.stack.url}/chat/help", token(), "ag-ui"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    with subprocess.Popen(command, cwd=cached(PACKAGE, install), **pipes) as node:

        def send(**request):
            print(json.dumps(request), file=node.stdin, flush=True)
            while "delta" in (answer := json.loads(node.stdout.readline())):
                if answer["delta"].endswith("is "):
                    gate.open()
            return answer

        send(say="Where is it?")
        asked = send(say="Swap it")
        last = send(answer="M")

    assert [interrupt["message"] for interrupt in asked["interrupts"]] == ["Which size?"]
    assert (last["interrupts"], last["warnings"]) == ([], [])
    words = [message["content"] for message in last["messages"] if message["role"] != "tool" and message.get("content")]
    assert words == ["Where is it?", "Let me look.", "It has shipped.", "Swap it", "Size M is sold out.", PENDING]
    tools = [call["function"]["name"] for message in last["messages"] for call in message.get("toolCalls", ())]
    assert sorted(tools) == ["ask_size", "look", "refund", "trigger_agent"]
    assert "secret-result" in last["messages"][2]["content"]
