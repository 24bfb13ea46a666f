"""A call's run: journals what the voice service reports, and carries out the tools that it asks for."""

import time
from contextlib import closing
from dataclasses import asdict
from itertools import count, takewhile
from typing import Any

from stretto.base import jsontext
from stretto.base.errors import InvalidInput, RunFailed
from stretto.engine.agents import llm_agent
from stretto.engine.agents.run_kind import RunKind
from stretto.engine.calls import toolbox, transfers
from stretto.engine.core.execution import Execution, Pause
from stretto.engine.llm import conversation_history, exchanges
from stretto.engine.llm.transcript import as_record
from stretto.engine.steps import messages, metering, middleware
from stretto.features.voice import line
from stretto.models import prices
from stretto.models.schemas.offers import Tools
from stretto.project.compiled import connector_manifest
from stretto.project.schema.agent_config import HANG_UP_TOOL
from stretto.runs.journal import events
from stretto.runs.journal.state import RunState

POLL_SECONDS = 0.25
# A realtime model's context is small, and the call needs most of it.
MAX_HISTORY_CHARS = 24_000
_HANG_UP = {
    "name": HANG_UP_TOOL,
    "description": "Ends the call. Use it once the conversation is over. You can say goodbye after it has answered.",
    "parameters": {"type": "object", "properties": {}},
}
_TOO_LARGE = jsontext.dumps({"error": "The tool ran, but its result is too large for a call"})
_TRANSFERRING = (
    "The caller is put through after your next words. Tell them so in one sentence, unless you already have."
)


class Call(RunKind, transfers.Transferring):
    def work(self, execution: Execution) -> Any:
        return _converse(execution)

    @classmethod
    def accept_transfer(cls, execution: Execution, number: str) -> str:
        """Check the number. The connector dials it, once the service has ended the stream."""
        phone = next((each for each in connector_manifest.deployed() if each.key == execution.run.connector_id), None)
        if not phone:
            raise InvalidInput(transfers.NO_CALLER)
        if number not in phone.config.get("transfer_numbers", ()):
            raise InvalidInput(f"{number} is not one of the connector's transfer_numbers. The call goes on.")
        if execution.state.transfer_to not in (None, number):
            raise InvalidInput(f"The caller is already being put through to {execution.state.transfer_to}.")
        return _TRANSFERRING

    def wind_up(self, outcome: events.Concluded) -> None:
        """Hang up, and keep what was said while the run was busy, however it ended."""
        run_id, state = self.journal.run.run_id, self.journal.state
        line.close(run_id)
        for report in line.reports(run_id, len(state.call_events)):
            self.journal.note(_event_of(report))
        if outcome.status != "completed":
            outcome.output = _output(state)

    def exchange(self) -> list[messages.Message]:
        state, turns, spoken = self.journal.state, count(), []
        for event in state.call_events:
            if isinstance(event, events.CallerSpoke):
                spoken.append({"role": "user", "content": event.text})
            elif isinstance(event, events.ModelReplied):
                turn = next(turns)
                if event.message.get("content") or event.message.get("tool_calls"):
                    spoken += exchanges.reply_with_results(state, turn)
        return [messages.user(middleware.message(state)), *spoken] if spoken else []


def _converse(execution: Execution) -> Any:
    state = execution.state
    if not execution.config.voice_config:
        raise RunFailed(f"'{execution.config.name}' gained or lost its voice_config before this run ended")
    parts = middleware.before(execution)
    try:
        conversation_history.open_turn(execution)
    except Pause:
        raise RunFailed("Another call has this session. Give `session` a key, such as input.from.") from None
    with closing(toolbox.Toolbox(execution)) as tools:
        prepared = state.prepared or llm_agent.prepare(execution, tools)
        if not state.call_events:
            execution.commit()
            _check_spending(execution)
            line.answer(execution.run.run_id, line.SETUP, _setup(execution, prepared, parts, tools))
        # The last worker may have left this one's tools unfinished.
        ended = _act(execution, tools) if state.call_events else None
        while not ended:
            for report in _next_reports(execution):
                execution.note(event := _event_of(report))
                if isinstance(event, events.ModelReplied):
                    _check_spending(execution)
                ended = _act(execution, tools)
            execution.commit()
    if ended.error:
        raise RunFailed(ended.error)
    return _output(state)


def _event_of(report: line.Message) -> events.Event:
    if isinstance(event := events.from_json(report), events.ModelReplied):
        prices.apply(event.model, event)
    return event


def _check_spending(execution: Execution) -> None:
    """End the call if it may spend no more. The model replies unasked, so this follows each reply."""
    metering.settle(execution)
    if not metering.is_limited(execution):
        return
    if (model := str(execution.config.model)) not in prices.stated():
        metering.refuse(execution, prices.missing(model))
    metering.check(execution, can_wait=False)


