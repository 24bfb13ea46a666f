"""A stand-in for the model function that gives replies from a file. It is never deployed."""

import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from stretto.base import jsontext
from stretto.base.errors import StrettoError
from stretto.models import deltas, protocol
from stretto.models.protocol import ChatFailure, ChatReply, ChatRequest
from stretto.project.lint.rules.budget_rules import SCRIPTED
from stretto.project.lint.validation import validate
from stretto.project.lint.yaml_file import read_mapping
from stretto.project.schema.fields import Number, Section, Text
from stretto.project.schema.problems import Place, Report
from stretto_infra.local import embedding_model

SCRIPT_VARIABLE = "STRETTO_LOCAL_SCRIPT"
MODEL_NAME = SCRIPTED


class Call(Section):
    name: Text
    arguments: dict[str, Any] = {}


class Reply(Section):
    text: str | None = None
    tool_calls: list[Call] = []
    # How long the text takes to write, word by word, if a client watches.
    seconds: Annotated[Number, Field(ge=0, le=60)] = 0

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.text is None and not self.tool_calls:
            raise ValueError("a reply needs `text` or `tool_calls`")
        return self


class Script(Section):
    # Each run of an agent gets that agent's replies, in order.
    replies: dict[str, list[Reply]] = {}
    # Under a phrase, replies that take the place of those above for a run whose message contains it. The first wins.
    messages: dict[Text, dict[str, list[Reply]]] = {}
    # For `stretto test`: under a case's name, replies that take the place of those above.
    cases: dict[str, dict[str, list[Reply]]] = {}


def read_script(path: Path) -> Script:
    report, place = Report(), Place(str(path))
    raw = read_mapping(path, str(path), report)
    # A doubt about valid YAML is no reason to stop. An unknown key, found below, is.
    report.problems = {problem for problem in report.problems if problem.severity == "error"}
    if raw is not None and not raw.keys() & Script.model_fields.keys():
        report.error(place, "A script needs `replies:`, with a list of replies under each agent's name.")
    script = validate(Script, raw, place, report) if raw else None
    if report.problems or script is None:
        raise StrettoError("\n".join(map(str, sorted(report.problems))))
    return script


def chat(request: ChatRequest) -> ChatReply | ChatFailure:
    path = Path(os.environ[SCRIPT_VARIABLE])
    try:
        script = read_script(path)
    except StrettoError as error:
        return ChatFailure("configuration", str(error))
    said = next((str(m["content"]) for m in reversed(request.messages) if m["role"] == "user"), "").casefold()
    matching = (by_agent for phrase, by_agent in script.messages.items() if phrase.casefold() in said)
    return reply_to(request, next((each for each in matching if request.agent in each), script.replies), path.name)


def reply_to(request: ChatRequest, by_agent: Mapping[str, list[Reply]], file: str) -> ChatReply | ChatFailure:
    replies = by_agent.get(request.agent, [])
    if request.turn >= len(replies):
        return ChatFailure("configuration", f"{file} has no reply {request.turn + 1} for '{request.agent}'")
    reply = replies[request.turn]
    if request.stream_to and (words := re.findall(r"\s*\S+", reply.text or "")):
        with deltas.Writer(request.stream_to) as writer:
            for word in words:
                writer.add(word)
                time.sleep(reply.seconds / len(words))
    calls = [
        {
            "id": f"call_{request.turn}_{index}",
            "type": "function",
            "function": {"name": call.name, "arguments": jsontext.dumps(call.arguments)},
        }
        for index, call in enumerate(reply.tool_calls)
    ]
    message = {"role": "assistant", "content": reply.text, **({"tool_calls": calls} if calls else {})}
    return ChatReply(message, "tool_calls" if calls else "stop", cost_usd=0)


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    if event.get("operation", "chat") == "chat":
        return protocol.serve(event, {"chat": lambda request: chat(ChatRequest(**request))})
    if event["operation"] == "embed":
        return protocol.serve(event, {"embed": embedding_model.embed})
    # Imported late, since it brings LiteLLM. A script replaces only the chat models.
    from stretto_functions import model

    return protocol.serve(event, model.OPERATIONS)
