import io
import json
import sqlite3
from contextlib import closing
from unittest import mock

import pytest
from tests.models.common import ModelFunction
from tests.support.app import App
from tests.support.faults import Injector, Point
from tests.support.projects import llm_agent, tool_agent
from tests.support.provider import Answer, calls, fails, says
from tests.support.retrieval import CALLER, SETTINGS, call, delete, embeddings, ids, namespaces, query, store
from werkzeug import Request, Response

OLD_NAMES = {
    "retrieval_query": "query_knowledge",
    "retrieval_store": "store_knowledge",
    "retrieval_delete": "delete_knowledge",
    "retrieval_list_namespaces": "kb_list_namespaces",
}
MIDDLEWARE = {
    "middleware/crashing.py": """
        from stretto.tools import retrieval_delete, retrieval_store

        async def before(content, context):
            context["stored"] = await retrieval_store("memo earlier", "x", "s")
            context["deleted"] = await retrieval_delete(namespace="d")
            return content
    """
}
# Each has an entry. `r.ab` only begins like `r.a`.
PLACES = {"0": None, "r": "r", "a": "r.a", "k": "r.a.kept", "b": "r.ab"}
PREVENT, PERMIT = ({"prevent_write": value, "prevent_delete": value} for value in (True, False))
# The rules, and the places where they let an agent read, write and delete.
RULES = {
    "no-write": ({"retrieval": {"prevent_write": True}}, "0rakb", "", "0rakb"),
    "no-delete": ({"retrieval": {"prevent_delete": True, "namespaces": {"r": None}}}, "rakb", "rakb", ""),
    "old-names": ({"knowledge": {"namespaces": ["r.a"]}}, "ak", "ak", "ak"),
    "nowhere": ({"retrieval": {"namespaces": []}}, "", "", ""),
    "one-flag": (
        {"retrieval": {"namespaces": {"r.a": {"prevent_write": True}, "r.ab": {"prevent_delete": True}}}},
        *("akb", "b", "ak"),
    ),
    "overridden": (
        {"retrieval": {**PREVENT, "namespaces": {"r.a": PERMIT, "r.a.kept": PREVENT, "r.ab": None}}},
        *("akb", "a", "a"),
    ),
}


@pytest.fixture(scope="module")
def deployed(stack, provider_server, tmp_path_factory):
    app = App(stack, tmp_path_factory.mktemp("retrieval"))
    agents = [tool_agent("open", "t.call"), tool_agent("together", "t.together"), tool_agent("crashing", "t.call")]
    for name, (rules, *_) in RULES.items():
        tools = list(OLD_NAMES.values() if name == "old-names" else OLD_NAMES)
        agents += [tool_agent(f"import-{name}", "t.call", **rules), llm_agent(f"model-{name}", tools=tools, **rules)]
    app.deploy(SETTINGS, CALLER, MIDDLEWARE, *agents)
    provider_server.script(embeddings)
    call(app, *(store("seed", f"seed-{letter}", place) for letter, place in PLACES.items()))
    return app


@pytest.fixture
def app(deployed, provider):
    provider.script(embeddings)
    return deployed


def by_model(app, provider, *turns, agent):
    """The results of the calls, which the model makes one list at a time."""

    def answer(seen):
        if "input" in seen.body:
            return embeddings(seen)
        turn = sum(message["role"] == "assistant" for message in seen.body["messages"])
        return calls(*turns[turn]) if turn < len(turns) else says("Done")

    provider.script(answer)
    run = app.run(agent)
    assert run["status"] == "completed", run["error"]
    return [json.loads(result) for result in provider.requests[-1].tool_results]


def stored_passages(app, word):
    with closing(sqlite3.connect(app.stack.folder / "data.sqlite")) as saved:
        counts = (
            "SELECT count(*) FROM vectors WHERE instr(metadata, ?)",
            "SELECT count(*) FROM objects WHERE instr(body, ?)",
        )
        return [
            saved.execute(count, [value]).fetchone()[0]
            for count, value in zip(counts, (word, word.encode()), strict=True)
        ]


