"""oidc-provider-mock on loopback. It is made to check PKCE, and a test can change what it answers."""

import base64
import hashlib
import re
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

import flask
import httpx
import jwt
import oidc_provider_mock
from tests.support.app import PATIENCE_SECONDS

from stretto_infra.local.servers import Server


class IdentityProvider:
    def __init__(self, *, knows_any_client):
        self.app = oidc_provider_mock.app(require_client_registration=not knows_any_client, require_nonce=True)
        self.app.before_request(self._check_verifier)
        self.app.after_request(self._amend)
        self.server = Server(self.app)
        self.url = self.server.url
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=PATIENCE_SECONDS, verify=False)
        # Claims to replace in ID tokens. None removes one.
        self.id_token = {}
        # Fields to replace in JSON answers, by path.
        self.answers = {}
        self._challenges = {}

    def register(self, *redirect_uris, **client):
        return self.http.post("/oauth2/clients", json={"redirect_uris": redirect_uris, **client}).json()

    def add(self, subject, **claims):
        self.http.put(f"/users/{subject}", json=claims).raise_for_status()

    def authorize(self, url, subject):
        """Sign in on the provider's page, and return the query that the browser is sent back with."""
        assert url.startswith(f"{self.url}/")
        return _query_of(self.http.post(url, data={"sub": subject}).headers["location"])

    def _check_verifier(self):
        if flask.request.path != "/oauth2/token":
            return None
        digest = hashlib.sha256(flask.request.form.get("code_verifier", "").encode()).digest()
        challenge = ("S256", base64.urlsafe_b64encode(digest).decode().rstrip("="))
        return (
            None if self._challenges.get(flask.request.form["code"]) == challenge else ({"error": "invalid_grant"}, 400)
        )

    def _amend(self, response):
        asked = flask.request.args
        if code := _query_of(response.location or "").get("code"):
            self._challenges[code] = (asked.get("code_challenge_method"), asked.get("code_challenge"))
        if response.mimetype == "text/html":
            # Its pages take a stylesheet from the internet.
            response.data = re.sub(rb"<link[^>]*>", b"", response.data)
        elif response.is_json and response.status_code == 200:
            answer = response.json
            if self.id_token and "id_token" in answer:
                answer["id_token"] = self._signed_anew(answer["id_token"])
            response.data = flask.json.dumps(answer | self.answers.get(flask.request.path, {}))
        return response

    def _signed_anew(self, token):
        claims = jwt.decode(token, options={"verify_signature": False}) | self.id_token
        key = jwt.PyJWK(flask.g.oidc_provider_mock_storage.jwk.as_dict(True))
        kept = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(kept, key.key, "RS256", {"kid": key.key_id})


def _query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


@contextmanager
def identity_provider(*, knows_any_client=False):
    provider = IdentityProvider(knows_any_client=knows_any_client)
    try:
        yield provider
    finally:
        provider.http.close()
        provider.server.stop()
