"""Keeps a principal that is limited to agents to their sessions. A session belongs to the agent that leads it."""

from stretto.base.errors import NotFound
from stretto.features.sessions import sessions
from stretto.features.sessions.stored import Head
from stretto.features.sessions.wire import bodies
from stretto.http.routing import Request


def require(request: Request, session_id: str) -> None:
    """Answer for a session that is out of reach as for one that does not exist."""
    principal = request.principal
    # A delete that was cut short can be repeated.
    if principal.is_limited and not principal.reaches(Head.read(session_id, even_deleted=True).agent_id):
        raise NotFound(f"There is no session {session_id[:100]!r}")


def require_new(request: Request) -> None:
    if request.principal.is_limited:
        agent = bodies.read(sessions.NewSession, request.json).agent
        request.principal.require_agent(agent.id)
        if isinstance(agent, sessions.Overrides):
            request.principal.require("agents:write")
