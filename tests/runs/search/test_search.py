"""Filters, paging, bounds and principals, in the API and the command."""

import itertools
import json
from datetime import UTC, datetime

import pytest
from tests.project.helpers import stretto
from tests.runs.search.shop import ask, ended_run, ids, new_key, pages, rows, store
from tests.support.faults import failing
from tests.support.provider import calls, says

from stretto.runs import records
from stretto.runs.search import pages as search

NOON = datetime(2020, 3, 1, 12, tzinfo=UTC).timestamp()
# Two share each second.
PAST = [
    ended_run(
        records.derived_id("past", n),
        NOON + n // 2,
        agent=("echo", "helper")[n % 2],
        status="failed" if n % 3 == 0 else "completed",
        label={"customer": "dora" if n % 4 else "eve", "account": f"A-{n % 5}", "retired": "yes"},
        release="aaaa1111" if n < 12 else "bbbb2222",
        git_commit="c0ffee-dirty" if n < 6 else None,
        has_errors=n % 5 == 0,
    )
    for n in range(24)
]
IN_MARCH = {"created_after": "2020-03-01", "created_before": "2020-04-01"}


@pytest.fixture(scope="module", autouse=True)
def past(deployed):
    store(deployed[0], PAST)


def newest(runs):
    return [run.run_id for run in sorted(runs, key=lambda run: (run.created_at, run.run_id), reverse=True)]


def searched(app, key, **query):
    return sum(page["searched"] for page in pages(app, key, **query))


def command(app, *options):
    return stretto("runs", "list", "--url", app.stack.url, *options, STRETTO_API_KEY=app.stack.api_key)


@pytest.mark.parametrize(
    "together", [1, pytest.param(2, marks=pytest.mark.slow), pytest.param(3, marks=pytest.mark.soak)]
)
def test_filters_combine_and_page(app, together):
    filters = {
        ("agent", "echo"): lambda run: run.agent_name == "echo",
        ("status", "failed"): lambda run: run.status == "failed",
        ("label_customer", "dora"): lambda run: "dora" in run.labels,
        ("label_account", "A-1"): lambda run: "A-1" in run.labels,
        ("created_after", "2020-03-01T12:00:02Z"): lambda run: run.created_at >= NOON + 2,
        ("created_before", "2020-03-01T12:00:09Z"): lambda run: run.created_at < NOON + 9,
        ("release", "aaaa"): lambda run: run.release == "aaaa1111",
        ("has_errors", "false"): lambda run: not run.has_errors,
        ("where", "labels.account != 'A-2'"): lambda run: "A-2" not in run.labels,
        ("id_prefix", PAST[6].run_id[:8]): lambda run: run is PAST[6],
    }
    for chosen in itertools.combinations(filters, together):
        expected = newest(run for run in PAST if all(filters[each](run) for each in chosen))
        assert ids(app, limit=7, **IN_MARCH | dict(chosen)) == expected, chosen
    assert ids(app, release="c0ffee", **IN_MARCH) == newest(PAST[:6])


def test_times_are_read_as_people_type_them_and_slips_are_refused(app):
    for text in (
        "2020-03-01T12:00:10",
        "2020-03-01 12:00:10z",
        "2020-03-01T14:00:10.0 02:00",
        "2020-03-01T07:00:10-0500",
    ):
        assert ids(app, label_retired="yes", created_after=text) == newest(PAST[20:]), text
    assert ids(app, created_after="9999-12-31") == ids(app, created_before="0001-01-01T00:00+01:00") == []
    for query, words in {
        "created_after=yesterday": "created_after must be a date or a time",
        "has_errors=maybe": "has_errors must be true or false",
        "label.custmer=dora": "has no label 'custmer'",
        "label.customer=": "takes one value",
        "label.customer=a&label.customer=b": "takes one value",
        "label=dora": "label.NAME=VALUE",
        "where=input.a+%3D+1": "where is not a usable condition",
        "where=amount+>+1": "'amount' is unknown; paths start with input, output, context",
        "where=len(input)": "only paths",
        "page=1": "page must be",
    }.items():
        refusal = app.api("GET", f"/v1/runs?{query}")
        assert (refusal.status_code, words in refusal.text) == (400, True), refusal.text