@pytest.mark.parametrize("caller", ["import", "model"])
@pytest.mark.parametrize("name", RULES)
def test_every_tool_obeys_every_rule(app, provider, name, caller):
    _, readable, writable, deletable = RULES[name]
    turns = [
        [*(query("seed", place, min_score=0.9, max_results=9) for place in PLACES.values())],
        [namespaces(place, depth=0) for place in PLACES.values()],
        [store("fresh", f"new-{letter}", place) for letter, place in PLACES.items()],
        [delete(f"new-{letter}", place) for letter, place in PLACES.items()],
    ]
    if name == "old-names":
        turns = [[(OLD_NAMES[tool], arguments) for tool, arguments in turn] for turn in turns]
    if caller == "model":
        results = by_model(app, provider, turns[0] + turns[1], *turns[2:], agent=f"model-{name}")
    else:
        results = call(app, *(request for turn in turns for request in turn), agent=f"import-{name}")
    for at, (letter, place) in enumerate(PLACES.items()):
        found, listed, stored, deleted = results[at :: len(PLACES)]
        visible = {"0": "0rakb", "r": "rakb", "a": "ak"}.get(letter, letter)
        visible = [inner for inner in visible if inner in readable]
        if not visible:
            assert "may not use" in found["error"] and "may not use" in listed["error"]
        else:
            assert sorted(ids(found)) == sorted(f"seed-{inner}" for inner in visible)
            rows = [listed["parent"], *listed["namespaces"]] if place else listed
            counted = {row["name"]: row["entry_count"] for row in rows if row["name"][0] == "r" and row["entry_count"]}
            assert counted == {PLACES[inner]: 1 for inner in visible if inner != "0"}
            top = next(row for row in rows if row["name"] == (place or "r"))
            assert top["total_entry_count"] == len(counted)
        assert stored["success"] if letter in writable else "may not" in stored["error"]
        if letter in deletable or (not place and deletable):
            assert deleted == {"ok": True, "deleted_chunks": int(letter in writable)}
        else:
            assert "may not" in deleted["error"]
    left = [answer["deleted_chunks"] for answer in call(app, *(delete(f"new-{letter}") for letter in PLACES))]
    assert left == [letter in writable and letter not in deletable for letter in PLACES]


def test_a_delete_from_above_never_reaches_what_is_protected(app, provider):
    attempts = [delete(namespace="r.a"), delete("seed-k"), delete("seed-b"), delete(namespace="r"), delete("seed-r")]
    for *refused, hidden in (
        call(app, *attempts, agent="import-overridden"),
        by_model(app, provider, attempts, agent="model-overridden"),
    ):
        assert ["may not" in answer["error"] for answer in refused] == [True] * 4
        assert hidden == {"ok": True, "deleted_chunks": 0}
    assert call(app, namespaces("r"))[0]["parent"]["total_entry_count"] == 4


def test_entries_belong_to_their_namespace_and_come_back_exactly(app):
    metadata = {"big": 10**40 + 1, "tiny": 5e-324, "whole": 1.0, "": [None, {"a.b": "\ud800 \x00 \U0001f600"}]}
    text = "alpha \ud800 \x00 \U0001f600 \u05e9"
    *_, named, found, listed, ambiguous, deleted, left, emptied, nothing = call(
        app,
        store("gamma erased", "same", "e.one"),
        store(text, "same", "e.one", **metadata),
        store("beta", "same", "e.two.deep"),
        store("delta", None, "e"),
        query("alpha", "e"),
        namespaces("e"),
        delete("same"),
        delete("same", "e.one"),
        query("alpha beta gamma", "e"),
        delete(namespace="e"),
        namespaces("e"),
    )
    assert named == {"entry_id": mock.ANY, "success": True, "chunk_count": 1} and len(named["entry_id"]) == 36
    expected = {"content": text, "entry_id": "same", "namespace": "e.one", "score": 1.0, "metadata": metadata}
    assert json.dumps(found) == json.dumps({"results": [expected]})
    assert [tuple(row.values()) for row in (listed["parent"], *listed["namespaces"])] == [
        *(("e", 1, 3, True), ("e.one", 1, 1, False), ("e.two", 0, 1, True))
    ]
    assert "e.one and e.two.deep" in ambiguous["error"]
    assert (deleted["deleted_chunks"], emptied["deleted_chunks"], nothing["namespaces"]) == (1, 2, [])
    assert [result["namespace"] for result in left["results"]] == ["e.two.deep"]
    assert stored_passages(app, "gamma erased") == stored_passages(app, "alpha") == [0, 0]


