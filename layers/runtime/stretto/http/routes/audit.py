"""The route that reads the audit log."""

from datetime import datetime

from stretto.http.inputs import Paged
from stretto.http.routing import Json, Request, Routes, Shape, page_of
from stretto.runs import audit
from stretto.runs.journal.state import iso

routes = Routes()


class AuditQuery(Paged):
    actor: str | None = None
    action: str | None = None
    target: str | None = None


class AuditEntry(Shape):
    at: datetime
    actor: str
    action: str
    target: str
    detail: str | None


@routes.add("GET /v1/audit", "audit:read", page_of(AuditEntry), query=AuditQuery)
def list_audit_entries(request: Request) -> Json:
    items, next_page = audit.newest(**dict(request.query))
    data = [{name: item.get(name) for name in AuditEntry.model_fields} | {"at": iso(item["at"])} for item in items]
    return {"data": data, "next_page": next_page}
