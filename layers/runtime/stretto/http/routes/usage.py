"""The routes of usage and budgets."""

from stretto.http.routing import Routes

routes = Routes()
