"""Signing in through an OIDC provider, as the console does it."""

import json

import jwt
import pytest
import yaml
from authlib.oauth2.rfc6749 import AuthorizationCodeGrant
from cryptography.hazmat.primitives.asymmetric import rsa
from tests.http.identity_provider import identity_provider
from tests.support.app import eventually
from tests.support.cli import stretto
from tests.support.projects import tool_agent

from stretto.cloud import sealing
from stretto.cloud.aws import Resource
from stretto.features.access import people

GROUPS = {
    "platform": "admin",
    "north": {"role": "approver", "agents": ["peek"]},
    "south": {"role": "approver", "agents": ["other"]},
    "leads": "approver",
    "staff": "viewer",
}
# It names the variable, which is enough for a connector's.
PEEK = 'import os\ndef peek(payload): return {"found": os.environ.get("OIDC_SECRET")}'


class Flow:
    def __init__(self, app, idp):
        self.app, self.idp, self.uri = app, idp, f"{app.stack.url}/console"

    def deploy(self, method="client_secret_basic", **settings):
        self.client = self.idp.register(self.uri, token_endpoint_auth_method=method)
        return self.redeploy(**settings)

    def redeploy(self, **settings):
        method = self.client["token_endpoint_auth_method"]
        secret = {} if method == "none" else {"client_secret": "${OIDC_SECRET}"}
        sign_in = {
            "issuer": self.idp.url,
            "client_id": self.client["client_id"],
            "groups": GROUPS,
            **secret,
            **settings,
        }
        files = {"stretto.yaml": yaml.safe_dump({"sign_in": sign_in}, sort_keys=False), "tools/env.py": PEEK}
        files[".env"] = f"OIDC_SECRET={self.client['client_secret']}"
        return self.app.deploy(files, tool_agent("peek", "env.peek"), tool_agent("other", "env.peek"))

    def begin(self, uri=None):
        return self.app.http.post("/v1/sign-in/begin", json={"redirect_uri": uri or self.uri})

    def answer_for(self, subject, **claims):
        self.idp.add(subject, **claims)
        begun = self.begin().json()
        return self.idp.authorize(begun["url"], subject) | {"ticket": begun["ticket"]}

    def finish(self, answer):
        return self.app.http.post("/v1/sign-in/finish", json=answer)

    def sign_in(self, subject="dana", **claims):
        return self.finish(self.answer_for(subject, **claims))

    def ask(self, signed_in, method="GET", path="/v1/me"):
        assert signed_in.status_code == 200, signed_in.text
        return self.app.http.request(
            method, path, headers={"Authorization": f"Bearer {signed_in.json()['credential']}"}
        )

    def who(self, subject="dana", **claims):
        me = self.ask(self.sign_in(subject, **claims)).json()
        return me["name"], me["role"], me["agents"]

    def people(self, name):
        return [row for row in self.app.api("GET", "/v1/people?limit=100").json()["data"] if row["name"] == name]

    def stored(self):
        table = self.app.stack.ids[Resource.RUNS_TABLE]
        pages = self.app.stack.client("dynamodb").get_paginator("scan").paginate(TableName=table)
        keys = ((item["pk"]["S"], item["sk"]["S"]) for page in pages for item in page["Items"])
        return {key for key in keys if key[0].startswith(("access#", "audit"))}


def refusal(response):
    return f"{response.status_code} {response.json()['error']['message']}"


@pytest.fixture
def flow(app):
    with identity_provider() as idp:
        yield Flow(app, idp)


