"""Follows a run to its end. Polls say how it stands, and its stream brings the text as it is written."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from stretto_infra.api_client import ApiClient
from stretto_infra.cli.common import say
from stretto_infra.cli.watching import progress
from stretto_infra.cli.watching.live_text import LiveText, says_the_same
from stretto_infra.cli.watching.run_events import Event, RunEvents

Run = dict[str, Any]
_FIRST_POLL_SECONDS = 0.2
# With any other wait the run is parked, and a stream would hold a Lambda instance for nothing.
_AT_WORK = ("worker", "model", "tool")


def run_path(run_id: str) -> str:
    return f"/v1/runs/{quote(run_id.strip(), safe='') or '-'}"


class Watch:
    """Shows the text alone. Without `is_live` it opens no stream, so the model does not stream either."""

    def __init__(self, api: ApiClient, run_id: str, *, is_live: bool) -> None:
        self.text = LiveText()
        self._api, self._path, self._is_live = api, run_path(run_id), is_live
        self._events = RunEvents(api, self._path)

    def until_end(self, slowest_poll: float, attend: Callable[[Run], object] = lambda _: None) -> Run:
        """Return the ended run. `attend` is called between polls, when it may print and ask."""
        events, pause, was_held = self._events, _FIRST_POLL_SECONDS, False
        try:
            while not (run := self._poll())["ended_at"]:
                # A question must come after the words that lead up to it.
                lags = events.is_connected and not events.approvals.issuperset(progress.pending_approvals(run))
                is_at_work = not run.get("waiting_for") or run["waiting_for"]["type"] in _AT_WORK
                if self._is_live and is_at_work:
                    events.connect()
                if not (lags or (self.text.is_writing and is_at_work)):
                    self.text.end_line()
                    self._show_run(run)
                    if run.get("held") and not was_held:
                        say("Waiting for a budget that is used up.", fg="yellow")
                    was_held = bool(run.get("held"))
                    attend(run)
                for event in events.take(pause := min(pause * 1.2, slowest_poll), lambda: self.text.is_writing):
                    self._show_event(event)
            for event in events.rest() if self._needs_rest else ():
                self._show_event(event)
        finally:
            self.text.end_line()
        self._show_run(run)
        return run

    @property
    def _needs_rest(self) -> bool:
        """Whether to read the stream to its end, which completes or takes back what is on the screen."""
        return self.text.has_begun

    def _poll(self) -> Run:
        run: Run = self._api.get(self._path)
        return run

    def _show_run(self, run: Run) -> None:
        pass

    def _show_event(self, event: Event) -> None:
        self.text.show(event)


class StepWatch(Watch):
    """Also shows each step and log line."""

    def __init__(self, api: ApiClient, run_id: str, *, is_live: bool) -> None:
        super().__init__(api, run_id, is_live=is_live)
        self._progress = progress.Progress(shows_answers=not is_live)
        self._is_first = True
        self.text.before_reply = lambda: self._progress.show(self._poll())

    def show_unseen_reply(self, run: Run) -> None:
        """Show the model's last reply if neither the stream nor the output has it, as when middleware rewrote it."""
        for reply in progress.replies(run)[-1:] if self._is_live else ():
            if not (self.text.has_shown(reply) or says_the_same(reply, run["output"])):
                say(f"The model's last reply: {progress.short(reply)}")

    def _show_run(self, run: Run) -> None:
        if self._is_first:
            self.text.old_replies, self._is_first = progress.replies(run), False
        self._progress.show(run)


class ToolWatch(Watch):
    """Also names the tools and agents at work, for a run that was started just now."""

    _call = ""

    def until_end(self, slowest_poll: float, attend: Callable[[Run], object] = lambda _: None) -> Run:
        if self._is_live:
            self._events.connect()
        return super().until_end(slowest_poll, attend)

    @property
    def _needs_rest(self) -> bool:
        return self._is_live

    def _show_event(self, event: Event) -> None:
        super()._show_event(event)
        match event:
            case {"type": "TOOL_CALL_START"}:
                self._call = event["toolCallName"]
            case {"type": "TOOL_CALL_ARGS"}:
                say(f"  {self._call} {progress.short(event['delta'])}", fg="bright_black")
            case {"type": "TOOL_CALL_RESULT", "metadata": {"failure": _}}:
                say(f"  -> {progress.short(event['content'])}", fg="red")
            case {"type": "SUBAGENT_STARTED"}:
                say(f"  {event['name']} is at work", fg="bright_black")
