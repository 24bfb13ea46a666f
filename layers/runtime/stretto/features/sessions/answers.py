"""Records a client's tool confirmation or result in the waiting run's journal, so that only the first one counts."""

from collections.abc import Callable
from dataclasses import dataclass

from stretto.base.errors import Conflict, InvalidInput
from stretto.features.sessions import log, narration
from stretto.features.sessions.wire import blocks
from stretto.features.sessions.wire.event_bodies import Confirmation, CustomResult
from stretto.project.compiled import session_tools
from stretto.runs import approvals
from stretto.runs.journal import events
from stretto.runs.journal.journal import Journal
from stretto.runs.records import Run

# Returns the name in which the client decides an approval of the run, or raises if it may not.
Decider = Callable[[Run], str]


@dataclass
class Answer:
    event: Confirmation | CustomResult
    request_id: str
    run_id: str
    call: str
    decider: Decider

    @property
    def event_id(self) -> str:
        return narration.event_id(
            self.run_id, "decision" if isinstance(self.event, Confirmation) else "result", self.call
        )

    def note(self, journal: Journal, *, was_interrupted: bool = False) -> None:
        if isinstance(self.event, Confirmation):
            self._confirm(journal, self.event, journal.run.interrupted or was_interrupted)
        else:
            self._give_result(journal, self.event)

    def _confirm(self, journal: Journal, event: Confirmation, interrupted: bool) -> None:
        call = journal.state.calls[self.call]
        if not call.approval or call.approval.input:
            raise InvalidInput(f"{self.request_id} takes a user.custom_tool_result, not a confirmation")
        allows = event.result == "allow"
        if not (call.decision and call.decision.status == ("approved" if allows else "rejected")):
            if interrupted and not call.decision:
                raise Conflict(f"The turn that asked with {self.request_id} was interrupted")
            decision = "approve" if allows else "reject"
            approvals.note_decision(
                journal, call.approval.approval_id, decision, event.deny_message, by=self.decider(journal.run)
            )

    def _give_result(self, journal: Journal, event: CustomResult) -> None:
        state, content = journal.state, event.as_json()["content"]
        call = state.calls[self.call]
        request = call.approval or call.started
        is_over = bool(call.answer or call.finished or state.outcome or state.cancel)
        if call.approval and call.approval.input:
            if blocks.files_of(content):
                raise InvalidInput(f"{self.request_id} takes only text")
            text = blocks.text_of(content)
            decision = ("reject", text, None) if event.is_error else ("approve", None, text)
            if not (is_over or call.decision):
                approvals.note_decision(journal, call.approval.approval_id, *decision, by=self.decider(journal.run))
        elif not (request and request.tool.startswith(session_tools.CUSTOM)):
            raise InvalidInput(f"{self.request_id} takes a user.tool_confirmation, not a result")
        elif is_over or (call.decision and call.decision.status != "approved"):
            return
        elif call.approval and not call.decision:
            raise Conflict(f"{self.request_id} needs a user.tool_confirmation before its result")
        else:
            answered = events.ToolAnswered(call=self.call, content=content, is_error=event.is_error)
            journal.note(answered, approvals.resuming(journal))


def route(session_id: str, event: Confirmation | CustomResult, decider: Decider) -> Answer:
    request_id = event.tool_use_id if isinstance(event, Confirmation) else event.custom_tool_use_id
    notes = log.notes_on(session_id, request_id)
    if not notes or "call" not in notes:
        raise InvalidInput(f"This session has no event {request_id!r} that asks for an answer")
    if event.session_thread_id not in (None, notes["thread"]):
        raise InvalidInput(f"{request_id} came from the thread {notes['thread']}, not from {event.session_thread_id}")
    return Answer(event, request_id, notes["run_id"], notes["call"], decider)
