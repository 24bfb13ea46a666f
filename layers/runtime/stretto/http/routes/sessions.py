"""The routes of agents, environments and multi-agent sessions. The feature validates their bodies, in its wording."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from stretto.base import trace_context
from stretto.features.sessions import deletion, log, sessions, stored, threads, user_events
from stretto.features.sessions.saved import agents, environments
from stretto.features.sessions.stored import Details, Head
from stretto.features.sessions.wire.event_bodies import Events
from stretto.http.auth import Permission
from stretto.http.inputs import Paged, Query
from stretto.http.routes import session_access
from stretto.http.routes import session_objects as objects
from stretto.http.routes import session_queries as queries
from stretto.http.routes.run_objects import RunSummary
from stretto.http.routes.session_objects import Agent, Deleted, SavedEnvironment, Session, SessionEvent, Thread
from stretto.http.routing import IDEMPOTENT, Handler, Json, Request, Routes, Shape, page_of
from stretto.runs.records import Run
from stretto.runs.views import views

routes = Routes()
_AGENT, _ENVIRONMENT = "/v1/agents/{agent_id}", "/v1/environments/{environment_id}"
_SESSION = "/v1/sessions/{session_id}"
_THREAD = _SESSION + "/threads/{thread_id}"


def _add(route: str, permission: Permission, response: type[Shape], **fields: Any) -> Callable[[Handler], Handler]:
    """Declare a route that refuses unknown query parameters, as all of this API's do."""
    return routes.add(route, permission, response, **{"query": Query, **fields})


def _add_in_session(
    route: str, permission: Permission, response: type[Shape], **fields: Any
) -> Callable[[Handler], Handler]:
    """Declare a route below a session, whose handler runs only if the principal reaches that session."""

    def declare(handle: Handler) -> Handler:
        @wraps(handle)
        def checked(request: Request, session_id: str, *ids: str) -> Any:
            session_access.require(request, session_id)
            return handle(request, session_id, *ids)

        _add(route, permission, response, scoped=True, **fields)(checked)
        return handle

    return declare


@_add("POST /v1/agents", "agents:write", Agent, body=objects.Definition)
def create_agent(request: Request) -> Json:
    return agents.create(request.json, request.principal.name)


@_add("GET /v1/agents", "project:read", page_of(Agent), query=queries.AgentsQuery, scoped=True)
def list_agents(request: Request) -> Json:
    return agents.list_agents(**request.query.arguments(), reaches=request.principal.reaches)


@_add(f"GET {_AGENT}", "project:read", Agent, query=queries.VersionQuery, scoped=True)
def get_agent(request: Request, agent_id: str) -> Json:
    request.principal.require_agent(agent_id)
    return agents.load(agent_id, request.query.version)


@_add(f"POST {_AGENT}", "agents:write", Agent, body=objects.AgentPatch)
def update_agent(request: Request, agent_id: str) -> Json:
    return agents.update(agent_id, request.json, request.principal.name)


@_add(f"POST {_AGENT}/archive", "agents:write", Agent)
def archive_agent(request: Request, agent_id: str) -> Json:
    return agents.archive(agent_id, request.principal.name)


@_add(f"GET {_AGENT}/versions", "project:read", page_of(Agent), query=queries.VersionsQuery, scoped=True)
def list_agent_versions(request: Request, agent_id: str) -> Json:
    request.principal.require_agent(agent_id)
    return agents.list_versions(agent_id, **dict(request.query))


@_add("POST /v1/environments", "agents:write", SavedEnvironment, body=environments.Environment)
def create_environment(request: Request) -> Json:
    return environments.create(request.json, request.principal.name)


@_add("GET /v1/environments", "project:read", page_of(SavedEnvironment), query=queries.EnvironmentsQuery)
def list_environments(request: Request) -> Json:
    return environments.list_environments(**dict(request.query))


@_add(f"GET {_ENVIRONMENT}", "project:read", SavedEnvironment)
def get_environment(_: Request, environment_id: str) -> Json:
    return environments.load(environment_id)


@_add(f"POST {_ENVIRONMENT}", "agents:write", SavedEnvironment, body=objects.EnvironmentPatch)
def update_environment(request: Request, environment_id: str) -> Json:
    return environments.update(environment_id, request.json, request.principal.name)


