"""Streams a user's thread: its runs in the order of their events, each as one AG-UI run or, if it waited, several."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import Self

from ag_ui import core as ag

from stretto.base.errors import Conflict, NotFound
from stretto.features.streams import reply_events, snapshots
from stretto.features.streams.audience import Audience
from stretto.features.streams.following import Follower
from stretto.features.streams.position import Position, unknown_id
from stretto.runs import records
from stretto.runs.conversations import conversation_queue, run_log
from stretto.runs.journal import events
from stretto.runs.journal.journal import Journal
from stretto.runs.records import Run

# How many of its newest runs a thread replays.
MAX_RUNS = 100
# Lambda is not told when a client leaves, so a stream waits only this long for a run that is queued.
QUEUED_SECONDS = 20


@dataclass
class Cursor:
    """How much of a thread a client has had. As text, it is the id of a server-sent event."""

    # The number of the first run of which it has had nothing.
    next: int
    # By number, the earlier runs whose end it has not had.
    unfinished: dict[int, Position] = field(default_factory=dict)

    def __str__(self) -> str:
        return "_".join([str(self.next), *(f"{number}.{at}" for number, at in self.unfinished.items())])

    @classmethod
    def parse(cls, text: str) -> Self:
        first, *runs = text.split("_")
        parts = [run.partition(".") for run in runs]
        numbers = [first, *(number for number, _, _ in parts)]
        if len(runs) > 2 * MAX_RUNS or not all(n.isascii() and n.isdecimal() and len(n) < 10 for n in numbers):
            raise unknown_id()
        return cls(int(first), {int(number): Position.parse(at) for number, _, at in parts})


class Thread:
    def __init__(self, connector_key: str, user_id: str, thread_id: str, audience: Audience) -> None:
        self.id = thread_id
        # The conversation's id. It includes the user's, so no user can name another's thread.
        self.session_id = records.derived_id("chat", connector_key, user_id, thread_id)
        self.audience = audience

    def recent_runs(self) -> Iterator[tuple[int, str]]:
        return islice(run_log.newest_first(self.session_id), MAX_RUNS)

    def newest_number(self) -> int:
        if newest := next(self.recent_runs(), None):
            return newest[0]
        raise NotFound(f"There is no thread {self.id!r}")

    def replay(self, last_event_id: str | None, deadline: float) -> tuple[Iterator[ag.BaseEvent | None], Cursor]:
        """Return the events after that id, which end when no run is at work, and the cursor that they move."""
        newest = self.newest_number()
        cursor = Cursor.parse(last_event_id) if last_event_id else Cursor(1)
        if cursor.next > newest + 1:
            raise unknown_id()
        cursor.next = max(cursor.next, newest + 1 - MAX_RUNS, 1)
        return _Replay(self, cursor).events(deadline), cursor

    def resumed(self, known: Cursor | None, run: Run, start: Position, *, is_new: bool) -> tuple[Cursor, int]:
        """Add a run to what a client has had of the thread. Return that cursor, and the run's number."""
        number = next((number for number, run_id in self.recent_runs() if run_id == run.run_id), None)
        if number is None or run.erasing:
            raise Conflict("This message was sent before, and its run is no longer in the thread. Use a new id or key.")
        # A cursor that is ahead of a new run is of a thread that was deleted.
        if not known or known.next <= number - MAX_RUNS or (is_new and known.next > number):
            known = Cursor(number, self._still_to_come(before=number))
        if number >= known.next:
            known.unfinished |= {unseen: Position() for unseen in range(known.next, number)} | {number: start}
            known.next = number + 1
        elif number not in known.unfinished:
            # The client has had all of it, so it gets only the last event again.
            known.unfinished[number] = Position(max(len(Journal(run).stored), 1))
        return known, number

    def _still_to_come(self, before: int) -> dict[int, Position]:
        """Return the earlier runs that have not ended, for a client that does not say what it has had."""
        unfinished, found = set(conversation_queue.members(self.session_id)), {}
        for number, run_id in takewhile(lambda _: unfinished, self.recent_runs()):
            if number < before and run_id in unfinished:
                found[number] = after_last_wait(Journal(records.load(run_id)))
            unfinished.discard(run_id)
        return found


