"""Stores environments. Every session gets the same sandbox, so only the default configuration is accepted."""

import json
import uuid
from typing import Literal

from pydantic import Field

from stretto.base import jsontext
from stretto.base.errors import InvalidInput, NotFound
from stretto.cloud import dynamo
from stretto.cloud.dynamo import RUNS, Item
from stretto.features.sessions.wire import bodies, paging
from stretto.features.sessions.wire.bodies import Body, Description, Json, Metadata, Name, Unsupported
from stretto.runs import audit
from stretto.runs.journal.state import iso

_MANAGERS = ("apt", "cargo", "gem", "go", "npm", "pip")
_CONFIG = {
    "type": "cloud",
    "networking": {"type": "unrestricted"},
    "packages": {"type": "packages", **{manager: [] for manager in _MANAGERS}},
}


class Networking(Body):
    type: Literal["unrestricted"]


class Packages(Body):
    type: Literal["packages"] = "packages"
    apt: Unsupported = None
    cargo: Unsupported = None
    gem: Unsupported = None
    go: Unsupported = None
    npm: Unsupported = None
    pip: Unsupported = None


class Config(Body):
    type: Literal["cloud"]
    networking: Networking | None = None
    packages: Packages | None = None


class Environment(Body):
    name: Name
    description: Description | None = None
    metadata: Metadata = {}
    scope: Literal["organization"] = "organization"
    config: Config | None = Field(default=None, exclude=True)


def create(body: Json, by: str) -> Json:
    environment_id, now = f"env_{uuid.uuid4().hex}", paging.now()
    item = {"id": environment_id, "details": _read(body), "created_at": now, "updated_at": now}
    write = RUNS.put(_key(environment_id) | item | paging.listed_as("environment", environment_id, now))
    dynamo.apply(write, audit.entry(by, "environment.create", environment_id))
    return _view(item)


def load(environment_id: str) -> Json:
    return _view(_item(environment_id))


def update(environment_id: str, body: Json, by: str) -> Json:
    while True:
        if (item := _item(environment_id)).get("archived_at"):
            raise InvalidInput(f"The environment {environment_id} is archived")
        changes = {"details": _read(bodies.patched(json.loads(item["details"]), body)), "updated_at": paging.now()}
        write = RUNS.update(_key(environment_id), changes, "#details = :seen", seen=item["details"])
        logged = (
            [audit.entry(by, "environment.update", environment_id)] if changes["details"] != item["details"] else []
        )
        if dynamo.apply_if_possible(write, *logged):
            return _view(item | changes)


def archive(environment_id: str, by: str) -> Json:
    _item(environment_id)
    is_open = "attribute_exists(pk) AND attribute_not_exists(#archived_at)"
    write = RUNS.update(_key(environment_id), {"archived_at": paging.now()}, is_open)
    dynamo.apply_if_possible(write, audit.entry(by, "environment.archive", environment_id))
    return load(environment_id)


def delete(environment_id: str, by: str) -> Json:
    _item(environment_id)
    dynamo.apply(RUNS.delete(_key(environment_id)), audit.entry(by, "environment.delete", environment_id))
    return {"type": "environment_deleted", "id": environment_id, "environment_id": environment_id}


def list_environments(limit: int, page: str | None, include_archived: bool) -> Json:
    def view(item: Item) -> Json | None:
        return _view(item) if include_archived or not item.get("archived_at") else None

    return paging.page_of(paging.listed("environment", page, limit, view), limit)


def _read(body: Json) -> str:
    return jsontext.dumps(bodies.read(Environment, body).model_dump())


def _view(item: Item) -> Json:
    times = {name: iso(item.get(name)) for name in ("created_at", "updated_at", "archived_at")}
    return {"type": "environment", "id": item["id"], **json.loads(item["details"]), "config": _CONFIG, **times}


def _item(environment_id: str) -> Item:
    if item := RUNS.get(_key(environment_id[:100])):
        return item
    raise NotFound(f"There is no environment {environment_id[:100]!r}")


def _key(environment_id: str) -> Item:
    return {"pk": f"environment#{environment_id}", "sk": "environment"}
