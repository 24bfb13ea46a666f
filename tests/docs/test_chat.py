"""The examples of chats and streams."""

import json

import httpx
import pytest
from tests.docs.pages import executes
from tests.docs.running import deploy, first_agent, sent, serving, shell, url_of
from tests.support.provider import says
from tests.support.streams import SECRET, Stream, texts


def events_in(output):
    return [json.loads(line.removeprefix("data: ")) for line in output.splitlines() if line.startswith("data: ")]


def python(code, folder, **variables):
    (folder / "example.py").write_text(code)
    return shell("python example.py", folder, no_proxy="127.0.0.1", **variables).stdout


@pytest.mark.slow
@executes("guides/chat.md", commands="stretto init")
def test_the_examples_chat(tmp_path, shown):
    with serving(shown.commands, tmp_path) as server:
        url = url_of(server)
        assert any(f"{url}/chat/help" in line for line in server.stderr)
        body = {"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "A refund, please"}]}
        with httpx.stream("POST", f"{url}/chat/help", json=body, trust_env=False, timeout=300) as response:
            assert texts(Stream(response).rest())[0].startswith("A manager has to approve")


@executes("guides/chat.md", chat="type: chat", agent="name: support", token="jwt.encode", request="curl")
def test_a_chat(app, provider, tmp_path, shown):
    deploy(app, shown.chat.file, shown.agent.file, variables=f"CHAT_JWT_SECRET={SECRET}\n")
    provider.script(says("Hello, Dora."))
    token = python(shown.token.text + "print(token)", tmp_path, CHAT_JWT_SECRET=SECRET).strip()

    output = shell(shown.request.text, tmp_path, URL=app.stack.url, TOKEN=token).stdout

    assert texts(events_in(output)) == ["Hello, Dora."]
    assert "You are talking to Dora." in sent(provider)


@executes("guides/streaming.md", events="curl", sdk="OpenAI(")
def test_streams(app, provider, tmp_path, shown):
    deploy(app, first_agent())
    provider.script(lambda _: says("How can I help?"))
    variables = {"URL": app.stack.url, "STRETTO_API_KEY": app.stack.api_key}

    assert texts(events_in(shell(shown.events.text, tmp_path, **variables).stdout)) == ["How can I help?"]
    assert python(shown.sdk.text, tmp_path, **variables) == "How can I help?"
