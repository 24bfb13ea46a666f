"""The route that lists and searches runs."""

from pydantic import Field

from stretto.http.inputs import Paged, one_of
from stretto.http.routes.run_objects import RunSummary
from stretto.http.routing import Json, Request, Routes, page_of
from stretto.runs import listing, records
from stretto.runs.views import views

routes = Routes()


class RunQuery(Paged):
    agent: str | None = None
    status: records.Status | None = one_of(records.STATUSES)
    id_prefix: str | None = Field(
        None, pattern="^[0-9a-f-]{4,36}$", description="the first 4 to 36 characters of a run's id"
    )


@routes.add("GET /v1/runs", "runs:read", page_of(RunSummary), query=RunQuery)
def list_runs(request: Request) -> Json:
    runs, next_page = listing.list_runs(**dict(request.query))
    return {"data": [views.summary(run) for run in runs], "next_page": next_page}
