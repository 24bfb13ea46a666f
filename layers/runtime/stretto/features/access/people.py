"""The people who are signed in. Each has one item, so one write ends all of their sign-ins.

It holds their groups and not their role, which each request works out from the deployed `sign_in`.
"""

import hashlib
import json
import re
import time
from itertools import islice

from stretto.base.errors import NotFound
from stretto.cloud import dynamo
from stretto.cloud.dynamo import IS_NEW, RUNS, Item
from stretto.features.access import PREFIX, credentials, names
from stretto.project.schema import arrival
from stretto.runs import audit, listing

# Each tab can have its own. One more ends the oldest.
MAX_SIGN_INS = 20
_PARTITION = f"{PREFIX}people"
_ID = r"person_[0-9a-f]{24}"


def id_of(issuer: str, subject: str) -> str:
    return f"person_{hashlib.sha256(json.dumps([issuer, subject]).encode()).hexdigest()[:24]}"


def sign_in(id: str, name: str, groups: list[str]) -> str:
    """Return a new credential for a member of these listed groups. Their other sign-ins get the same groups."""
    now, (token, token_hash) = round(time.time(), 6), credentials.new(id)
    item = _key(id) | {"id": id, "name": name, "groups": json.dumps(groups), "provider": _provider()}
    item |= {"signed_in_at": now, "purge_at": int(now + _seconds())}
    role, agents = grant_of(item)
    logged = audit.entry(name, "person.sign_in", id, names.with_role(name, str(role), agents))
    while True:
        before = RUNS.get(_key(id))
        kept = [*_live_tokens(before).items(), (token_hash, now)][-MAX_SIGN_INS:]
        # A sign-out in between must not be undone.
        unchanged = "#tokens = :before" if before else IS_NEW
        write = RUNS.put(item | {"tokens": json.dumps(dict(kept))}, unchanged, before=before and before["tokens"])
        if dynamo.apply_if_possible(write, logged):
            return token


def holder_of(id: str, token: str) -> credentials.Holder | None:
    """Return None if the sign-in has ended, or none of the person's groups has a role any more."""
    item = RUNS.get(_key(id))
    if not item or not any(credentials.matches(token, stored) for stored in _live_tokens(item)):
        return None
    role, agents = grant_of(item)
    return credentials.Holder(item["name"], role, id, agents) if role else None


def sign_out(id: str, by: str) -> Item:
    """End all of a person's sign-ins."""
    if re.fullmatch(_ID, id) and (item := RUNS.get(_key(id))):
        logged = audit.entry(by, "person.sign_out", id, item["name"])
        dynamo.apply_if_possible(RUNS.delete(_key(id), "attribute_exists(pk)"), logged)
        return item
    raise NotFound("Nobody with this id is signed in")


def signed_in(page: str | None, limit: int) -> tuple[list[Item], str | None]:
    listing.check_cursor(page, _ID)
    items = RUNS.query("pk = :pk AND sk > :cursor", page_size=limit + 1, pk=_PARTITION, cursor=page or "person")
    found = list(islice((item for item in items if item["purge_at"] > time.time()), limit + 1))
    return found[:limit], found[limit - 1]["id"] if len(found) > limit else None


def grant_of(item: Item) -> tuple[str | None, list[str] | None]:
    """Return the role of the first listed group that the person is in, and the agents of all their groups with it."""
    if item["provider"] != _provider():
        return None, None
    theirs = json.loads(item["groups"])
    if not (grants := [grant for group, grant in arrival.setting("sign_in")["groups"].items() if group in theirs]):
        return None, None
    alike = [grant["agents"] for grant in grants if grant["role"] == grants[0]["role"]]
    return grants[0]["role"], sorted({agent for listed in alike for agent in listed}) if all(alike) else None


def _live_tokens(item: Item | None) -> dict[str, float]:
    """Return the hash and the time of each sign-in that has not expired."""
    # DynamoDB can take days to delete an expired item.
    if not item or item["provider"] != _provider() or item["purge_at"] <= time.time():
        return {}
    return {stored: at for stored, at in json.loads(item["tokens"]).items() if at + _seconds() > time.time()}


def _provider() -> str | None:
    """Name the settings under which a group's name has its meaning."""
    settings = arrival.setting("sign_in")
    return json.dumps([settings[name] for name in ("issuer", "client_id", "groups_claim")]) if settings else None


def _seconds() -> float:
    return float(arrival.setting("sign_in")["session_hours"] * 3600)


def _key(id: str) -> Item:
    return {"pk": _PARTITION, "sk": id}