@_add(f"POST {_ENVIRONMENT}/archive", "agents:write", SavedEnvironment)
def archive_environment(request: Request, environment_id: str) -> Json:
    return environments.archive(environment_id, request.principal.name)


@_add(f"DELETE {_ENVIRONMENT}", "agents:write", Deleted)
def delete_environment(request: Request, environment_id: str) -> Json:
    return environments.delete(environment_id, request.principal.name)


@_add("POST /v1/sessions", "sessions:write", Session, body=sessions.NewSession, headers=IDEMPOTENT, scoped=True)
def create_session(request: Request) -> Json:
    session_access.require_new(request)
    return sessions.create(request.json, request.idempotency_key, trace_context.parent_of(request.event.headers))


@_add("GET /v1/sessions", "sessions:read", page_of(Session), query=queries.SessionsQuery, scoped=True)
def list_sessions(request: Request) -> Json:
    return sessions.list_sessions(**request.query.arguments(), reaches=request.principal.reaches)


@_add_in_session(f"GET {_SESSION}", "sessions:read", Session)
def get_session(_: Request, session_id: str) -> Json:
    return sessions.view(Head.read(session_id))


@_add_in_session(f"POST {_SESSION}", "sessions:write", Session, body=objects.SessionPatch)
def update_session(request: Request, session_id: str) -> Json:
    return sessions.update(session_id, request.json, request.principal.name)


@_add_in_session(f"POST {_SESSION}/archive", "sessions:write", Session)
def archive_session(request: Request, session_id: str) -> Json:
    return sessions.view(sessions.archive(session_id, request.principal.name))


@_add_in_session(f"DELETE {_SESSION}", "data:erase", Deleted)
def delete_session(request: Request, session_id: str) -> Json:
    return deletion.delete(session_id, request.principal.name)


@_add_in_session(f"POST {_SESSION}/events", "sessions:write", objects.SentEvents, body=Events, headers=IDEMPOTENT)
def send_events(request: Request, session_id: str) -> Json:
    principal = request.principal

    def decider(run: Run) -> str:
        principal.require("approvals:decide")
        principal.require_agent(run.agent_name)
        return principal.name

    traceparent = trace_context.parent_of(request.event.headers)
    return user_events.send(session_id, request.json, request.idempotency_key, principal.name, decider, traceparent)


@_add_in_session(f"GET {_SESSION}/events", "sessions:read", page_of(SessionEvent), query=queries.EventsQuery)
def list_events(request: Request, session_id: str) -> Json:
    return log.list_events(Head.read(session_id).primary, **request.query.arguments())


@_add_in_session(f"GET {_SESSION}/threads", "sessions:read", page_of(Thread), query=queries.ThreadsQuery)
def list_threads(request: Request, session_id: str) -> Json:
    return sessions.list_threads(Head.read(session_id), **dict(request.query))


@_add_in_session(f"GET {_THREAD}", "sessions:read", Thread)
def get_thread(_: Request, session_id: str, thread_id: str) -> Json:
    head = Head.read(session_id)
    return sessions.thread_view(head, Details.read(session_id).agent, stored.Thread.read(session_id, thread_id))


@_add_in_session(f"POST {_THREAD}/archive", "sessions:write", Thread)
def archive_thread(request: Request, session_id: str, thread_id: str) -> Json:
    threads.archive(session_id, thread_id, request.principal.name)
    return get_thread(request, session_id, thread_id)


@_add_in_session(f"GET {_THREAD}/events", "sessions:read", page_of(SessionEvent), query=queries.EventsQuery)
def list_thread_events(request: Request, session_id: str, thread_id: str) -> Json:
    return log.list_events(stored.Thread.read(Head.read(session_id).id, thread_id).id, **request.query.arguments())


@_add_in_session(f"GET {_THREAD}/runs", "sessions:read", page_of(RunSummary), query=Paged)
def list_thread_runs(request: Request, session_id: str, thread_id: str) -> Json:
    runs, next_page = threads.list_turns(stored.Thread.read(Head.read(session_id).id, thread_id), **dict(request.query))
    return {"data": [views.summary(run) for run in runs if request.principal.sees(run)], "next_page": next_page}
