"""Usage adds up to the runs, whatever they called and however they ended."""

import itertools
import json

import pytest
from tests.features.spend.helpers import TOOLS, conflict, figures, settings, sweep, usage, working
from tests.guardrails.test_providers import guarded
from tests.project.helpers import stretto
from tests.support import faults
from tests.support.app import eventually, spans
from tests.support.projects import MODEL, llm_agent, tool_agent
from tests.support.provider import Answer, calls, says
from tests.support.retrieval import embeddings

from stretto.cloud import dynamo
from stretto.cloud.dynamo import RUNS
from stretto.features.spend import counting
from stretto.runs import labels


@pytest.fixture(autouse=True)
def no_counters(app):
    app.forget_runs()


def test_each_run_counts_once_in_every_grouping(app, provider):
    one_at_a_time = {"key": "customer", "on_conflict": "drop"}
    app.deploy(
        settings(),
        TOOLS,
        llm_agent(tools=["t.step"]),
        llm_agent("local", model="openai/home-made"),
        tool_agent("broken", "t.broken", retry_options={"attempts": 1}),
        tool_agent("keyed", "t.wait", concurrency=one_at_a_time),
    )
    provider.script(working)
    ann, bob = {"customer": "ann"}, {"customer": "bob"}
    started = [("helper", ann | {"replies": 3}), ("helper", bob), ("local", "Hi"), ("broken", ann), ("keyed", bob)]
    ids = [app.start(*each) for each in started]
    ids.append(app.start("keyed", bob))
    app.release("go")
    runs = [app.finished(run_id) for run_id in ids]
    assert runs[-1]["error"].startswith("Dropped")
    assert [run["cost_usd"] for run in runs[:3]] == [3, 1, None]

    names = ("runs", "failed", "tokens", "cost_usd", "unpriced_calls")
    assert figures(usage(app), *names) == [(6, 1, 600, 4, 1)]
    # As after a crash between the count and the end of the release.
    sweep(app, *ids)
    assert figures(usage(app, "agent"), "agent", *names) == [
        ("broken", 1, 1, 0, 0, 0),
        ("helper", 2, 0, 480, 4, 0),
        ("keyed", 2, 0, 0, 0, 0),
        ("local", 1, 0, 120, 0, 1),
    ]
    assert figures(usage(app, "model"), "model", "runs", "tokens", "p50_ms") == [
        (None, 3, 0, None),
        (MODEL, 2, 480, None),
        ("openai/home-made", 1, 120, None),
    ]
    assert {row["day"] for row in usage(app, "day")} == {run["ended_at"][:10] for run in runs}
    (broken,), record = usage(app, agent="broken"), app.record(ids[3])
    milliseconds = (record["ended_at"] - record["started_at"]) * 1000
    assert broken["p50_ms"] == broken["p95_ms"] == pytest.approx(milliseconds, rel=0.2, abs=2)

    by_customer = usage(app, "label.customer")
    assert set(figures(by_customer, "label.customer", "runs", "cost_usd")) == {
        (None, 1, 0),
        ("ann", 2, 3),
        ("bob", 3, 1),
    }
    hashes = [row["label_hash"] for row in by_customer]
    pages = [usage(app, "label.customer", limit=1, page=after) for after in ("", "-", *hashes[1:])]
    assert pages == [*([row] for row in by_customer), []]
    mixed = usage(app, "label.customer,model,agent", agent="helper")
    assert set(figures(mixed, "label.customer", "model", "cost_usd")) == {("ann", MODEL, 3), ("bob", MODEL, 1)}
    counters = [item for item in app.table() if item["pk"].startswith("usage#")]
    assert all(item["purge_at"] for item in counters) and "ann" not in str(counters)

    hashed = labels.hash_of("customer", "ann")
    with app.stack.operated():
        dynamo.apply(RUNS.update(counting.value_key(hashed), {"purge_at": 1}))
    assert (None, hashed, 3) in figures(usage(app, "label.customer"), "label.customer", "label_hash", "cost_usd")

    options = ("--url", app.stack.url, "--from", runs[0]["created_at"][:10], "--group-by", "label.customer")
    table = stretto("usage", *options, STRETTO_API_KEY=app.stack.api_key).stdout
    assert [f"({hashed[:8]})", "2", "1", "360", "3.0000"] in [line.split()[:5] for line in table.splitlines()]

    key = app.api("POST", "/v1/keys", json={"name": "few", "role": "viewer", "agents": ["local"]}).json()["key"]
    limited = {"headers": {"x-api-key": key}, "params": {"group_by": "agent", "from": runs[0]["created_at"][:10]}}
    assert figures(app.http.get("/v1/usage", **limited).json()["data"], "agent") == [("local",)]
    assert app.http.get("/v1/budgets", headers=limited["headers"]).status_code == 403
    wrong = ("group_by=week", "group_by=day,day", "group_by=label.a,label.b", "from=2026-02-30", "page=x", "model=x")
    for query in (*wrong, "group_by=label.custmer", "from=2026-03-02&to=2026-03-01", "from=2020-01-01&to=2026-01-01"):
        assert app.api("GET", f"/v1/usage?{query}").status_code == 400, query


