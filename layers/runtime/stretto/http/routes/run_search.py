"""The route that lists and searches runs."""

from typing import Any

from pydantic import Field

from stretto.http.auth import Principal
from stretto.http.inputs import TIME_RULE, Flag, Labels, Paged, Time, one_of
from stretto.http.routes.run_objects import RunSummary, Searched
from stretto.http.routing import Json, Request, Routes
from stretto.runs import listing, records
from stretto.runs.search import pages
from stretto.runs.search.sources import Filters

routes = Routes()


class RunQuery(Paged):
    agent: str | None = None
    status: records.Status | None = one_of(records.STATUSES)
    id_prefix: str | None = Field(
        None, pattern="^[0-9a-f-]{4,36}$", description="the first 4 to 36 characters of a run's id"
    )
    created_after: Time = Field(None, description=TIME_RULE)
    created_before: Time = Field(None, description=TIME_RULE)
    label: Labels = {}
    release: str | None = Field(None, max_length=100, description="a release or a Git commit, or the start of one")
    has_errors: Flag | None = Field(None, description="true or false")
    where: str | None = Field(None, description="a condition, such as input.amount > 100")


class RunSummaryPage(Searched):
    data: list[RunSummary]
    next_page: str | None


@routes.add("GET /v1/runs", "runs:read", RunSummaryPage, query=RunQuery, scoped=True)
def list_runs(request: Request) -> Json:
    query = dict(request.query)
    cursor, limit = query.pop("page"), query.pop("limit")
    filters = filters_for(request.principal, **query)
    return pages.find_runs(filters, cursor, limit).as_json(with_progress=not filters.is_indexed)


def filters_for(principal: Principal, agent: str | None, **others: Any) -> Filters:
    """Return the filters, narrowed to the runs that the principal sees."""
    listing.check_agent_name(agent)
    agents = frozenset(filter(principal.reaches, [agent])) if agent else principal.agents
    return Filters(agents, principal.id if principal.role == "caller" else None, **others)
