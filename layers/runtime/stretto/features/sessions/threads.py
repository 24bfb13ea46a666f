"""Opens, messages, lists, interrupts and archives a session's threads."""

from collections.abc import Iterable, Sequence

from stretto.base.errors import InvalidInput, NotFound
from stretto.cloud import sealing
from stretto.features.sessions import changes, inbox, log, stored
from stretto.features.sessions.changes import Change
from stretto.features.sessions.saved import rosters
from stretto.features.sessions.stored import Details, Head, Thread
from stretto.features.sessions.wire import blocks
from stretto.features.sessions.wire.bodies import Json
from stretto.runs import audit, executions, listing, records
from stretto.runs.ending import control
from stretto.runs.records import Run
from stretto.runs.scheduling import dispatch

MAX_OPEN_THREADS = 25
MAX_THREADS = 1000
# Ends a coordinator and its threads that would keep each other busy for ever.
MAX_SENDS_PER_MESSAGE = 500


def describe_roster(session_id: str) -> Json:
    head, members = Head.read(session_id), rosters.members(Details.read(session_id).agent["multiagent"])
    children = [thread for thread in stored.threads_of(session_id)[1:] if not thread.archived_at]
    return {
        "agents": [{name: member[name] for name in ("id", "name", "description")} for member in members],
        "threads": [
            {"thread_id": t.id, "agent": t.agent_name, "status": "working" if t.id in head.busy else "idle"}
            for t in children
        ],
    }


def send(sender: Run, call: str, agent: str, message: str, thread_id: str | None, sensitive: Sequence[str]) -> str:
    """Send a coordinator's message, and return the id of the thread that got it. A repeated call sends nothing."""
    session_id = sender.thread_of or ""
    event_id = stored.new_id("sevt", sender.run_id, "send", call)
    target = thread_id or stored.new_id("sthr", sender.run_id, call)
    member = _member(Details.read(session_id).agent, agent)

    def decide(change: Change) -> None:
        if log.notes_on(session_id, event_id):
            return
        head, primary = change.head, change.thread(change.head.primary)
        if primary.interrupted or primary.run_id != sender.run_id:
            raise InvalidInput("The message was not sent, since this turn was interrupted")
        if (sends := head.sends_since_message) >= MAX_SENDS_PER_MESSAGE:
            raise InvalidInput(f"{sends} messages were sent since the user last wrote. Report to the user now.")
        head.sends_since_message += 1
        thread = _existing(change, target, member) if thread_id else _open(change, target, member)
        traceparent = sender.trace.for_child(call, is_sampled=sender.traced)
        delivered = inbox.deliver(change, thread, blocks.of(message), traceparent, sensitive=sensitive)
        content = blocks.of(sealing.mask(blocks.text_of(delivered), sensitive))
        sent = {"to_session_thread_id": target, "to_thread_id": target, "to_agent_name": thread.agent_name}
        change.emit(primary.id, {"type": "agent.thread_message_sent", **sent, "content": content}, event_id)
        received = {"from_session_thread_id": primary.id, "from_thread_id": primary.id}
        change.emit(target, {"type": "agent.thread_message_received", **received, "content": content})
        inbox.start_turn(change, thread)

    if not (change := changes.apply(session_id, decide)).events:
        launch_again(change, target)
    return target


def list_turns(thread: Thread, page: str | None, limit: int) -> tuple[list[Run], str | None]:
    """Return a page of the thread's runs, newest first. Their ids follow from the turns' numbers."""
    listing.check_cursor(page, r"[0-9]{1,9}")
    turns = range(min(int(page or thread.turns), thread.turns), 0, -1)
    ids = [thread.run_of(turn) for turn in turns[:limit]]
    found = records.find_many(ids)
    return [found[run_id] for run_id in ids if run_id in found], str(turns[limit]) if len(turns) > limit else None


def launch_again(change: Change, *thread_ids: str) -> None:
    """Launch the threads' turns that have not started, sooner than the sweep would."""
    for run_id in filter(None, {change.thread(thread_id).run_id for thread_id in thread_ids}):
        if not ((run := records.load(run_id)).started_at or run.awaits_key):
            dispatch.launch(run)


def interrupt(change: Change, threads: Iterable[Thread]) -> list[str]:
    """Interrupt threads, and return the runs to `cancel` once that is stored. Waiting messages stay queued."""
    stopped = []
    for thread in threads:
        if thread.run_id:
            thread.wakes, thread.interrupted = 0, True
            stopped.append(thread.run_id)
            change.writes.append(executions.signal(thread.run_id, interrupted=True))
    return stopped


def busy(change: Change) -> list[Thread]:
    return [change.thread(thread_id) for thread_id in change.head.busy]


def cancel(run_ids: Iterable[str]) -> None:
    for run_id in run_ids:
        with dispatch.retried_by_sweep():
            control.cancel(run_id, control.INTERRUPTED)


def archive(session_id: str, thread_id: str, by: str) -> None:
    stopped: list[str] = []

    def decide(change: Change) -> None:
        thread, head = change.thread(thread_id), change.head
        if thread_id == head.primary:
            raise InvalidInput("The primary thread ends with its session. Archive the session.")
        if thread.status(head) == "running":
            raise InvalidInput("This thread is running. Interrupt it, or wait until it is idle.")
        if thread.status(head) == "idle":
            stopped[:] = interrupt(change, [thread])
            head.busy.pop(thread_id, None)
            thread.archived_at, head.open_threads = change.now, head.open_threads - 1
            change.announce(thread, "terminated")
            del head.newest[thread_id]
            change.writes.append(audit.entry(by, "thread.archive", f"{session_id}/{thread_id}"))

    changes.apply(session_id, decide)
    cancel(stopped)


def _member(coordinator: Json, agent: str) -> Json:
    members = rosters.members(coordinator["multiagent"])
    found = [m for m in members if m["id"] == agent] or [m for m in members if m["name"] == agent]
    if len(found) == 1:
        return found[0]
    known = ", ".join(f"{member['name']} (id {member['id']})" for member in members)
    problem = "Several agents have that name, so give the id" if found else f"There is no agent {agent[:100]!r}"
    raise InvalidInput(f"{problem}. You can send to: {known}")


def _existing(change: Change, thread_id: str, member: Json) -> Thread:
    try:
        thread = change.thread(thread_id)
    except NotFound as error:
        raise InvalidInput(f"{error}. Leave thread_id out to open a new one.") from None
    if thread.archived_at or thread.id == change.head.primary:
        raise InvalidInput("That thread takes no messages. Leave thread_id out to open a new one.")
    if thread.agent_id != member["id"]:
        raise InvalidInput(f"That thread belongs to {thread.agent_name}")
    inbox.require_room(thread)
    return thread


def _open(change: Change, thread_id: str, member: Json) -> Thread:
    head = change.head
    if head.open_threads >= MAX_OPEN_THREADS or head.threads >= MAX_THREADS:
        limit = f"{MAX_OPEN_THREADS} threads at a time, and {MAX_THREADS:,} in all"
        raise InvalidInput(f"A session can have {limit}. Pass the thread_id of one that exists.")
    head.open_threads += 1
    created = {"session_thread_id": thread_id, "agent_name": member["name"], "model": member["model"]["id"]}
    change.emit(head.primary, {"type": "session.thread_created", **created})
    return change.add_thread(thread_id, member)
