"""`stretto keys`, `stretto people` and `stretto audit`."""

import json
from itertools import islice
from typing import Any
from urllib.parse import quote

import click

from stretto.base.errors import StrettoError
from stretto.http.auth import ROLES
from stretto.project.schema.arrival import SAVED_AGENT_ID
from stretto_infra.api_client import ApiClient
from stretto_infra.cli.api_target import talks_to_api
from stretto_infra.cli.common import limit_option, print_json, print_result, print_rows, say


@click.group()
def keys() -> None:
    """Give each person or program a key of their own, with a role."""


@keys.command()
@click.argument("name")
@click.option("--role", type=click.Choice(list(ROLES)), required=True, help="What the key may do.")
@click.option("--agent", "agents", metavar="NAME", multiple=True, help="Limit it to this agent. Can be repeated.")
@talks_to_api
def create(api: ApiClient, name: str, role: str, agents: tuple[str, ...], as_json: bool) -> None:
    """Print a new key. It cannot be shown again."""
    created = api.post("/v1/keys", json.dumps({"name": name, "role": role, "agents": agents or None}).encode())
    print_result(as_json, created, created["key"])
    if not as_json:
        say(f"Created {name} ({created['id']}). Store the key now: it cannot be shown again.")
    known = [agent["name"] for agent in api.get("/v1/project")["agents"]] if agents else []
    for agent in agents:
        if agent not in known and not SAVED_AGENT_ID.fullmatch(agent):
            say(f"Warning: the project has no agent named {agent} yet.")


@keys.command("list")
@talks_to_api
def list_keys(api: ApiClient, as_json: bool) -> None:
    """All keys, newest first, including those that were revoked."""
    _print_holders(as_json, _all(api), "id", "name", "role", "agents", "created_by", "created_at", "revoked_at")


@keys.command()
@click.argument("name_or_id")
@talks_to_api
def revoke(api: ApiClient, name_or_id: str, as_json: bool) -> None:
    """Make a key stop working, at once and for good."""
    found = _all(api)
    named = [key for key in found if key["name"].lower() == name_or_id.lower() and not key["revoked_at"]]
    # Ids first, since a key can be named like another's id.
    if not (matches := [key for key in found if key["id"] == name_or_id] or named):
        raise StrettoError("No working key has this name or id. See `stretto keys list`.")
    revoked = api.delete(f"/v1/keys/{quote(matches[0]['id'], safe='')}")
    print_result(as_json, revoked, f"Revoked {revoked['name']} ({revoked['id']})")


@click.group()
def people() -> None:
    """See who is signed in to the console, and sign them out."""


@people.command("list")
@talks_to_api
def list_people(api: ApiClient, as_json: bool) -> None:
    """Everyone who is signed in."""
    found = sorted(api.each("/v1/people", limit=100), key=lambda person: person["name"].lower())
    _print_holders(as_json, found, "id", "name", "role", "agents", "signed_in_at")


@people.command("sign-out")
@click.argument("name_or_id")
@talks_to_api
def sign_out(api: ApiClient, name_or_id: str, as_json: bool) -> None:
    """End a person's sign-ins at once. Remove them at the provider first, or they can sign in again."""
    everyone = api.each("/v1/people", limit=100)
    # Two accounts can have one address.
    if not (ids := [each["id"] for each in everyone if name_or_id.lower() in (each["id"], each["name"].lower())]):
        raise StrettoError("Nobody with this name or id is signed in. See `stretto people list`.")
    ended = [api.post(f"/v1/people/{id}/sign-out") for id in ids]
    print_result(as_json, ended, f"Signed out {ended[0]['name']}")


@click.command()
@click.option("--actor", metavar="NAME", help="Only what this key or person did.")
@click.option("--action", metavar="ACTION", help="Only this action, such as approval.approve.")
@click.option("--target", metavar="ID", help="Only what was done to this run, approval, key, person or session.")
@limit_option
@talks_to_api
def audit(api: ApiClient, limit: int, as_json: bool, **filters: str | None) -> None:
    """Who changed what, newest first."""
    found = list(islice(api.each("/v1/audit", limit=min(limit, 100), **filters), limit))
    print_rows(as_json, found, "at", "actor", "action", "target", "detail")


def _print_holders(as_json: bool, holders: list[dict[str, Any]], *columns: str) -> None:
    if as_json:
        print_json(holders)
    else:
        print_rows(False, [each | {"agents": ", ".join(each["agents"] or ["all"])} for each in holders], *columns)


def _all(api: ApiClient) -> list[dict[str, Any]]:
    return list(api.each("/v1/keys", limit=100))
