"""Checks credentials, and says what the holder of each may do."""

import hmac
from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

from aws_lambda_powertools.utilities.data_classes.common import BaseProxyEvent

from stretto.base.errors import StrettoError, Unauthorized
from stretto.cloud import secrets
from stretto.cloud.aws import Resource
from stretto.runs.records import Run

Permission = Literal[
    "public",
    "identity:read",  # Who the credential's holder is. Every role has it.
    "project:read",  # Also saved agents, environments and connectors.
    "agents:write",  # Saved agents and environments.
    "runs:start",
    "runs:read",
    "runs:control",  # Cancel, rerun, and operate connectors.
    "approvals:read",
    "approvals:decide",
    "sessions:read",  # Also conversations.
    "sessions:write",  # Confirming a session's tool call also takes approvals:decide.
    "data:read",  # The database and retrieval.
    "data:erase",
    "usage:read",  # Also budgets.
    "keys:manage",  # Also signs people out.
    "audit:read",
]
Role = Literal["admin", "operator", "viewer", "approver", "caller"]

_VIEWING: set[Permission] = {"project:read", "runs:read", "approvals:read", "sessions:read", "data:read", "usage:read"}
ROLES: dict[Role, set[Permission]] = {
    "admin": set(get_args(Permission)),
    "operator": _VIEWING | {"runs:start", "runs:control", "approvals:decide", "sessions:write", "agents:write"},
    "viewer": _VIEWING,
    "approver": {"approvals:read", "approvals:decide"},
    # It reads only the runs that it started.
    "caller": {"runs:start", "runs:read"},
}
# What these allow belongs to no one agent, or would lead to others, so a limit to agents takes them away.
_STAGE_WIDE: set[Permission] = {"agents:write", "data:read", "keys:manage", "audit:read"}

# Of a response. It carries the credential that an open chat gives a new visitor.
VISITOR_HEADER = "Stretto-Visitor"


class Forbidden(StrettoError):
    """The credential is valid, but does not allow the request."""


class Principal(NamedTuple):
    """Who makes a request."""

    # As the audit log and `decided_by` show it.
    name: str
    permissions: frozenset[Permission]
    role: Role | None = None
    # Stored in `started_by`. Unlike a name, it is never given to another holder.
    id: str | None = None
    # None stands for all of them.
    agents: frozenset[str] | None = None

    @classmethod
    def of(cls, name: str, role: Role, id: str, agents: Iterable[str] | None = None) -> "Principal":
        permissions: frozenset[Permission] = frozenset({*ROLES[role], "identity:read"})
        if agents is None:
            return cls(name, permissions, role, id)
        return cls(name, permissions - _STAGE_WIDE, role, id, frozenset(agents))

    @property
    def is_limited(self) -> bool:
        """Whether it is limited to some agents, or to the runs that it started."""
        return self.agents is not None or self.role == "caller"

    def reaches(self, agent: str) -> bool:
        return self.agents is None or agent in self.agents

    def sees(self, run: Run) -> bool:
        return self.reaches(run.agent_name) and (self.role != "caller" or run.started_by == self.id)

    def require_agent(self, agent: str) -> None:
        """Refuse an agent that is out of reach, whether or not it exists."""
        if not self.reaches(agent):
            raise Forbidden(f"{self.name} is limited to other agents than {agent[:100]!r}")

    def require(self, permission: Permission | None) -> None:
        if permission is None:
            raise Forbidden("This route declares no permission, so it is closed")
        if permission != "public" and permission not in self.permissions:
            raise Forbidden(f"This request needs the permission {permission}, which {self.name} lacks")


ANONYMOUS = Principal("anonymous", frozenset())
ADMIN = Principal.of("admin", "admin", "stage")


def webhook_secret(stack_secret: str, name: str) -> str:
    """Derive the secret that opens only this webhook, to give to its caller."""
    return hmac.new(stack_secret.encode(), f"webhook:{name}".encode(errors="replace"), "sha256").hexdigest()


def require_webhook_secret(event: BaseProxyEvent, name: str) -> None:
    stack_secret = secrets.read(Resource.WEBHOOK_SECRET)
    offered = (bearer(event), event.headers.get("x-connic-secret"), event.query_string_parameters.get("secret"))
    if not _any_match(offered, (stack_secret, webhook_secret(stack_secret, name))):
        raise Unauthorized("The webhook secret is missing or wrong. Send it as `Authorization: Bearer <secret>`.")


def authenticate(event: BaseProxyEvent) -> Principal:
    """Return who sent the request. The stage's API key is an admin's."""
    # Imported here, since webhooks never need it.
    from stretto.features.access import credentials, keys, people

    offered = (bearer(event), event.headers.get("x-api-key"))
    for token in map(str.strip, filter(None, offered)):
        id = credentials.id_in(token)
        holder = (keys if id.startswith("key_") else people).holder_of(id, token) if id else None
        # A role from a later release allows nothing after a rollback.
        if holder and holder.role in ROLES:
            return Principal.of(holder.name, holder.role, holder.id, holder.agents)
    if _any_match(offered, [secrets.read(Resource.API_KEY)]):
        return ADMIN
    raise Unauthorized("The API key is missing or wrong. Send it as `Authorization: Bearer <key>`.")


def bearer(event: BaseProxyEvent) -> str | None:
    scheme, _, credential = event.headers.get("authorization", "").partition(" ")
    return credential if scheme.lower() == "bearer" else None


def _any_match(offered: Iterable[str | None], valid: Iterable[str]) -> bool:
    given = [credential.strip().encode(errors="replace") for credential in offered if credential and credential.strip()]
    return any(hmac.compare_digest(credential, secret.encode()) for secret in valid for credential in given)