def test_every_kind_of_call_counts_and_one_without_a_price_leaves_the_cost_known(app, provider):
    rules = [
        {"type": "prompt_injection", "mode": "block", "config": {"provider": "lakera"}},
        {"type": "topic_restriction", "mode": "block", "config": {"allowed_topics": ["news"]}},
    ]
    variables = {"LAKERA_API_KEY": "dummy", "TAVILY_API_KEY": "dummy"}
    variables |= {"LAKERA_API_BASE": provider.url, "TAVILY_API_BASE": provider.url}
    app.deploy(
        settings(retrieval={"embedding_model": "openai/text-embedding-3-small"}),
        {".env": "".join(f"{name}={value}\n" for name, value in variables.items())},
        llm_agent(tools=["web_search", "retrieval_store"], guardrails={"input": rules}, fallback_model=MODEL),
    )
    provider.script(
        guarded(("prompt_attack", False, "l5_unlikely")),
        says('{"passed": true}'),
        says("", stop="network_error"),
        calls(("web_search", {"query": "news", "include_news": True})),
        *[Answer(raw={"results": []})] * 2,
        calls(("retrieval_store", {"content": "Paid for", "namespace": "spend"})),
        lambda seen: says("Done") if seen.format else embeddings(seen),
    )
    run = app.run()

    assert run["output"] == "Done", run["error"]
    assert figures(usage(app, "model"), "model", "tokens", "cost_usd", "unpriced_calls") == [
        ("lakera/guard", 0, 0, 1),
        (MODEL, 600, 5, 0),
        ("openai/text-embedding-3-small", 1, 2e-8, 0),
        ("tavily/search", 0, 0.016, 0),
    ]
    assert figures(usage(app), "tokens", "cost_usd") == [(run["token_usage"]["total_tokens"], run["cost_usd"])]
    purposes = [span["metadata"]["purpose"] for span in spans(run, "helper_model")]
    assert purposes == ["prompt_injection", "topic_restriction", "search", "embedding"]


def test_cached_tokens_have_their_stated_price_or_else_that_of_input(app, provider):
    claude, cached = "anthropic/claude-haiku-4-5", {"cache_read_input_tokens": 1000, "cache_creation_input_tokens": 10}
    price = {"input": 10_000, "output": 50_000, "cache_read": 1000}
    app.deploy(settings(prices={claude: price}), llm_agent(model=claude), {".env": "ANTHROPIC_API_KEY=dummy"})
    provider.script(says("Done", usage=cached))

    # A dollar each for the 100 new tokens, the 20 written and the 1,000 read.
    assert figures([app.run()], "error", "cost_usd") == [(None, 3.1)]


def test_a_run_that_the_reaper_fails_counts_even_if_its_counter_is_busy(app, provider):
    app.deploy(settings(), TOOLS, llm_agent(tools=["t.step", "t.echo"], approval={"tools": ["t.echo"]}))
    # The second reply is large, so it is in the bucket.
    provider.script(calls(("step", {})), calls(("echo", {"payload": "x" * 40_000})))
    run_id = app.start()
    eventually(lambda: app.is_parked(run_id))
    error = {"Error": "ServiceRefused", "Cause": "The bucket is refused"}
    event = {"action": "crashed", "run_id": run_id, "generation": 1, "error": error, "state": {}}

    # The first transaction ends the run.
    numbers = itertools.count()
    busy = {"by": ["reaper"], "answer": conflict, "when": lambda: 1 <= next(numbers) <= 3}
    with faults.failing(app.stack, "s3 GET", by=["reaper"]), faults.failing(app.stack, "TransactWriteItems", **busy):
        app.stack.functions["reaper"].invoke(json.dumps(event).encode())

    assert figures(usage(app), "runs", "failed", "cost_usd") == [(1, 1, 1)]
    assert next(numbers) > 4
