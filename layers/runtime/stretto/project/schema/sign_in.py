"""`sign_in` in `stretto.yaml`: the OIDC provider, and the role that each of its groups gets."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from stretto.project.schema import placeholders
from stretto.project.schema.fields import Number, Section, Text, must

# The function that serves the sign-in routes.
FUNCTION = "api"
RoleName = Literal["admin", "operator", "viewer", "approver", "caller"]


def is_safe_url(url: str) -> bool:
    """Whether the address uses TLS, or stays on this machine."""
    return bool(re.fullmatch(r"(https://[^\s/@?#]+|http://(localhost|127\.0\.0\.1)(:\d+)?)(/[!-~]*)?", url))


_LITERAL = must("be written out, since only client_secret can be a variable", lambda text: "${" not in text)
_Issuer = Annotated[
    Text,
    _LITERAL,
    must("be an https:// address with no query", lambda url: is_safe_url(url) and not re.search("[?#]", url)),
    must("end before /.well-known/", lambda url: "/.well-known/" not in url),
    must(
        "name your own tenant by its id",
        lambda url: not re.match(r"https://login\.microsoftonline\.\w+/(common|organizations|consumers)\b", url),
    ),
]
_Scope = Annotated[str, must("be one scope, with no space", r"[!#-\[\]-~]+")]


class Grant(Section):
    role: RoleName
    agents: Annotated[list[Text], Field(min_length=1, max_length=100)] | None = None


def _role_alone(value: Any) -> Any:
    return {"role": value} if isinstance(value, str) else value


class SignIn(Section):
    issuer: _Issuer
    client_id: Annotated[Text, _LITERAL]
    client_secret: Text | None = None
    # `openid` is always asked for.
    scopes: list[_Scope] = ["email"]
    groups_claim: Text = "groups"
    # The order matters: a person gets the role of the first group that they are in.
    groups: Annotated[dict[Text, Annotated[Grant, BeforeValidator(_role_alone)]], Field(min_length=1)]
    session_hours: Annotated[Number, Field(gt=0, le=168)] = 8

    @model_validator(mode="after")
    def _secret_is_a_variable(self) -> Self:
        # Not a rule of the field, whose error would quote the secret.
        if self.client_secret and not placeholders.is_variable(self.client_secret):
            raise ValueError("this file is deployed as it is, so write client_secret as ${NAME} and set that variable")
        return self

    @property
    def secret_variable(self) -> str | None:
        return self.client_secret[2:-1] if self.client_secret else None
