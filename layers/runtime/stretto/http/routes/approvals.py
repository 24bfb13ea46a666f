"""The routes that list and decide approvals."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from stretto.features.sessions import turns
from stretto.http import responses
from stretto.http.inputs import Input, Paged, one_of
from stretto.http.routes.run_objects import Links
from stretto.http.routing import Json, Request, Routes, Shape, page_of
from stretto.runs import approvals
from stretto.runs.scheduling import dispatch

# `approvals` checks the length, since the sessions API decides too.
_Remark = Annotated[
    str | None, Field(description=approvals.TEXT_RULE, json_schema_extra={"maxLength": approvals.MAX_TEXT_CHARS})
]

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


@routes.add("GET /v1/approvals", "approvals:read", page_of(Approval), query=ApprovalQuery)
def list_approvals(request: Request) -> Json:
    items, next_page = approvals.list_approvals(**dict(request.query))
    return {"data": [approvals.view(item, listed=True) for item in items], "next_page": next_page}


@routes.add("GET /v1/approvals/{approval_id}", "approvals:read", Approval)
def get_approval(_: Request, approval_id: str) -> Json:
    return responses.fit(approvals.view(approvals.load(approval_id)), ["params"])


@routes.add("POST /v1/approvals/{approval_id}", "approvals:decide", Approval, body=Decision)
def decide_approval(request: Request, approval_id: str) -> Json:
    journal = approvals.decide(approval_id, request.principal.name, lambda: dict(request.body))
    if journal.run.thread_of:
        # The worker would add the decision to the session's log only once its other calls have ended.
        with dispatch.retried_by_sweep():
            turns.Publisher(journal).publish()
    return get_approval(request, approval_id)
