"""The routes that sign a person in through an OIDC provider."""

from stretto.http.routing import Routes

routes = Routes()
