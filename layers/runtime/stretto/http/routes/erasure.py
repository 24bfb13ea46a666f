"""The routes that erase a run, or all that is held under a label."""

from stretto.http.routing import Routes

routes = Routes()
