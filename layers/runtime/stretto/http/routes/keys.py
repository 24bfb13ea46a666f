"""The routes that manage named keys and people's sign-ins, and say who holds a credential."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from stretto.cloud.dynamo import Item
from stretto.features.access import keys, names, people
from stretto.http.auth import ROLES, Permission, Role
from stretto.http.inputs import Input, Paged, Query, one_of
from stretto.http.routing import Json, Request, Routes, Shape, page_of
from stretto.project.schema.arrival import AGENT_NAME, SAVED_AGENT_ID
from stretto.runs.journal.state import iso

MAX_AGENTS = 100
_Agent = Annotated[str, Field(pattern=f"^(?:{AGENT_NAME.pattern}|{SAVED_AGENT_ID.pattern})$", max_length=200)]

routes = Routes()


class NewKey(Input):
    usage = 'The body takes "name", "role" and "agents"'
    name: str = Field(
        pattern=f"^{names.KEY_NAME.pattern}$",
        description="1 to 64 letters, digits, dots, dashes and underscores, beginning with a letter or a digit",
    )
    role: Role = one_of(ROLES, ...)
    agents: list[_Agent] | None = Field(
        None, min_length=1, max_length=MAX_AGENTS, description=f"a list of 1 to {MAX_AGENTS} agents' names or ids"
    )


class Identity(Shape):
    name: str
    role: Role
    permissions: list[Permission]
    agents: list[str] | None


class Key(Shape):
    id: str
    name: str
    role: Role
    agents: list[str] | None
    created_at: datetime
    created_by: str
    revoked_at: datetime | None


class CreatedKey(Key):
    key: str


class Person(Shape):
    id: str
    name: str
    # Null if none of their groups has one any more.
    role: Role | None
    agents: list[str] | None
    signed_in_at: datetime


@routes.add("GET /v1/me", "identity:read", Identity, query=Query)
def get_identity(request: Request) -> Json:
    me = request.principal
    agents = None if me.agents is None else sorted(me.agents)
    return {"name": me.name, "role": me.role, "permissions": sorted(me.permissions - {"public"}), "agents": agents}


@routes.add("POST /v1/keys", "keys:manage", CreatedKey, status=201, body=NewKey)
def create_key(request: Request) -> Json:
    token, item = keys.create(**dict(request.body), by=request.principal.name)
    return _view(item) | {"key": token}


@routes.add("GET /v1/keys", "keys:manage", page_of(Key), query=Paged)
def list_keys(request: Request) -> Json:
    items, next_page = keys.newest(**dict(request.query))
    return {"data": [_view(item) for item in items], "next_page": next_page}


@routes.add("DELETE /v1/keys/{key_id}", "keys:manage", Key)
def revoke_key(request: Request, key_id: str) -> Json:
    return _view(keys.revoke(key_id, request.principal.name))


@routes.add("GET /v1/people", "keys:manage", page_of(Person), query=Paged)
def list_people(request: Request) -> Json:
    items, next_page = people.signed_in(**dict(request.query))
    return {"data": [_person(item) for item in items], "next_page": next_page}


@routes.add("POST /v1/people/{person_id}/sign-out", "keys:manage", Person)
def sign_out_person(request: Request, person_id: str) -> Json:
    return _person(people.sign_out(person_id, request.principal.name))


def _person(item: Item) -> Json:
    role, agents = people.grant_of(item)
    named = {"id": item["id"], "name": item["name"]}
    return named | {"role": role, "agents": agents, "signed_in_at": iso(item["signed_in_at"])}


def _view(item: Item) -> Json:
    return {
        **{name: item[name] for name in ("id", "name", "role", "created_by")},
        **{name: iso(item.get(name)) for name in ("created_at", "revoked_at")},
        "agents": keys.agents_in(item),
    }
