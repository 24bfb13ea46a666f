"""The routes with which the console signs a person in through an OIDC provider, and out again."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field

from stretto.base.errors import InvalidInput, NotFound
from stretto.features.access import people, signing_in
from stretto.http import auth
from stretto.http.inputs import Input
from stretto.http.routing import Json, Request, Routes
from stretto.project.schema import arrival
from stretto.project.schema.sign_in import SignIn, is_safe_url

_Text = Annotated[str, Field(min_length=1, max_length=8192)]

routes = Routes()


class Beginning(Input):
    usage = 'The body takes "redirect_uri"'
    redirect_uri: Annotated[str, Field(max_length=2048)]


class Answer(Input):
    usage = 'The body takes "ticket", "state" and "code"'
    ticket: _Text
    state: _Text
    code: _Text


@routes.add("GET /v1/sign-in", "public")
def get_sign_in(request: Request) -> Json:
    settings = arrival.setting("sign_in")
    return {"provider": settings and urlsplit(settings["issuer"]).hostname}


@routes.add("POST /v1/sign-in/begin", "public", body=Beginning)
def begin_sign_in(request: Request) -> Json:
    settings, uri = _settings(), request.body.redirect_uri
    # Only the browser knows the stage's prefix. The host is checked, since stages may share a client at the provider.
    host = request.event.headers.get("host", "").lower()
    if not (is_safe_url(uri) and uri.split("/")[2] == host and urlsplit(uri).path.endswith("/console")):
        raise InvalidInput("redirect_uri must be this stack's console, over https:// or on localhost")
    url, ticket = signing_in.begin(settings, uri)
    return {"url": url, "ticket": ticket}


@routes.add("POST /v1/sign-in/finish", "public", body=Answer)
def finish_sign_in(request: Request) -> Json:
    try:
        return {"credential": signing_in.finish(_settings(), **dict(request.body))}
    except signing_in.NotListed as refusal:
        raise auth.Forbidden(str(refusal)) from None


@routes.add("POST /v1/sign-out", "identity:read")
def sign_out(request: Request) -> Json:
    """End a person's sign-ins. A key stays as it is."""
    try:
        people.sign_out(str(request.principal.id), request.principal.name)
    except NotFound:
        return {"ended": False}
    return {"ended": True}


def _settings() -> SignIn:
    if not (settings := arrival.setting("sign_in")):
        raise NotFound("This project has no `sign_in` in stretto.yaml")
    return SignIn.model_validate(settings)
