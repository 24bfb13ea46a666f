"""Talks to an OpenID Connect provider, as a client of the authorization code flow with PKCE."""

import base64
import hashlib
import hmac
import json
import time
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import quote_plus, urlencode

import urllib3

from stretto.base.errors import InvalidInput, Unfinished
from stretto.cloud import own_variables
from stretto.cloud.telemetry import logger
from stretto.project.schema.sign_in import SignIn, is_safe_url

Json = dict[str, Any]
# Four requests must fit in API Gateway's 29 seconds.
_TIMEOUT = urllib3.Timeout(total=6)
_MAX_ANSWER_BYTES = 1_000_000
_DISCOVERY_SECONDS = 600
_CLOCK_SKEW_SECONDS = 60
_ALGORITHMS = [*(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)), "EdDSA"]
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
# Google may leave out the scheme.
_OTHER_SPELLINGS = {"https://accounts.google.com": ["accounts.google.com"]}


@dataclass(frozen=True)
class Attempt:
    """The values that tie the provider's answer to one sign-in."""

    redirect_uri: str
    state: str
    nonce: str
    verifier: str


class Provider:
    def __init__(self, settings: SignIn) -> None:
        self._settings = settings
        self._about = _discover(settings.issuer.rstrip("/"), time.monotonic() // _DISCOVERY_SECONDS)
        self.issuer: str = self._about["issuer"]

    def address_for(self, attempt: Attempt) -> str:
        """Return the provider's page on which a person signs in."""
        digest = hashlib.sha256(attempt.verifier.encode()).digest()
        query = {
            "response_type": "code",
            "client_id": self._settings.client_id,
            "redirect_uri": attempt.redirect_uri,
            "scope": " ".join(dict.fromkeys(["openid", *self._settings.scopes])),
            "state": attempt.state,
            "nonce": attempt.nonce,
            "code_challenge": base64.urlsafe_b64encode(digest).decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        endpoint = self._about["authorization_endpoint"]
        return f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query)}"

    def redeem(self, code: str, attempt: Attempt) -> tuple[Json, str]:
        """Exchange the code, and return the ID token's verified claims and the access token."""
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": attempt.redirect_uri}
        form["code_verifier"] = attempt.verifier
        fields, headers = self._client_credentials()
        tokens = _ask(self._about["token_endpoint"], headers, form | fields)
        if not isinstance(tokens.get("id_token"), str):
            raise InvalidInput("The provider sent no ID token.")
        return self._verified(tokens["id_token"], attempt.nonce), str(tokens.get("access_token", ""))

    def user_info(self, access_token: str, subject: str) -> Json:
        if "userinfo_endpoint" not in self._about:
            return {}
        claims = _ask(self._about["userinfo_endpoint"], {"Authorization": f"Bearer {access_token}"})
        if claims.get("sub") != subject:
            raise InvalidInput("The provider's userinfo describes another person than its ID token.")
        return claims

    def _client_credentials(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return the form fields and the headers that name this client to the token endpoint."""
        client_id, variable = self._settings.client_id, self._settings.secret_variable
        if not variable:
            return {"client_id": client_id}, {}
        if not (secret := own_variables.read().get(variable, "").strip()):
            raise Unfinished(f"Sign-in is not set up: the variable {variable} is not set.")
        methods = self._about.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        if "client_secret_basic" not in methods:
            return {"client_id": client_id, "client_secret": secret}, {}
        # RFC 6749, section 2.3.1, has both parts form-encoded first.
        pair = f"{quote_plus(client_id)}:{quote_plus(secret)}"
        return {}, {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}

    def _verified(self, token: str, nonce: str) -> Json:
        # Imported here, since the function has it only in a project with `sign_in`.
        import jwt

        client_id = self._settings.client_id
        try:
            # Fetched each time, so a new key works at once. Only a code that the provider accepted leads here.
            keys = jwt.PyJWKSet.from_dict(_ask(self._about["jwks_uri"])).keys
            key_id = jwt.get_unverified_header(token).get("kid")
            fitting = [key for key in keys if key.public_key_use != "enc" and key_id in (None, key.key_id)]
            if not fitting:
                raise jwt.InvalidTokenError("Its key is unknown")
            claims: Json = jwt.decode(
                token,
                fitting[0],
                _ALGORITHMS,
                {"require": ["exp", "iat", "sub"]},
                audience=client_id,
                issuer=[self.issuer, *_OTHER_SPELLINGS.get(self.issuer, ())],
                leeway=_CLOCK_SKEW_SECONDS,
            )
            if not hmac.compare_digest(str(claims.get("nonce")).encode(errors="replace"), nonce.encode()):
                raise jwt.InvalidTokenError("It belongs to another sign-in")
            if claims.get("azp", client_id) != client_id:
                raise jwt.InvalidTokenError("It was issued to another client")
        except jwt.PyJWTError as error:
            raise InvalidInput(f"The provider's ID token is not valid: {error!s:.200}") from None
        return claims


@lru_cache(maxsize=1)
def _discover(issuer: str, period: float) -> Json:
    about = _ask(f"{issuer}/.well-known/openid-configuration")
    if str(about.get("issuer")).rstrip("/") != issuer:
        raise Unfinished(f"Sign-in is not set up: the provider gives its issuer as {about.get('issuer')!s:.200}.")
    for name in (*_ENDPOINTS, *about.keys() & {"userinfo_endpoint"}):
        if not is_safe_url(str(about.get(name))):
            raise Unfinished(f"Sign-in is not set up: the provider's {name} is not an https:// address.")
    return about


def _ask(url: str, headers: dict[str, str] | None = None, form: dict[str, str] | None = None) -> Json:
    """Return the provider's JSON object. Follows no redirect, which could take a credential elsewhere."""
    headers = {"Accept": "application/json", **(headers or {})}
    headers |= {"Content-Type": "application/x-www-form-urlencoded"} if form else {}
    method, body = ("POST", urlencode(form)) if form else ("GET", None)
    try:
        with urllib3.PoolManager(retries=False, timeout=_TIMEOUT) as pool:
            response = pool.request(method, url, body=body, headers=headers, redirect=False, preload_content=False)
            with response:
                answer = json.loads(response.read(_MAX_ANSWER_BYTES))
    except (urllib3.exceptions.HTTPError, ValueError) as error:
        logger.warning(f"The sign-in provider gave no JSON at {url}: {type(error).__name__}")
        raise Unfinished("The sign-in provider did not answer as expected. Try again.") from None
    if response.status == 200 and isinstance(answer, dict):
        return answer
    # Only the error's code: its description may repeat the request.
    reason = f"{answer.get('error')!s:.60}" if isinstance(answer, dict) else "no reason"
    logger.warning(f"The sign-in provider answered {response.status} at {url}: {reason}")
    raise (InvalidInput if 400 <= response.status < 500 else Unfinished)(f"The provider refused the sign-in: {reason}.")
