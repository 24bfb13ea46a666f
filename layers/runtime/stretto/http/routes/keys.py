"""The routes that manage named keys, and say who holds one."""

from stretto.http.routing import Routes

routes = Routes()
