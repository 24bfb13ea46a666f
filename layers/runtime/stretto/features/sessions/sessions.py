"""Creates, updates, archives and lists sessions, and builds the API's session and thread objects."""

import contextlib
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Annotated, Literal, get_args

from pydantic import Field

from stretto.base import jsontext
from stretto.base.errors import Conflict, InvalidInput, NotFound
from stretto.cloud import blobs
from stretto.cloud.dynamo import RUNS, Item
from stretto.features.sessions import changes, stored, threads, user_events
from stretto.features.sessions.changes import Change
from stretto.features.sessions.saved import agents, definitions, environments, rosters
from stretto.features.sessions.stored import Details, Head, Tally, Thread
from stretto.features.sessions.wire import bodies, paging
from stretto.features.sessions.wire.bodies import Body, Id, Json, Metadata, Unsupported
from stretto.features.sessions.wire.event_bodies import MAX_MESSAGES, Message
from stretto.features.sessions.wire.paging import TimeRange
from stretto.runs import audit, listing, records
from stretto.runs.journal.state import iso

Status = Literal["idle", "running", "rescheduling", "terminated"]
STATUSES: tuple[str, ...] = get_args(Status)
_DEFINED = ("name", "model", "description", "system", "tools", "mcp_servers", "skills", "execution_identity")
_BACKWARDS = "back_"


class Overrides(Body):
    type: Literal["agent_with_overrides"]
    id: Id
    version: Annotated[int, Field(ge=1)] | None = None
    # Checked as part of the agent that results.
    model: object = None
    system: object = None
    tools: object = None
    mcp_servers: object = None
    skills: object = None


_Chosen = Annotated[rosters.Reference | Overrides, Field(discriminator="type")]


class Labels(Body):
    title: Annotated[str, Field(max_length=500)] | None = None
    metadata: Metadata = {}
    vault_ids: Unsupported = None


class NewSession(Labels):
    agent: Annotated[_Chosen, rosters.or_id(_Chosen)]
    environment_id: Id
    initial_events: Annotated[list[Message], Field(max_length=MAX_MESSAGES)] = []
    resources: Unsupported = None
    async_tools: rosters.Disabled | None = None


def create(body: Json, idempotency_key: str | None, traceparent: str | None) -> Json:
    new = bodies.read(NewSession, body)
    session_id = stored.new_id("sesn", "session", idempotency_key) if idempotency_key else stored.new_id("sesn")
    if idempotency_key:
        with contextlib.suppress(NotFound):
            return view(Head.read(session_id))
        if RUNS.get(records.key(session_id)):
            raise Conflict("The session that had this Idempotency-Key has been erased. Use a new key.")
    if environments.load(new.environment_id)["archived_at"]:
        raise InvalidInput(f"The environment {new.environment_id} is archived")
    written = body["agent"] if isinstance(new.agent, Overrides) else {}
    agent = _snapshot(new.agent.id, new.agent.version, {name: written[name] for name in _DEFINED if name in written})
    now = paging.now()
    details = Details(
        environment_id=new.environment_id,
        stored_agent=blobs.store(session_id, jsontext.dumps(agent), 8 * records.INLINE_BYTES),
        title=new.title,
        metadata=new.metadata,
    )

    def decide(change: Change) -> None:
        change.details = details
        change.writes.append(details.saved(session_id))
        change.add_thread(change.head.primary, agent)
        if new.initial_events:
            user_events.deliver({stored.new_id("sevt"): message for message in new.initial_events}, traceparent, change)

    head = Head(
        id=session_id,
        agent_id=agent["id"],
        agent_version=agent["version"],
        primary=stored.new_id("sthr"),
        created_at=now,
        updated_at=now,
    )
    return view(changes.apply(head, decide).head)


def update(session_id: str, body: Json, by: str) -> Json:
    def decide(change: Change) -> None:
        details = Details.read(session_id)
        before = {"title": details.title, "metadata": details.metadata}
        labels = bodies.read(Labels, bodies.patched(before, body)).model_dump()
        if changed := {name: value for name, value in labels.items() if value != before[name]}:
            if change.head.archived_at:
                raise InvalidInput(f"The session {session_id} is archived")
            vars(details).update(labels)
            change.writes += [details.saved(session_id), audit.entry(by, "session.update", session_id)]
            change.emit(change.head.primary, {"type": "session.updated", **changed})

    return view(changes.apply(session_id, decide).head)


def archive(session_id: str, by: str | None = None) -> Head:
    """Archive a session that is not running, and cancel the turns that wait for an answer."""
    stopped: list[str] = []

    def decide(change: Change) -> None:
        head = change.head
        if head.status == "running":
            raise InvalidInput("This session is running. Interrupt it, or wait until it is idle.")
        if not head.archived_at:
            stopped[:] = threads.interrupt(change, threads.busy(change))
            head.archived_at = change.now
            change.writes += audit.entries(by, "session.archive", session_id)
            change.emit(head.primary, {"type": "session.status_terminated"})

    head = changes.apply(session_id, decide).head
    threads.cancel(stopped)
    return head


