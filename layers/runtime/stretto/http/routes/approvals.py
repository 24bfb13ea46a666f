"""The routes that list and decide approvals."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from stretto.base.errors import NotFound
from stretto.cloud.dynamo import Item
from stretto.features.sessions import turns
from stretto.http import responses
from stretto.http.auth import Principal
from stretto.http.inputs import Input, Paged, one_of
from stretto.http.routes.run_objects import Links
from stretto.http.routing import Json, Request, Routes, Shape, page_of
from stretto.runs import approvals
from stretto.runs.scheduling import dispatch

# `approvals` checks the length, since the sessions API decides too.
_Remark = Annotated[
    str | None, Field(description=approvals.TEXT_RULE, json_schema_extra={"maxLength": approvals.MAX_TEXT_CHARS})
]
# No index has the approvals by agent, so a limited list reads this many pages of 100 and then gives a cursor.
_SEARCHED_PAGES = 10

routes = Routes()


class Decision(Input):
    usage = 'The body takes "decision" ("approve" or "reject"), "reason" and "response"'
    decision: Literal["approve", "reject"]
    reason: _Remark = None
    response: _Remark = None


class ApprovalQuery(Paged):
    status: approvals.Status | None = one_of(approvals.STATUSES)


class InputRequest(Shape):
    label: str
    sensitive: bool


class Approval(Shape):
    id: str
    run_id: str
    agent_name: str
    tool: str
    status: approvals.Status
    params: Json | None
    message: str | None
    reason: str | None
    session_id: str | None
    session_thread_id: str | None
    session_key: str | None
    input_preview: str | None
    input: InputRequest | None
    created_at: datetime
    expires_at: datetime
    decided_at: datetime | None
    decided_by: str | None
    links: Links = {}


@routes.add("GET /v1/approvals", "approvals:read", page_of(Approval), query=ApprovalQuery, scoped=True)
def list_approvals(request: Request) -> Json:
    items, next_page = _within_reach(request.principal, **dict(request.query))
    return {"data": [approvals.view(item, listed=True) for item in items], "next_page": next_page}


@routes.add("GET /v1/approvals/{approval_id}", "approvals:read", Approval, scoped=True)
def get_approval(request: Request, approval_id: str) -> Json:
    return responses.fit(approvals.view(_load(request.principal, approval_id)), ["params"])


@routes.add("POST /v1/approvals/{approval_id}", "approvals:decide", Approval, body=Decision, scoped=True)
def decide_approval(request: Request, approval_id: str) -> Json:
    _load(request.principal, approval_id)
    journal = approvals.decide(approval_id, request.principal.name, lambda: dict(request.body))
    if journal.run.thread_of:
        # The worker would add the decision to the session's log only once its other calls have ended.
        with dispatch.retried_by_sweep():
            turns.Publisher(journal).publish()
    return get_approval(request, approval_id)


def _load(principal: Principal, approval_id: str) -> Item:
    if principal.reaches((item := approvals.load(approval_id))["agent_name"]):
        return item
    raise NotFound(f"There is no approval {approval_id[:100]!r}")


def _within_reach(
    principal: Principal, status: approvals.Status | None, page: str | None, limit: int
) -> tuple[list[Item], str | None]:
    if not principal.is_limited:
        return approvals.list_approvals(status, page, limit)
    found: list[Item] = []
    for _ in range(_SEARCHED_PAGES):
        items, page = approvals.list_approvals(status, page, 100)
        found += (item for item in items if principal.reaches(item["agent_name"]))
        if len(found) > limit:
            return found[:limit], found[limit - 1]["listed"]
        if not page:
            break
    return found, page
