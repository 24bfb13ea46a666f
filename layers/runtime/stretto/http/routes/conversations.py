"""The routes of conversations: the history that an agent with `session` keeps. The API calls them agent sessions."""

from datetime import datetime

from pydantic import Field

from stretto.base.errors import NotFound
from stretto.http import responses
from stretto.http.auth import Principal
from stretto.http.inputs import Labels, Paged
from stretto.http.routes.run_objects import Links, Searched
from stretto.http.routes.run_search import filters_for
from stretto.http.routing import Json, Request, Routes, Shape
from stretto.project.compiled import manifest
from stretto.runs import records
from stretto.runs.conversations import conversation
from stretto.runs.conversations.conversation import Head
from stretto.runs.search import conversations

routes = Routes()


class ConversationQuery(Paged):
    agent: str | None = None
    key: str | None = Field(None, max_length=2000, description="a conversation's whole key")
    label: Labels = {}


class AgentSession(Shape):
    session_id: str
    agent_name: str
    last_run_id: str
    key: str | None
    runs: int
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None
    # Lists leave out the rest.
    history: bool = True
    summary: str | None = None
    prompt_values: Json | None = None
    messages: list[Json] | None = None
    links: Links = {}


class AgentSessionPage(Searched):
    data: list[AgentSession]
    next_page: str | None


class DeletedAgentSession(Shape):
    session_id: str
    deleted: bool


@routes.add("GET /v1/agent-sessions", "sessions:read", AgentSessionPage, query=ConversationQuery, scoped=True)
def list_agent_sessions(request: Request) -> Json:
    query = request.query
    filters = filters_for(request.principal, query.agent, label=query.label)
    page = conversations.find(filters, query.key, query.page, query.limit)
    return page.as_json(with_progress=bool(query.key or query.label))


@routes.add("GET /v1/agent-sessions/{session_id}", "sessions:read", AgentSession, scoped=True)
def get_agent_session(request: Request, session_id: str) -> Json:
    _require_reach(request.principal, session_id)
    found = conversation.details(session_id)
    agent = manifest.find(found["agent_name"])
    session, last_run = agent and agent.config.session, records.find(found["last_run_id"])
    found["history"] = bool(not agent or (session and session.history) or (last_run and last_run.history_from))
    return responses.fit(found, ["messages", "summary", "prompt_values"])


@routes.add("DELETE /v1/agent-sessions/{session_id}", "data:erase", DeletedAgentSession, scoped=True)
def delete_agent_session(request: Request, session_id: str) -> Json:
    _require_reach(request.principal, session_id)
    conversation.delete(session_id, request.principal.name)
    return {"session_id": session_id, "deleted": True}


def _require_reach(principal: Principal, session_id: str) -> None:
    if principal.is_limited and not principal.reaches(Head.read(session_id[:100]).agent_name or ""):
        raise NotFound(f"There is no session {session_id[:100]!r}")
