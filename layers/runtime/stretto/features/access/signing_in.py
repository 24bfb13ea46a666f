"""Signs a person in through the provider. Nothing is stored until the provider has named a member of a listed group.

The browser keeps the attempt as a sealed ticket, so only the tab that began a sign-in can finish it.
"""

import hmac
import json
import secrets
import time
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from stretto.base.errors import InvalidInput, NotFound, StrettoError, Unfinished
from stretto.base.paths import MISSING, lookup
from stretto.cloud import sealing
from stretto.cloud.telemetry import logger
from stretto.features.access import names, people
from stretto.features.access.oidc import Attempt, Json, Provider
from stretto.project.schema.sign_in import SignIn

TICKET_SECONDS = 900
_MAX_NAME_CHARS = 255
# Entra ID has no `email_verified`, and sends the second as an optional claim.
_VERIFIED = ("email_verified", "xms_edov")


class NotListed(StrettoError):
    """The provider knows the person, but none of their groups has a role."""


def begin(settings: SignIn, redirect_uri: str) -> tuple[str, str]:
    """Return the provider's address to send the browser to, and the ticket that `finish` needs."""
    attempt = Attempt(redirect_uri, *(secrets.token_urlsafe(32) for _ in range(3)))
    ticket = json.dumps({"sign_in": asdict(attempt), "until": time.time() + TICKET_SECONDS})
    return Provider(settings).address_for(attempt), sealing.seal(ticket)


def finish(settings: SignIn, ticket: str, state: str, code: str) -> str:
    """Return the person's credential."""
    attempt = _attempt_in(ticket)
    if not hmac.compare_digest(state.encode(errors="replace"), attempt.state.encode()):
        raise InvalidInput("This answer belongs to another sign-in. Sign in again.")
    provider = Provider(settings)
    claims = _completed(settings, provider, *provider.redeem(code, attempt))
    name = _verified_email(claims) or claims["sub"]
    if not (name.strip() and name.isprintable() and len(name) <= _MAX_NAME_CHARS):
        raise InvalidInput("The provider's name for you cannot be shown in the audit log.")
    id, theirs = people.id_of(provider.issuer, claims["sub"]), _groups_in(claims, settings.groups_claim)
    if listed := [group for group in settings.groups if group in (theirs or ())]:
        return people.sign_in(id, names.of_person(name), listed)
    # They may have been in one when they last signed in.
    with suppress(NotFound):
        people.sign_out(id, names.of_person(name))
    reason = "none of your groups has a role here" if theirs is not None else _why_no_groups(settings, claims)
    logger.warning(f"A sign-in was refused: {reason}", extra={"subject": claims["sub"]})
    raise NotListed(f"You signed in as {name}, but {reason}. Ask an administrator for access.")


def _attempt_in(ticket: str) -> Attempt:
    from cryptography.fernet import InvalidToken

    try:
        opened = json.loads(sealing.unseal(ticket))
        if opened["until"] > time.time():
            return Attempt(**opened["sign_in"])
    except (InvalidToken, ValueError, LookupError, TypeError):
        pass
    raise InvalidInput("This sign-in has expired. Sign in again.")


def _completed(settings: SignIn, provider: Provider, claims: Json, access_token: str) -> Json:
    """Add what only userinfo has. Okta, for one, leaves groups and `email_verified` out of its ID tokens."""
    has_groups = _groups_in(claims, settings.groups_claim) is not None
    if has_groups and any(name in claims for name in _VERIFIED):
        return claims
    try:
        more = provider.user_info(access_token, claims["sub"])
    except (InvalidInput, Unfinished):
        if has_groups:
            return claims
        raise
    # An address and the claim that it is verified must come from the same answer.
    address = {name: (claims if _verified_email(claims) else more).get(name) for name in ("email", *_VERIFIED)}
    return more | claims | address


def _verified_email(claims: Json) -> str | None:
    # Cognito's userinfo has the value as text.
    is_verified = any(claims.get(name) is True or claims.get(name) == "true" for name in _VERIFIED)
    return claims["email"] if is_verified and isinstance(claims.get("email"), str) else None


def _groups_in(claims: Json, claim: str) -> list[Any] | None:
    """Return None if the claim is missing. A name with dots that is no claim is a path."""
    found = _verified_email(claims) if claim == "email" else claims.get(claim, lookup(claims, claim.split(".")))
    if found is None or found is MISSING:
        return None
    return found if isinstance(found, list) else [found]


def _why_no_groups(settings: SignIn, claims: Json) -> str:
    if settings.groups_claim == "email":
        return "the provider has not verified your e-mail address"
    # Entra ID sends this in place of more than 200 groups.
    if lookup(claims, ["_claim_names", settings.groups_claim]) is not MISSING:
        return "you are in more groups than the provider will list"
    return f"the provider sent no claim '{settings.groups_claim}' with your groups"
