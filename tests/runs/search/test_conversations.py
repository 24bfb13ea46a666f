import pytest
from tests.runs.search.shop import ask, new_key, rows
from tests.support.provider import says
from tests.support.streams import User

pytestmark = pytest.mark.slow


def found(app, key=None, **query):
    query = {name.replace("named", "key"): value for name, value in query.items()}
    path = "/v1/agent-sessions?" + "&".join(f"{name.replace('label_', 'label.')}={v}" for name, v in query.items())
    listed, page = [], ""
    while page is not None:
        answer = app.http.get(f"{path}&limit=1&page={page}", headers={"x-api-key": key or app.stack.api_key}).json()
        listed, page = listed + answer["data"], answer["next_page"]
    return [row["key"] for row in listed]


def test_conversations_are_found_by_key_and_by_label_once_each(app, provider):
    provider.script(lambda _: says("Fine"))
    for ticket, customer in [("T-1", "dora"), ("T-2", "dora"), ("T-3", "eve"), ("T-1", "dora")]:
        body = {"agent": "desk", "payload": {"ticket": ticket, "customer": customer}}
        last = app.finished(app.api("POST", "/v1/runs", json=body).json()["run_id"])
    desk, echo = (new_key(app, name, "admin", agents=[name])["key"] for name in ("desk", "echo"))

    assert found(app, agent="desk") == found(app, desk) == ["T-3", "T-2", "T-1"]
    assert found(app, label_customer="dora") == found(app, desk, label_customer="dora") == ["T-1", "T-2"]
    assert found(app, named="T-2") == found(app, named="T-2", label_customer="dora") == ["T-2"]
    assert found(app, named="T-2", label_customer="eve") == found(app, named="T") == []
    assert found(app, echo) == found(app, echo, named="T-1") == found(app, echo, label_customer="dora") == []
    path = f"/v1/agent-sessions/{last['session_id']}"
    assert app.http.delete(path, headers={"x-api-key": echo}).status_code == 404
    assert [ask(app, key, path).status_code for key in (desk, echo)] == [200, 404]


def test_a_chats_runs_and_threads_are_found_by_their_user(app, provider):
    provider.script(lambda _: says("Fine"))
    app.rate_windows_end_at(0)
    User(app).say("Hello")

    (run,) = rows(app, agent="helper")
    user = run["labels"]["user"]

    assert user == app.finished(run["run_id"])["run_context"]["user"]["sub"]
    assert found(app, label_user=user) == found(app, named=user) == [user]
