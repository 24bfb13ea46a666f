"""Named keys and the audit log's route."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from tests.aws.fake_account import Account
from tests.http.holders import Holder, logged
from tests.support import faults
from tests.support.app import App
from tests.support.projects import llm_agent

from stretto.cloud import dynamo
from stretto.features.access import names
from stretto.runs import audit


@pytest.fixture(scope="module", autouse=True)
def deployed(stack, tmp_path_factory):
    with App(stack, tmp_path_factory.mktemp("keys")) as app:
        app.deploy(llm_agent())


def create(app, name, role="viewer", **fields):
    return app.api("POST", "/v1/keys", json={"name": name, "role": role, **fields})


def me(app, credential):
    return app.http.get("/v1/me", headers={"x-api-key": credential})


def test_a_key_is_shown_once_and_stops_working_in_every_function_when_revoked(app):
    admin = Holder(app, "admin")
    created = admin.ok("POST", "/v1/keys", {"name": "Dana", "role": "caller", "agents": ["helper", "helper"]})
    key, path = created.pop("key"), f"/v1/keys/{created['id']}"

    def statuses(credential):
        headers = {"Authorization": f"Bearer {credential}"}
        return {app.http.get(path, headers=headers).status_code for path in ("/v1/me", "/openai/v1/models")}

    permissions = ["identity:read", "runs:read", "runs:start"]
    assert me(app, key).json() == {"name": "Dana", "role": "caller", "permissions": permissions, "agents": ["helper"]}
    assert (statuses(key), created["created_by"], created["revoked_at"]) == ({200}, admin.name, None)
    assert admin.ok("GET", "/v1/keys?limit=1")["data"] == [created]
    assert key[-64:] not in str(app.table()) + app.stack.log.read_text()
    for wrong in (key[:-64] + admin.key[-64:], key[:-1], created["id"]):
        assert statuses(wrong) == {401}
    assert create(app, "dana").status_code == 409

    revoked = admin.ok("DELETE", path)
    assert statuses(key) == {401}
    assert create(app, "dana").status_code == 201
    # A repeat changes nothing, and does not free the name of the newer key.
    assert (admin.ok("DELETE", path), create(app, "dana").status_code) == (revoked, 409)
    assert revoked["revoked_at"]
    assert key not in admin.request("DELETE", f"/v1/keys/{key}").text
    assert logged(app, admin) == [("key.create", created["id"]), ("key.revoke", created["id"])]


def test_a_command_for_a_stage_uses_a_named_key_and_needs_no_right_to_the_stages_own(app, tmp_path):
    admin, command = Holder(app, "admin"), ("audit", "--stage", "main", "--project", tmp_path)
    with closing(Account()) as aws:
        aws.deploy(None, app.stack.url)
        aws.refused["GetSecretValue"] = ["AccessDeniedException"]
        assert f"{admin.name} as admin" in aws.stretto(*command, STRETTO_API_KEY=admin.key).stdout
        assert "pass --url" in aws.stretto(*command, STRETTO_API_KEY="local-api-key").stderr


def test_a_key_as_it_was_first_stored_keeps_working(app):
    id = "key_" + "0" * 24
    item = {"pk": "access#keys", "sk": id, "id": id, "name": "old", "role": "viewer", "agents": '["helper"]'}
    item |= {"created_at": 1, "created_by": "admin"}
    item["token_hash"] = "e4f1f4b4afbb78bd5da0471e7bae8a03eaac3578107daa20ea11ca092cd033fd"
    # The second is of a later release.
    for role, agents in (("viewer", ["helper"]), ("auditor", None)):
        with app.stack.operated():
            dynamo.apply(dynamo.RUNS.put(item | {"role": role}))
        assert me(app, f"stretto_{id}_{'f' * 64}").json().get("agents") == agents


def test_of_requests_for_one_name_exactly_one_gets_a_key(app):
    with ThreadPoolExecutor(2) as pool:
        statuses = pool.map(lambda _: create(app, "contested").status_code, range(2))
    assert sorted(statuses) == [201, 409]


def test_a_key_whose_answer_was_lost_is_listed_with_its_audit_entry(app):
    point = faults.Point("api", "TransactWriteItems", 1)
    with faults.Injector(app, point, "kill after").installed():
        assert create(app, "lost").is_server_error

    (key,) = app.api("GET", "/v1/keys?limit=1").json()["data"]
    (entry,) = app.api("GET", "/v1/audit", params={"target": key["id"]}).json()["data"]
    assert (key["name"], entry["actor"], entry["action"]) == ("lost", "admin", "key.create")
    assert entry["detail"] == "lost as viewer"


def test_no_key_passes_for_the_stage_a_person_or_an_end_user(app):
    for name in ("end user", "dana@example.com", "person:dana", "slack:U1", "\u0430dmin", "admin\n", "", "x" * 65):
        assert create(app, name).status_code == 400, name
    assert me(app, create(app, "Admin").json()["key"]).json()["name"] == "key:Admin"
    assert me(app, app.stack.api_key).json()["name"] == "admin"
    assert [names.of_key(name) for name in ("admin", "end-user", "admin2")] == ["key:admin", "key:end-user", "admin2"]
    people = ("admin", "end user", "key:a@b", "a@b.example")
    assert [*map(names.of_person, people)] == ["person:admin", "person:end user", "person:key:a@b", "a@b.example"]


def test_a_mistaken_role_or_list_of_agents_is_refused(app):
    mistakes = [{"role": "owner"}, {"agent": ["helper"]}]
    mistakes += ({"agents": agents} for agents in ([], "helper", ["*"], [f"a{n}" for n in range(101)]))
    assert {create(app, "mistaken", **fields).status_code for fields in mistakes} == {400}


def test_keys_and_audit_entries_come_in_pages_newest_first(app):
    admin = Holder(app, "admin")
    ids = [admin.ok("POST", "/v1/keys", {"name": f"paged-{n}", "role": "viewer"})["id"] for n in range(3)][::-1]

    for path, field in (("/v1/keys?limit=2", "id"), (f"/v1/audit?limit=2&actor={admin.name}", "target")):
        first = admin.ok("GET", path)
        second = admin.ok("GET", f"{path}&page={first['next_page']}")
        assert [row[field] for row in first["data"] + second["data"]][:3] == ids
        assert [admin.status("GET", f"{path}&{query}") for query in ("page=x", "role=admin")] == [400, 400]
    assert (len(second["data"]), second["next_page"]) == (1, None)
    assert admin.listed(f"/v1/audit?action=key.revoke&target={ids[0]}", "at") == []


def test_a_filter_of_the_audit_log_reads_a_bounded_number_of_entries(app, monkeypatch):
    # Only this process has the lower bound, and nothing else in it reads the log.
    monkeypatch.setattr(audit, "MAX_SEARCHED", 2)
    with app.stack.operated():
        for actor in ("sought", "other", "other"):
            audit.record(actor, "run.cancel", "r")
        first, cursor = audit.newest(None, 10, actor="sought")
        second, _ = audit.newest(cursor, 10, actor="sought")
    assert (first, [entry["actor"] for entry in second]) == ([], ["sought"])