def test_a_failed_tool_is_found_while_the_run_waits_and_conditions_read_its_values(app, provider):
    provider.script(
        calls(("look_up", {"account": "Z-9"}), ("look_up", {})), calls(("refund", {"cents": 5})), says('{"paid": 5}')
    )
    payload = {"customer": "finn", "amount": 120, "pad": "x" * 5000}
    run_id = app.api("POST", "/v1/runs", json={"agent": "helper", "payload": payload}).json()["run_id"]
    (approval,) = app.pending(1)
    assert ids(app, label_customer="finn", has_errors="true") == [run_id]
    app.decide(approval, "approve")
    run, project = app.finished(run_id), app.api("GET", "/v1/project").json()

    with failing(app.stack, "s3 GET", by=["api"]):
        (row,) = rows(app, label_customer="finn")
    assert row == {name: run[name] for name in row}
    assert (row["status"], row["has_errors"], row["input_preview"]) == ("completed", True, approval["input_preview"])
    assert (row["release"], row["git_commit"], project["labels"][0]) == (project["release"], None, "customer")
    for condition, holds in {
        "input.amount > 100 and output.paid == 5 and context.account == 'Z-9' and token_usage.total_tokens > 0": True,
        "'late' in error or status == 'completed'": True,
        "input.amount > 'text' or input.missing.field": False,
    }.items():
        assert ids(app, label_customer="finn", where=condition) == [run_id] * holds, condition


def test_limited_keys_neither_see_nor_count_other_runs(app):
    caller, other = new_key(app, "shop", "caller"), new_key(app, "kiosk", "caller")
    viewer = new_key(app, "echo-team", "viewer", agents=["echo", "desk"])["key"]
    body = {"agent": "echo", "payload": {"customer": "dora"}}
    own = app.http.post("/v1/runs", json=body, headers={"x-api-key": caller["key"]}).json()["run_id"]
    app.finished(own)
    echoes = [run for run in PAST if run.agent_name == "echo"]

    assert ids(app, caller["key"]) == ids(app, caller["key"], label_customer="dora", limit=1) == [own]
    for query in ({"release": "aaaa"}, {"label_customer": "dora", "where": "false"}):
        assert [searched(app, key["key"], **query) for key in (caller, other)] == [1, 0]
    assert ask(app, caller["key"], label_retired="yes").status_code == 400
    assert ids(app, viewer, limit=5, **IN_MARCH) == ids(app, viewer, label_retired="yes", limit=5) == newest(echoes)
    assert ids(app, viewer, status="failed", limit=1, **IN_MARCH) == newest(echoes[::3])
    assert ids(app, viewer, agent="helper") == []
    assert searched(app, viewer, status="failed", where="false", **IN_MARCH) == 4
    assert [agent["name"] for agent in ask(app, viewer, "/v1/project").json()["agents"]] == ["desk", "echo"]


def test_the_command_filters_and_says_where_it_stopped(app):
    options = ["--label", "customer=eve", "--until", "2d", "--since", "2020-03-01", "--no-errors", "--limit", 2]
    expected = newest(run for run in PAST if "eve" in run.labels and not run.has_errors)

    first = command(app, *options)
    rest = command(app, *options, "--json", "--page", first.stderr.split()[-1])

    assert [line.split()[0] for line in first.stdout.splitlines()[1:]] == expected[:2]
    assert "customer=eve" in first.stdout
    assert "Searched 3 runs, back to 2020-03-01T12:00:06" in first.stderr
    assert [row["run_id"] for row in json.loads(rest.stdout)] == expected[2:]
    assert json.loads(command(app, "--label", "customer=eve", "--since", "2h", "--json").stdout) == []
    assert command(app, "--label", "customer=").exit_code == 2


@pytest.mark.slow
def test_a_search_stops_at_its_bound_and_goes_on_from_there(app):
    began = NOON - 86_400 * 100
    count = search.MAX_RUNS + 5
    store(app, [ended_run(records.derived_id("many", n), began + n, release="dd" if n else "ee") for n in range(count)])

    found = list(pages(app, release="ee", created_before="2020-01-01"))

    assert (found[0]["data"], len(found[-1]["data"])) == ([], 1)
    assert max(page["searched"] for page in found) <= search.MAX_RUNS
    assert sum(page["searched"] for page in found) == count
    assert datetime.fromisoformat(found[0]["searched_until"]).timestamp() == began + count - found[0]["searched"]


@pytest.mark.soak
def test_a_condition_stops_after_so_many_bytes(app):
    body = {"agent": "echo", "payload": {"customer": "bulk", "pad": "x" * 4_000_000}}
    for _ in range(3):
        app.finished(app.api("POST", "/v1/runs", json=body).json()["run_id"])

    counts = [page["searched"] for page in pages(app, label_customer="bulk", where="input.missing")]

    assert sum(counts) == 3 > counts[0]
