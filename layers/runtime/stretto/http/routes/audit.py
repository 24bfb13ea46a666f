"""The route of the audit log."""

from stretto.http.routing import Routes

routes = Routes()
