"""The routes of conversations: the history that an agent with `session` keeps. The API calls them agent sessions."""

from datetime import datetime

from stretto.http import responses
from stretto.http.inputs import Paged
from stretto.http.routes.run_objects import Links
from stretto.http.routing import Json, Request, Routes, Shape, page_of
from stretto.project.compiled import manifest
from stretto.runs import records
from stretto.runs.conversations import conversation

routes = Routes()


class ConversationQuery(Paged):
    agent: str | None = None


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


class DeletedAgentSession(Shape):
    session_id: str
    deleted: bool


@routes.add("GET /v1/agent-sessions", "sessions:read", page_of(AgentSession), query=ConversationQuery)
def list_agent_sessions(request: Request) -> Json:
    found, next_page = conversation.list_sessions(**dict(request.query))
    return {"data": found, "next_page": next_page}


@routes.add("GET /v1/agent-sessions/{session_id}", "sessions:read", AgentSession)
def get_agent_session(_: Request, session_id: str) -> Json:
    found = conversation.details(session_id)
    agent = manifest.find(found["agent_name"])
    session, last_run = agent and agent.config.session, records.find(found["last_run_id"])
    found["history"] = bool(not agent or (session and session.history) or (last_run and last_run.history_from))
    return responses.fit(found, ["messages", "summary", "prompt_values"])


@routes.add("DELETE /v1/agent-sessions/{session_id}", "data:erase", DeletedAgentSession)
def delete_agent_session(request: Request, session_id: str) -> Json:
    conversation.delete(session_id, request.principal.name)
    return {"session_id": session_id, "deleted": True}
