"""The routes that erase a run, or all that is held under a label."""

import time

from pydantic import Field

from stretto.base.errors import InvalidInput, Unfinished
from stretto.features.erasure import requests
from stretto.features.erasure.job import Job, Stopping
from stretto.http.auth import Forbidden
from stretto.http.inputs import Input, Query
from stretto.http.routes import runs
from stretto.http.routing import Json, Request, Routes, Shape
from stretto.runs import labels

# Of API Gateway's 29. The step that is under way by then is finished.
SECONDS = 15

routes = Routes()


class NewErasure(Input):
    usage = 'The body must be {"label": "<name>", "value": "<value>"} or {"run_id": "<id>"}, with no unknown field'
    label: str | None = Field(None, min_length=1, description="a label's name")
    value: str | None = Field(None, pattern=r"\S", description="text that is not empty")
    run_id: str | None = Field(None, min_length=1, description="a run's id")
    dry_run: bool = Field(False, description="true or false")
    cancel: bool = Field(False, description="true or false")
    page: str | None = None


class Remainder(Shape):
    id: str
    reason: str


class Left(Remainder):
    # A repeat in a moment is likely to erase it.
    is_ending: bool


class Erasure(Shape):
    runs: list[str]
    conversations: list[str]
    sessions: list[str]
    cancelled: list[str]
    left: list[Left]
    related: list[Remainder]
    next_page: str | None


class DeletedRun(Shape):
    run_id: str
    deleted: bool


@routes.add("DELETE /v1/runs/{run_id}", "data:erase", DeletedRun, query=Query, scoped=True)
def delete_run(request: Request, run_id: str) -> Json:
    job = Job(time.monotonic() + SECONDS, require_agent=request.principal.require_agent)
    requests.erase_run(job, runs.load(request, run_id), request.principal.name, SECONDS)
    return {"run_id": run_id, "deleted": True}


@routes.add("POST /v1/erasures", "data:erase", Erasure, query=Query, body=NewErasure, scoped=True)
def create_erasure(request: Request) -> Json:
    body, principal, next_page = request.body, request.principal, None
    job = Job(time.monotonic() + SECONDS, body.dry_run, body.cancel, require_agent=principal.require_agent)
    if body.label and body.value and not body.run_id:
        if principal.is_limited:
            raise Forbidden(f"A label spans all agents, and {principal.name} is limited to some")
        job.label = body.label, labels.hash_of(body.label, body.value)
        next_page = requests.erase_label(job, body.page, principal.name)
    elif body.run_id and not (body.label or body.value):
        try:
            with requests.leaving(job, body.run_id):
                requests.erase_run(job, runs.load(request, body.run_id), principal.name, SECONDS)
        except Unfinished:
            next_page = None if job.is_dry else requests.START
    else:
        raise InvalidInput(NewErasure.usage)
    return _view(job) | {"next_page": next_page}


def _view(job: Job) -> Json:
    erased = job.runs | job.conversations | job.sessions
    return {
        **{name: sorted(getattr(job, name)) for name in ("runs", "conversations", "sessions", "cancelled")},
        "left": [
            {"id": each, "reason": str(reason), "is_ending": isinstance(reason, Stopping | Unfinished)}
            for each, reason in job.left.items()
            if each not in erased
        ],
        "related": [{"id": each, "reason": reason} for each, reason in job.related.items() if each not in erased],
    }