def _setup(execution: Execution, prepared: events.Prepared, parts: list[Any], tools: toolbox.Toolbox) -> line.Message:
    config, voice = execution.config, execution.config.voice_config
    assert voice is not None
    if any("text" not in part for part in parts):
        raise RunFailed("A call takes no files. Give it only text in the payload and in `before`.")
    instructions = [prepared.system_prompt]
    instructions += [f"Speak this language unless the caller uses another: {voice.language}"] if voice.language else []
    instructions += [f"Open the call with exactly these words: {voice.greeting}"] if voice.greeting else []
    transcript = conversation_history.begin(execution.state, "", parts)
    history = "\n".join(map(as_record, transcript.sent()[:-1]))
    if len(history) > MAX_HISTORY_CHARS:
        history = history[-MAX_HISTORY_CHARS:].partition("\n")[2]
    earlier = f"Earlier calls of this session, for reference:\n{history}\n\n" if history else ""
    # Gemini Live takes JSON Schema too, and this dialect renames no property.
    offered = Tools(tools.definitions(), "openai").definitions
    setup = line.Setup(
        model=str(config.model),
        instructions="\n\n".join(instructions),
        opening=f"{earlier}A call begins. Its details:\n" + "\n".join(part["text"] for part in parts),
        tools=[tool["function"] for tool in offered] + [_HANG_UP] * voice.hang_up_allowed,
        temperature=config.temperature,
        voice_config=voice.model_dump(),
    )
    if not line.fits(message := asdict(setup)):
        raise RunFailed(f"A call's prompt, payload and tools may take {line.MAX_MESSAGE_BYTES:,} bytes together")
    return message


def _next_reports(execution: Execution) -> list[line.Message]:
    run, look_at = execution.run, time.time() + line.BEAT_SECONDS
    while not (reports := line.reports(run.run_id, len(execution.state.call_events))):
        if time.time() >= look_at:
            look_at = time.time() + line.BEAT_SECONDS
            seen_at = line.last_seen(run.run_id)
            if seen_at is None and time.time() > run.created_at + line.TOKEN_SECONDS + line.BEAT_SECONDS:
                raise RunFailed("The caller never connected to the voice service")
            if seen_at and time.time() > seen_at + line.LAPSE_SECONDS:
                raise RunFailed("The voice service was lost during the call")
            # A hand-over goes unnoticed now, and would delay a tool later.
            execution.record(None)
            execution.reserve()
        execution.stopping.wait(POLL_SECONDS)
        execution.check()
    return reports


def _act(execution: Execution, tools: toolbox.Toolbox) -> events.CallEnded | None:
    """Do what the latest report asks for. Safe to repeat."""
    state, voice = execution.state, execution.config.voice_config
    number = len(state.call_events)
    match event := state.call_events[-1]:
        case events.CallEnded():
            return event
        case events.KeyPressed():
            # A deployment may have removed the key since the call began.
            if voice and event.key in voice.keypad:
                tools.run(f"key{number}", [{"function": {"name": voice.keypad[event.key]}}])
            line.give_results(execution.run.run_id, number, [], transfers=bool(state.transfer_to))
        case events.ModelReplied() if requested := event.message.get("tool_calls"):
            in_a_row = sum(1 for _ in takewhile(lambda reply: "tool_calls" in reply.message, reversed(state.replies)))
            if in_a_row >= execution.config.max_iterations:
                raise RunFailed(f"The model still wanted tools after max_iterations ({in_a_row}) replies in a row")
            finished = tools.run(len(state.replies) - 1, requested)
            results = [_as_heard(call, result) for call, result in zip(requested, finished, strict=True)]
            fitting = [result if line.fits(result, len(results)) else _TOO_LARGE for result in results]
            line.give_results(execution.run.run_id, number, fitting, transfers=bool(state.transfer_to))
    return None


def _as_heard(call: events.Json, finished: events.ToolFinished) -> str:
    if finished.files:
        return jsontext.dumps({"result": finished.result, "files": "left out, since a call takes none"})
    return str(messages.tool_results([call], [finished])[0]["content"])


def _output(state: RunState) -> events.Json:
    transcript: list[events.Json] = []
    ended_by = None
    for event in state.call_events:
        match event:
            case events.CallerSpoke():
                transcript.append({"role": "user", "text": event.text})
            case events.KeyPressed():
                transcript.append({"role": "keypad", "text": event.key})
            case events.ModelReplied() if event.message.get("content"):
                cut = {"interrupted": True} if event.finish_reason == "interrupted" else {}
                transcript.append({"role": "assistant", "text": event.message["content"], **cut})
            case events.PlaybackCut():
                next((said for said in reversed(transcript) if said["role"] == "assistant"), {})["interrupted"] = True
            case events.CallEnded():
                ended_by = event.by
    is_put_through = state.transfer_to and ended_by != "caller" and not state.cancel
    transfer = {"transferred_to": state.transfer_to} if is_put_through else {}
    return {"transcript": transcript, "ended_by": ended_by, **transfer}
