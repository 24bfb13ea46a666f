"""Agents: those saved through the API, with their versions, and the project's own, whose id is their name."""

import uuid
from collections.abc import Callable, Iterator
from itertools import chain

from stretto.base import jsontext
from stretto.base.errors import Conflict, InvalidInput, NotFound
from stretto.cloud import blobs, dynamo
from stretto.cloud.dynamo import RUNS, Item, Write
from stretto.features.sessions.saved import definitions, rosters
from stretto.features.sessions.wire import bodies, paging
from stretto.features.sessions.wire.bodies import Json
from stretto.features.sessions.wire.paging import Entry, TimeRange
from stretto.project.compiled import manifest
from stretto.project.schema import arrival
from stretto.project.schema.arrival import SAVED_AGENT_ID
from stretto.runs import audit, listing, records
from stretto.runs.journal.state import iso

MAX_VERSION = 999_999_999
_PROJECT_CURSOR = "project_"


def is_saved(agent_id: str) -> bool:
    return bool(SAVED_AGENT_ID.fullmatch(agent_id))


def create(body: Json, by: str) -> Json:
    agent_id, now = f"agent_{uuid.uuid4().hex}", paging.now()
    head = {**_key(agent_id), "id": agent_id, "version": 1, "created_at": now}
    version = _version_item(agent_id, 1, _read(body, None, rosters.reference(agent_id, 1)), now)
    dynamo.apply(
        RUNS.put(head | paging.listed_as("agent", agent_id, now)), version, audit.entry(by, "agent.create", agent_id)
    )
    return load(agent_id)


def load(agent_id: str, version: int | None = None) -> Json:
    if not is_saved(agent_id) and version in (None, 1):
        return _of_project(agent_id)
    head = _head(agent_id) if is_saved(agent_id) else {"version": 1}
    if version and version > head["version"]:
        raise NotFound(f"The agent {agent_id[:100]!r} has no version {version}")
    return _view(head, _version(agent_id, version or head["version"]))


def update(agent_id: str, body: Json, by: str) -> Json:
    expected = body.get("version")
    if not (expected is None or type(expected) is int):
        raise InvalidInput("version must be a whole number")
    patch = {name: value for name, value in body.items() if name != "version"}
    while True:
        head = _changeable(agent_id)
        if head.get("archived_at"):
            raise InvalidInput(f"The agent {agent_id} is archived")
        if expected not in (None, current := head["version"]):
            raise Conflict(f"The agent is at version {current}, not {expected}")
        stored = blobs.load(_version(agent_id, current)["definition"])
        if _read(patch, stored, rosters.reference(agent_id, current)) == stored:
            return load(agent_id)
        definition = _read(patch, stored, rosters.reference(agent_id, current + 1))
        unchanged = "#version = :seen AND attribute_not_exists(#archived_at)"
        advance = RUNS.update(_key(agent_id), {"version": current + 1}, unchanged, seen=current)
        version = _version_item(agent_id, current + 1, definition, paging.now())
        if dynamo.apply_if_possible(advance, version, audit.entry(by, "agent.update", agent_id)):
            return load(agent_id, current + 1)


def archive(agent_id: str, by: str) -> Json:
    _changeable(agent_id)
    write = RUNS.update(_key(agent_id), {"archived_at": paging.now()}, "attribute_not_exists(#archived_at)")
    dynamo.apply_if_possible(write, audit.entry(by, "agent.archive", agent_id))
    return load(agent_id)


def list_agents(
    limit: int, page: str | None, created: TimeRange, include_archived: bool, reaches: Callable[[str], bool]
) -> Json:
    """List saved agents, newest first, and then the project's."""

    def view(head: Item) -> Json | None:
        wanted = created.includes(head["created_at"]) and (include_archived or not head.get("archived_at"))
        return _view(head, _version(head["id"], head["version"])) if wanted and reaches(head["id"]) else None

    in_project = bool(page and page.startswith(_PROJECT_CURSOR))
    cursors = {
        _PROJECT_CURSOR + name: name for name in filter(reaches, manifest.index().llm_agents) if created.includes(0)
    }
    own = ((cursor, _of_project(name)) for cursor, name in cursors.items() if not in_project or cursor > str(page))
    return paging.page_of(own if in_project else chain(paging.listed("agent", page, limit, view), own), limit)


def list_versions(agent_id: str, limit: int, page: str | None) -> Json:
    listing.check_cursor(page, r"[1-9][0-9]{0,8}")

    def versions() -> Iterator[Entry]:
        if not is_saved(agent_id):
            yield "1", _of_project(agent_id)
            return
        head = _head(agent_id)
        for number in range(min(head["version"], int(page or MAX_VERSION) - 1), 0, -1):
            yield str(number), _view(head, _version(agent_id, number))

    return paging.page_of(versions(), limit)


def _read(body: Json, stored: Json | None, own: Json) -> Json:
    multiagent = rosters.read(body, stored and stored["multiagent"], own, load)
    merged = bodies.patched(stored, body) if stored else body
    fields = {name: value for name, value in merged.items() if name not in rosters.FIELDS}
    return definitions.read(fields, has_roster=bool(rosters.members(multiagent))) | {"multiagent": multiagent}


def _view(head: Item, version: Item) -> Json:
    definition: Json = blobs.load(version["definition"])
    return {
        **rosters.reference(head["id"], version["version"]),
        **definition,
        "callable_agents": rosters.members(definition["multiagent"]),
        "created_at": iso(head["created_at"]),
        "updated_at": iso(version["created_at"]),
        "archived_at": iso(head.get("archived_at")),
    }


def _of_project(name: str) -> Json:
    """Show a project's agent, less its tools and servers: they have no form here, and a URL may name a secret."""
    arrival.refuse_voice(name)
    config = manifest.agent(name).config
    if config.type != "llm":
        raise InvalidInput(f"'{name}' is a {config.type} agent, and only an LLM agent can be in a session")
    members = [rosters.reference(member, 1) for member in config.callable_agents]
    return {
        **rosters.reference(name, 1),
        "name": name,
        "model": {"id": config.model},
        "description": config.description,
        "system": config.system_prompt,
        "tools": [],
        "mcp_servers": [],
        "skills": [{"type": "custom", "skill_id": skill, "version": "latest"} for skill in config.skills],
        "metadata": {},
        "execution_identity": {"type": "service_account"},
        "multiagent": {"type": "coordinator", "agents": members} if members else None,
        "callable_agents": members,
        "created_at": iso(0),
        "updated_at": iso(0),
        "archived_at": None,
    }


def _changeable(agent_id: str) -> Item:
    if not is_saved(agent_id):
        manifest.agent(agent_id)
        raise InvalidInput(f"'{agent_id}' belongs to the project. Change its YAML, and deploy.")
    return _head(agent_id)


def _head(agent_id: str) -> Item:
    if head := RUNS.get(_key(agent_id)):
        return head
    raise NotFound(f"There is no agent {agent_id!r}")


def _version(agent_id: str, number: int) -> Item:
    item = RUNS.get(_key(agent_id, f"version#{number:09d}"))
    assert item is not None
    return item


def _version_item(agent_id: str, number: int, definition: Json, now: float) -> Write:
    stored = blobs.store(agent_id, jsontext.dumps(definition), 8 * records.INLINE_BYTES)
    place = _key(agent_id, f"version#{number:09d}")
    return RUNS.put({**place, "version": number, "definition": stored, "created_at": now})


def _key(agent_id: str, part: str = "head") -> Item:
    return {"pk": f"agent#{agent_id}", "sk": part}
