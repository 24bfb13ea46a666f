"""The routes that show the database, retrieval and an agent."""

import json
from itertools import count

import pytest
from tests.connectors.helpers import connector
from tests.support.app import App
from tests.support.projects import MODEL, llm_agent, pipeline, tool_agent
from tests.support.retrieval import CALLER, call, delete, embeddings, store

from stretto.features.data import browsing

SETTINGS = {"stretto.yaml": "retrieval: {embedding_model: openai/words}\ndatabase: {indexes: {shown: [status]}}"}
ORDERS = [{"_id": f"o/{n}", "status": "late" if n % 3 == 0 else "paid", "total": n} for n in range(8)]
REFUND = {
    "tools/shop.py": '''
        def refund(amount: int, token: str = "hidden-default"):
            """Pays money back."""
    '''
}
SERVER = {"name": "crm", "url": "http://127.0.0.1:9/hidden-path", "headers": {"X-Key": "hidden-header"}}
DOCUMENTS = "/v1/database/collections/shown/documents"


@pytest.fixture(scope="module")
def app(stack, provider_server, tmp_path_factory):
    app = App(stack, tmp_path_factory.mktemp("data-routes"))
    approval = {"tools": [{"shop.refund": "param.amount > 100"}, "mcp:crm.close"]}
    app.deploy(
        *(SETTINGS, CALLER, REFUND, tool_agent("open", "t.call"), pipeline("steps", ["open"])),
        llm_agent("desk", tools=["shop.refund"], approval=approval, mcp_servers=[SERVER]),
        connector("open", "webhook", agents=["open"]),
        connector("out", "webhook", "outbound", ["desk"], outbound_url="http://127.0.0.1:9/hidden-hook"),
    )
    provider_server.script(embeddings)
    call(
        app,
        ("db_insert", {"collection": "shown", "documents": ORDERS}),
        ("db_insert", {"collection": "shown_once", "documents": {"_id": "x"}}),
        ("db_delete", {"collection": "shown_once", "filter": {"_id": "x"}}),
        *(store(f"Text of {name}", name, "shown.faq", lang="en") for name in ("a/1", "a/2", "b")),
        *(store("Other", "c", namespace) for namespace in ("shown", "shown.gone")),
        delete("c", "shown.gone"),
    )
    return app


def pages(app, path, **query):
    found = [app.api("GET", path, params=query).raise_for_status().json()]
    while page := found[-1]["next_page"]:
        found.append(app.api("GET", path, params=query | {"page": page}).raise_for_status().json())
    return found


def rows(app, path, **query):
    return [row for page in pages(app, path, **query) for row in page["data"]]


def test_collections_are_listed_with_their_counts_but_not_empty_ones(app):
    listed = {row["name"]: row["document_count"] for row in rows(app, "/v1/database/collections", limit=2)}

    assert (listed["shown"], "shown_once" in listed) == (8, False)


@pytest.mark.parametrize(
    ("spec", "totals", "searched"),
    [
        ({}, list(range(8)), 8),
        ({"total": {"$gte": 5}}, [5, 6, 7], 8),
        ({"status": "late"}, [0, 3, 6], 3),
        ({"_id": {"$in": ["o/7", "o/1", "o/2", "none"]}}, [1, 2, 7], 3),
    ],
)
def test_pages_of_documents_have_each_match_once_and_use_an_index(app, spec, totals, searched):
    found = pages(app, DOCUMENTS, filter=json.dumps(spec), limit=2)

    assert [document["total"] for page in found for document in page["data"]] == totals
    assert sum(page["searched"] for page in found) == searched


def test_a_page_ends_at_each_bound_and_says_where():
    def endless(row, size=0):
        return (browsing.Candidate(str(n), row, size) for n in count(1))

    assert browsing.page(endless(None), 50) == {"data": [], "next_page": "2000", "searched": 2000}
    assert browsing.page(endless(None, 350_000), 50)["next_page"] == "29"
    assert browsing.page(endless({"text": "é" * 175_000}), 50)["next_page"] == "3"


def test_retrieval_shows_namespaces_their_entries_and_an_entrys_text(app):
    def ids(**query):
        return [row["entry_id"] for row in rows(app, "/v1/retrieval/entries", namespace="shown.faq", limit=1, **query)]

    entry = app.api("GET", "/v1/retrieval/entry", params={"namespace": "shown.faq", "entry_id": "a/2"}).json()

    assert rows(app, "/v1/retrieval/namespaces", prefix="shown", limit=1) == [
        {"name": "shown", "entry_count": 1},
        {"name": "shown.faq", "entry_count": 3},
    ]
    assert (ids(), ids(prefix="a/"), ids(prefix="z")) == (["a/1", "a/2", "b"], ["a/1", "a/2"], [])
    assert (entry["content"], entry["metadata"], entry["chunk_count"]) == ("Text of a/2", {"lang": "en"}, 1)


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        (f"{DOCUMENTS}?filter=nope", 400, "not valid JSON"),
        (f"{DOCUMENTS}?filter=[]", 400, "must be an object"),
        (f'{DOCUMENTS}?filter={{"$where":1}}', 400, "Unknown operator"),
        (f"{DOCUMENTS}?sort=total", 400, "not supported"),
        (f"{DOCUMENTS}?page={'x' * 251}", 400, "next_page"),
        ("/v1/database/collections/Shown/documents", 400, "Invalid collection name"),
        ("/v1/database/collections/never_shown/documents", 404, "no collection"),
        ("/v1/retrieval/entries?namespace=a..b", 400, "Invalid namespace"),
        ("/v1/retrieval/entry", 400, "entry_id must be"),
        ("/v1/retrieval/entry?namespace=shown.gone&entry_id=c", 404, "no entry"),
        ("/v1/project/agents/nobody", 404, "no agent"),
    ],
)
def test_a_bad_request_says_what_is_wrong(app, path, status, words):
    answer = app.api("GET", path)

    assert (answer.status_code, words in answer.json()["error"]["message"]) == (status, True)


def test_an_agent_is_described_without_anything_that_can_hold_a_secret(app):
    answer = app.api("GET", "/v1/project/agents/desk")
    desk, steps = answer.json(), app.api("GET", "/v1/project/agents/steps").json()

    assert "hidden" not in answer.text
    assert (desk["model"], desk["system_prompt"], desk["limits"]["max_iterations"]) == (MODEL, "Be brief.", 100)
    assert [(tool["ref"], tool["approval_conditions"]) for tool in desk["tools"]] == [
        ("shop.refund", ["param.amount > 100"])
    ]
    assert desk["approval"]["server_tools"] == [{"ref": "mcp:crm.close", "condition": None}]
    assert desk["connectors"] == [{"key": "out", "type": "webhook", "mode": "outbound"}]
    assert (steps["type"], steps["steps"], steps["model"]) == ("sequential", ["open"], None)


def test_a_key_for_one_agent_sees_that_agent_and_no_shared_data(app):
    key = app.api("POST", "/v1/keys", json={"name": "desk-only", "role": "viewer", "agents": ["desk"]}).json()
    paths = ("/v1/project/agents/desk", "/v1/project/agents/open", DOCUMENTS, "/v1/retrieval/namespaces")

    assert [app.http.get(path, headers={"x-api-key": key["key"]}).status_code for path in paths] == [200, 404, 403, 403]