def view(head: Head) -> Json:
    details = Details.read(head.id)
    return {
        "type": "session",
        "id": head.id,
        "status": head.status,
        "agent": details.agent,
        **{name: getattr(details, name) for name in ("environment_id", "title", "metadata")},
        **{name: [] for name in ("resources", "vault_ids", "outcome_evaluations")},
        "async_tools": {"type": "disabled"},
        "open_requests": len(head.requests),
        "last_stop_reason": head.last_stop,
        **_figures(head, head.archived_at),
    }


def thread_view(head: Head, agent: Json, thread: Thread) -> Json:
    return {
        "type": "session_thread",
        "id": thread.id,
        "session_id": head.id,
        "parent_thread_id": None if thread.id == head.primary else head.primary,
        "status": thread.status(head),
        "agent": agent_of(agent, thread.agent_id),
        "agent_name": thread.agent_name,
        "interrupted": thread.interrupted,
        **_figures(thread, thread.archived_at or head.archived_at),
    }


def agent_of(session_agent: Json, agent_id: str) -> Json:
    agent = next(a for a in (session_agent, *rosters.members(session_agent["multiagent"])) if a["id"] == agent_id)
    return {name: value for name, value in agent.items() if name != "multiagent"}


def list_threads(head: Head, limit: int, page: str | None, statuses: Sequence[str]) -> Json:
    listing.check_cursor(page, r"[0-9]{1,4}")
    agent, after = Details.read(head.id).agent, int(page or -1)
    entries = (
        (str(thread.number), thread_view(head, agent, thread) if thread.status(head) in statuses else None)
        for thread in stored.threads_of(head.id)[after + 1 :]
    )
    return paging.page_of(entries, limit)


def list_sessions(
    limit: int,
    page: str | None,
    created: TimeRange,
    include_archived: bool,
    agent_id: str | None,
    agent_version: int | None,
    statuses: Sequence[str],
    order: str,
    reaches: Callable[[str], bool],
) -> Json:
    listing.check_agent_name(agent_id)

    def shown(item: Item) -> Json | None:
        head = Head.from_item(item)
        wanted = head.status in statuses and agent_version in (None, head.agent_version) and not head.deleted
        hidden = (head.archived_at and not include_archived) or not reaches(head.agent_id)
        return view(head) if wanted and not hidden and created.includes(head.created_at) else None

    backwards, oldest_first = (page or "").startswith(_BACKWARDS), order == "asc"
    cursor = (page or "").removeprefix(_BACKWARDS) or None
    entries = paging.listed(
        stored.KIND, cursor, limit, shown, only_agent=agent_id, oldest_first=oldest_first ^ backwards
    )
    first = next(entries, None)
    found = paging.page_of(chain([first] if first else [], entries), limit)
    behind = first[0] if first and cursor else None
    if backwards:
        further = found["next_page"] and _BACKWARDS + found["next_page"]
        return {"data": found["data"][::-1], "next_page": behind, "prev_page": further}
    return found | {"prev_page": behind and _BACKWARDS + behind}


def _snapshot(agent_id: str, version: int | None, overrides: Json) -> Json:
    agent = agents.load(agent_id, version)
    if agent["archived_at"]:
        raise InvalidInput(f"The agent {agent_id} is archived")
    if overrides and not agents.is_saved(agent_id):
        raise InvalidInput(f"agent.{next(iter(overrides))}: an agent of the project cannot be overridden")
    if overrides:
        defined = {name: agent[name] for name in _DEFINED} | overrides
        agent |= definitions.read(defined, has_roster=bool(rosters.members(agent["multiagent"])))

    def plain(found: Json) -> Json:
        return {name: found[name] for name in ("type", "id", "version", *_DEFINED)}

    def written_out(member: Json) -> Json:
        is_itself = member["id"] == agent_id
        return plain(agent if is_itself else rosters.load_member(member["id"], member["version"], agents.load))

    return plain(agent) | {"multiagent": rosters.mapped(agent["multiagent"], written_out)}


def _figures(tally: Tally, archived_at: float | None) -> Json:
    now = archived_at or paging.now()
    active = {"active_seconds": tally.active_until(now)}
    tokens = {name: getattr(tally, name) for name in ("input_tokens", "output_tokens", "cache_read_input_tokens")}
    # Stretto asks only for the cache's default lifetime.
    written = {"ephemeral_5m_input_tokens": tally.cache_creation_input_tokens, "ephemeral_1h_input_tokens": 0}
    return {
        "usage": {**tokens, **active, "cache_creation": written},
        "stats": active | {"duration_seconds": round(max(0, now - tally.created_at), 3)},
        "created_at": iso(tally.created_at),
        "updated_at": iso(tally.updated_at),
        "archived_at": iso(archived_at),
    }
