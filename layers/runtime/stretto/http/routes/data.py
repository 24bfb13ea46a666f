"""The routes that show the database and retrieval."""

from stretto.http.routing import Routes

routes = Routes()