def test_a_selective_filter_finds_a_match_that_ranks_far_down(app):
    wide = {f"field{number}": number for number in range(150)}
    cases = [
        ({"kind": "rare"}, ["far"]),
        ({"year": 2020.0, "lines.sku": {"$in": ["q", "z"]}}, ["far"]),
        ({"field149": 149}, ["wide"]),
        ({"year": {"$gt": 2000}}, ["far"]),
        ({"$or": [{"kind": {"$regex": "^RA"}}, {"field0": 0}]}, ["far", "wide"]),
        ({"kind": {"$ne": "common"}, "lines": {"$elemMatch": {"sku": "q"}}}, ["far"]),
        ({"kind": None}, ["wide"]),
    ]
    crowd = store("\n\n".join(["refund " * 80] * 210), "crowd", "f", kind="common")
    far = store("refund refund parcel", "far", "f", kind="rare", year=2020, lines=[{"sku": "p"}, {"sku": "q"}])
    crowded, _, _, plain, *found, deleted = call(
        app,
        *(crowd, far, store("refund parcel", "wide", "f", **wide), query("refund", "f", max_results=20)),
        *(query("refund", "f", where) for where, _ in cases),
        delete(namespace="f", where={"kind": {"$nin": ["rare"]}}),
    )
    assert (crowded["chunk_count"], ids(plain)) == (210, ["crowd"] * 20)
    assert [ids(answer) for answer in found] == [expected for _, expected in cases]
    assert not any("incomplete" in answer for answer in found)
    assert deleted["deleted_chunks"] == 211


def test_bad_input_is_named_and_changes_nothing(app, provider):
    cases = [
        (store(" \n", "x", "b"), "blank"),
        (store("a" * 1_000_001, "x", "b"), "1,000,000"),
        (store("a", "x", "b", note="n" * 32_000), "32,000"),
        (store("a", "x\n", "b"), "entry_id"),
        *((store("a", "x", name), "Invalid namespace") for name in ("", "b..c", "b/c", ".".join("b" * 11), 5)),
        (query("a", "b", {"n": {"$near": 1}}), "$near"),
        (query("a", max_results=21), "1 to 20"),
        (query("a", min_score="high"), "min_score"),
        (query(""), "blank"),
        (delete(where={"n": 1}), "needs an entry_id or a namespace"),
        (delete("", "b"), "entry_id"),
        (delete(namespace="b", where={"$where": 1}), "$where"),
        (delete(namespace="b", where={"text": {"$regex": "^(a|aa)+$"}}), "$regex took"),
        (namespaces(depth=11), "depth"),
    ]
    before = store("first", "w", "b", text="aa"), store("kept", "x", "b", text="a" * 60 + "!")
    _, _, *answers, found = call(app, *before, *(request for request, _ in cases), query("first kept", "b"))
    assert [cause for (_, cause), answer in zip(cases, answers, strict=True) if cause not in answer["error"]] == []
    assert sorted(result["content"] for result in found["results"]) == ["first", "kept"]

    provider.script(fails(429, "Slow down", retry_after=600), embeddings)
    failed, found = call(app, store("lost", "x", "b"), query("kept", "b"))
    assert "Slow down" in failed["error"] and ids(found) == ["x"]