def test_a_member_gets_the_role_of_their_group_and_nobody_else_gets_in(flow, app):
    build, idp = flow.deploy(), flow.idp
    verified = {"email": "dana@example.com", "email_verified": True}
    assert app.http.get("/v1/sign-in").json() == {"provider": "127.0.0.1"}

    signed_in = flow.sign_in(groups=["staff", "north", "south", "unlisted"], **verified)
    assert flow.ask(signed_in).json()["agents"] == ["other", "peek"]
    assert flow.ask(signed_in, path="/v1/runs").status_code == 403
    assert flow.ask(signed_in, "POST", "/v1/sign-out").json() == {"ended": True}
    assert flow.ask(signed_in).status_code == 401
    assert app.api("POST", "/v1/sign-out").json() == {"ended": False}

    tabs = [flow.sign_in(groups=[group], **verified) for group in ("platform", "staff")]
    assert [flow.ask(tab).json()["role"] for tab in tabs] == ["viewer", "viewer"]
    (dana,) = flow.people("dana@example.com")
    assert [app.api("POST", f"/v1/people/{dana['id']}/sign-out").status_code for _ in range(2)] == [200, 404]
    assert flow.people("dana@example.com") == []
    logged = app.api("GET", "/v1/audit", params={"target": dana["id"]}).json()["data"]
    assert [(row["actor"], row["action"], row["detail"]) for row in logged] == [
        ("admin", "person.sign_out", "dana@example.com"),
        ("dana@example.com", "person.sign_in", "dana@example.com as viewer"),
        ("dana@example.com", "person.sign_in", "dana@example.com as admin"),
        ("dana@example.com", "person.sign_out", "dana@example.com"),
        ("dana@example.com", "person.sign_in", "dana@example.com as approver of other, peek"),
    ]
    # A new sign-in brings no ended one back, and a refused one ends the others.
    latest = flow.sign_in(groups=["staff"])
    assert [flow.ask(tab).status_code for tab in (*tabs, latest)] == [401, 401, 200]
    assert (flow.sign_in(groups=[]).status_code, flow.ask(latest).status_code) == (403, 401)

    assert flow.who(groups=["north", "leads"], **verified) == ("dana@example.com", "approver", None)
    assert flow.who("admin", groups="staff", email="boss@example.com") == ("person:admin", "viewer", None)
    assert flow.who(groups=["staff"], email="dana@example.com", xms_edov=True)[0] == "dana@example.com"
    # As Okta does it, with Cognito's spelling of true.
    idp.id_token = {"groups": None, "email_verified": None, "email": "boss@example.com"}
    assert flow.who(groups=["platform"], **verified | {"email_verified": "true"}) == ("dana@example.com", "admin", None)

    flow.ask(flow.sign_in(groups=["staff"]), "POST", "/v1/sign-out")
    before = flow.stored()
    idp.answers = {"/userinfo": {"sub": "another"}}
    assert "describes another person" in refusal(flow.sign_in(groups=["platform"]))
    idp.id_token, idp.answers = {}, {}
    assert refusal(flow.sign_in(groups=["guests"], **verified)) == (
        "403 You signed in as dana@example.com, but none of your groups has a role here. "
        "Ask an administrator for access."
    )
    assert "sent no claim 'groups'" in refusal(flow.sign_in())
    assert "more groups than the provider will list" in refusal(flow.sign_in(_claim_names={"groups": "src1"}))
    for claims, reason in [
        ({"nonce": "another"}, "another sign-in"),
        ({"aud": "another"}, "Audience"),
        ({"azp": "another"}, "another client"),
        ({"iss": f"{idp.url}/another"}, "issuer"),
        ({"exp": 1}, "expired"),
    ]:
        idp.id_token = claims
        assert reason in refusal(flow.sign_in(groups=["platform"])), claims
    idp.id_token = {}
    for key, algorithm in ((rsa.generate_private_key(65537, 2048), "RS256"), (None, "none")):
        idp.answers = {"/oauth2/token": {"id_token": jwt.encode({"sub": "dana"}, key, algorithm)}}
        assert "required" not in (said := refusal(flow.sign_in())) and "ID token is not valid" in said
    idp.answers = {}

    mine, theirs = flow.answer_for("dana", groups=["staff"]), flow.answer_for("eve", groups=["staff"])
    assert "another sign-in" in refusal(flow.finish(theirs | {"ticket": mine["ticket"]}))
    assert "invalid_grant" in refusal(flow.finish(mine | {"code": theirs["code"]}))
    with app.stack.operated():
        old = sealing.seal(json.dumps(json.loads(sealing.unseal(mine["ticket"])) | {"until": 1}))
    for ticket in (old, "é", mine["ticket"][:-9]):
        assert refusal(flow.finish(mine | {"ticket": ticket})) == "400 This sign-in has expired. Sign in again."
    for uri in (f"{idp.url}/console", f"{app.stack.url}/other", "console"):
        assert "must be this stack's console" in refusal(flow.begin(uri))
    assert flow.stored() == before
    assert flow.finish(mine).status_code == 200
    assert "invalid_grant" in refusal(flow.finish(mine))

    assert app.run("peek", {})["output"] == {"found": None}
    written = [app.stack.log, *(path for path in build.folder.rglob("*") if path.is_file())]
    assert [path for path in written if flow.client["client_secret"].encode() in path.read_bytes()] == []