class _Replay:
    def __init__(self, thread: Thread, cursor: Cursor) -> None:
        self._thread, self._cursor = thread, cursor
        found = {number: self._follower(number, at) for number, at in cursor.unfinished.items()}
        self._followers = {number: follower for number, follower in found.items() if follower}
        cursor.unfinished = {number: follower.position for number, follower in self._followers.items()}
        self._whole_runs: dict[int, snapshots.Messages] = {}

    def events(self, deadline: float) -> Iterator[ag.BaseEvent | None]:
        cursor, followers = self._cursor, self._followers
        upcoming: Follower | None = None
        while True:
            while not upcoming and run_log.run_id_at(self._thread.session_id, cursor.next):
                # Without one, the run was erased.
                cursor.next += not (upcoming := self._follower(cursor.next, Position()))
            waiting = followers | ({cursor.next: upcoming} if upcoming else {})
            if not (due := {number: when for number, run in waiting.items() if (when := _due_at(run)) is not None}):
                return
            if (number := min(due, key=due.__getitem__)) == cursor.next and upcoming:
                followers[number], cursor.unfinished[number] = upcoming, upcoming.position
                cursor.next, upcoming = number + 1, None
            yield from one_run(follower := followers[number], cursor, number, deadline)
            if follower.has_ended:
                del followers[number]
            elif follower.position.is_open:
                return
            for other in followers.values():
                other.catch_up()

    def _follower(self, number: int, at: Position) -> Follower | None:
        run_id = run_log.run_id_at(self._thread.session_id, number)
        if not (run := records.find(run_id) if run_id else None) or run.erasing:
            return None
        follower = Follower(run, self._thread.audience, at, thread_id=self._thread.id)
        follower.echo, follower.other_messages = _users_message, self._messages_sent
        return follower

    def _messages_sent(self) -> snapshots.Messages:
        messages: snapshots.Messages = {}
        for number in range(max(self._cursor.next - MAX_RUNS, 1), self._cursor.next):
            if number not in self._followers and number not in self._whole_runs:
                ended = self._follower(number, Position())
                self._whole_runs[number] = ended.messages(everything=True) if ended else {}
            messages |= self._followers[number].messages() if number in self._followers else self._whole_runs[number]
        return messages


def one_run(follower: Follower, cursor: Cursor, number: int, deadline: float) -> Iterator[ag.BaseEvent | None]:
    """Yield a run's events until it has ended or parked."""

    def is_parked() -> bool:
        return follower.is_pending or follower.parked_seconds > QUEUED_SECONDS

    for event in follower.follow(deadline, is_parked):
        if follower.has_ended:
            cursor.unfinished.pop(number, None)
        yield event
    if is_parked():
        yield from follower.finish_for_now()
    elif not follower.has_ended:
        # Time is up. An open AG-UI run tells the client to ask again.
        yield from follower.open()


def after_last_wait(journal: Journal, approval_id: str | None = None) -> Position:
    """Return the position after the run's last wait for a person, or the last in which that request was open."""
    entries = 1
    for number, event in enumerate(journal.stored, 2):
        if isinstance(event, events.ApprovalDecided) and event.approval_id == approval_id:
            break
        if isinstance(event, events.Paused) and event.awaits_person:
            entries = number
    return Position(entries)


def _due_at(follower: Follower) -> float | None:
    """Order the runs that have something to send, or soon will. An open AG-UI run must be finished first."""
    if follower.position.is_open:
        return 0
    if not follower.position.entries:
        # A message that was queued comes where it was answered, after any outcome that it waited behind.
        turn = follower.journal.state.session
        return turn.at if turn else follower.run.ended_at or time.time()
    is_at_work = not (follower.has_ended or follower.is_pending or follower.parked_seconds > QUEUED_SECONDS)
    return follower.next_at or (time.time() if is_at_work else None)


def _users_message(follower: Follower) -> list[ag.BaseEvent]:
    run, payload = follower.run, follower.payload or {}
    start, *rest = reply_events.whole(run.message_id or f"{run.run_id}-request", payload.get("message", ""), "user")
    start.metadata = {"files": [file.get("name") for file in payload["files"]]} if payload.get("files") else None
    return [start, *rest]