def version(number):
    return store("\n\n".join([f"{'policy ' * 80}{number}"] * 2), "hot", "c", number=number)


def test_readers_see_one_whole_version_while_writers_race(app):
    read = query("policy", "c", max_results=20)
    call(app, version(0))
    lanes = [[version(1), version(2)], [version(3), version(4)], [read] * 5]
    first, second, reads = app.run("together", {"lanes": lanes})["output"]
    last, listed = call(app, read, namespaces("c"))
    assert all(answer["success"] for answer in first + second)
    for answer in (*reads, last):
        number = answer["results"][0]["metadata"]["number"]
        assert [result["content"][-1] for result in answer["results"]] == [str(number)] * 2
    assert number in (2, 4) and listed["parent"]["entry_count"] == 1


def test_an_entry_replaced_between_ranking_and_checking_is_still_found(app):
    class Replacer(Injector):
        def _inject(self, *_):
            call(app, store("notice new", "x", "g"))

    call(app, store("notice old", "x", "g"))
    with Replacer(app, Point("worker", "BatchGetItem", 1)).installed():
        [[found]] = app.run("together", {"lanes": [[query("notice", "g")]]})["output"]
    assert [result["content"] for result in found["results"]] == ["notice new"]


class Crash(Injector):
    """Kills the worker halfway through deleting `d`. Another run gets in before the calls are repeated."""

    def __init__(self, app, meanwhile):
        super().__init__(app, Point("worker", "TransactWriteItems", 1), "kill before")
        self.meanwhile = meanwhile

    def __call__(self, environ, start_response):
        body = Request(environ, populate_request=False).get_data()
        environ["wsgi.input"] = io.BytesIO(body)
        if not self.meanwhile or b"TransactItems" not in body or b"retrieval#entries#d.a" not in body:
            return self._emulator(environ, start_response)
        meanwhile, self.meanwhile = self.meanwhile, None
        Response.from_app(self._emulator, environ, buffered=True)
        call(self.app, *meanwhile)
        environ["wsgi.input"] = io.BytesIO(body)
        return super().__call__(environ, start_response)


def test_calls_repeated_after_a_crash_change_nothing_twice_and_answer_as_before(app):
    call(app, store("draft one", "x", "d.a"), store("draft two", "x", "d.b"))
    with (crash := Crash(app, [store("memo later", "x", "s"), store("draft again", "x", "d.a")])).installed():
        run = app.run("crashing", {"calls": [query("memo", "s"), query("draft", "d")]})
    assert crash.points == [crash.point]
    assert run["run_context"]["stored"] == {"entry_id": "x", "success": True, "chunk_count": 1}
    assert run["run_context"]["deleted"] == {"ok": True, "deleted_chunks": 2}
    contents = [[result["content"] for result in found["results"]] for found in run["output"]]
    assert contents == [["memo later"], ["draft again"]]
    assert stored_passages(app, "draft ") == [1, 1]


def test_titan_is_asked_for_each_text_in_turn(stack, provider):
    model, texts = "bedrock/amazon.titan-embed-text-v2:0", ["a", "bb", "ccc"]
    role = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy") | {"AWS_REGION": "us-east-1"}
    provider.script(
        lambda seen: Answer(raw={"embedding": [len(seen.body["inputText"]), 0.5], "inputTextTokenCount": 1})
    )
    ModelFunction(stack).restart(role)
    event = {"operation": "embed", "request": {"model": model, "texts": texts}}
    answer = json.loads(stack.functions["model"].invoke(json.dumps(event).encode()).payload)
    ModelFunction(stack).restart({})
    used = {"input_tokens": 3, "cost_usd": pytest.approx(6e-8)}
    assert answer == {"reply": {"model": model, "vectors": [[1, 0.5], [2, 0.5], [3, 0.5]], **used}}