@pytest.mark.slow
def test_a_deploy_or_a_command_takes_a_signed_in_persons_access_away(flow, app):
    flow.deploy()
    tabs = {
        name: flow.sign_in(name, groups=groups)
        for name, groups in {"ada": ["platform"], "bo": ["leads", "north", "staff"], "cy": ["staff"]}.items()
    }

    def roles():
        return [flow.ask(tab).json().get("role") for tab in tabs.values()]

    flow.redeploy(groups={"staff": "caller", "north": "operator"})
    assert roles() == [None, "caller", "caller"]
    assert [flow.ask(tabs[name], path="/openai/v1/models").status_code for name in ("ada", "bo")] == [401, 200]
    assert [person["role"] for person in flow.people("person:ada")] == [None]

    environment = {"STRETTO_API_KEY": app.stack.api_key}
    done = stretto("people", "sign-out", "Person:Cy", "--url", app.stack.url, environment=environment)
    assert done.stdout == "Signed out person:cy\n"
    assert roles() == [None, "caller", None]

    app.deploy(tool_agent("peek", "env.peek"), {"tools/env.py": PEEK})
    assert roles() == [None] * 3


@pytest.mark.soak
def test_other_clients_and_claims(flow, app, monkeypatch):
    # The mock registers clients that have no secret, but would not give them tokens.
    methods = ["none", *AuthorizationCodeGrant.TOKEN_ENDPOINT_AUTH_METHODS]
    monkeypatch.setattr(AuthorizationCodeGrant, "TOKEN_ENDPOINT_AUTH_METHODS", methods)
    flow.deploy("none", groups_claim="realm_access.roles", issuer=f"{flow.idp.url}/")
    assert flow.who(realm_access={"roles": ["leads"]})[1] == "approver"
    tabs = [flow.sign_in(realm_access={"roles": ["leads"]}) for _ in range(people.MAX_SIGN_INS + 1)]
    assert [flow.ask(tab).status_code for tab in tabs[:2]] == [401, 200]
    flow.redeploy(issuer=f"{flow.idp.url}/")
    assert flow.ask(tabs[-1]).status_code == 401

    discovery = "/.well-known/openid-configuration"
    flow.idp.answers = {discovery: {"token_endpoint_auth_methods_supported": ["client_secret_post"]}}
    flow.deploy("client_secret_post", groups_claim="email", groups={"dana@example.com": "admin"}, session_hours=0.001)
    assert "has not verified your e-mail" in refusal(flow.sign_in(email="dana@example.com"))
    signed_in = flow.sign_in(email="dana@example.com", email_verified=True)
    eventually(lambda: flow.ask(signed_in).status_code == 401)

    flow.idp.answers = {discovery: {"issuer": f"{flow.idp.url}/another"}}
    flow.deploy(client_secret="${UNSET}")
    assert "the provider gives its issuer as" in refusal(flow.begin())
    flow.idp.answers = {discovery: {"jwks_uri": "keys.json"}}
    assert "jwks_uri is not an https:// address" in refusal(flow.begin())
    flow.idp.answers = {}
    assert refusal(flow.sign_in(groups=["staff"])) == "503 Sign-in is not set up: the variable UNSET is not set."
    flow.deploy(issuer=f"{flow.idp.url}/nothing")
    assert refusal(flow.begin()) == "503 The sign-in provider did not answer as expected. Try again."

    app.deploy(tool_agent("peek", "env.peek"), {"tools/env.py": PEEK})
    assert (app.http.get("/v1/sign-in").json(), flow.begin().status_code) == ({"provider": None}, 404)
