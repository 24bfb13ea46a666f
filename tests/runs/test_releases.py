import pytest
from tests.support.app import eventually
from tests.support.projects import tool_agent


@pytest.mark.slow
def test_a_run_records_the_release_that_first_worked_on_it(app):
    project = {
        "tools/shop.py": "def echo(payload): return payload",
        **tool_agent("gate", "shop.echo", approval={"tools": ["shop.echo"]}, concurrency={"key": "customer"}),
    }
    old = app.deploy(project, {"stretto.yaml": "labels: {customer: input.customer}"}).release
    parked, queued = (app.start("gate", {"customer": "dora"}) for _ in range(2))
    (first,) = app.pending(1)
    eventually(lambda: app.is_parked(parked))
    assert [run["release"] for run in app.runs(**{"label.customer": "dora"})] == [old, old]

    new = app.deploy(project).release
    app.decide(first, "approve")
    app.finished(parked)
    app.pending(1)
    eventually(lambda: app.is_parked(queued))
    app.api("POST", f"/v1/runs/{queued}/cancel")

    assert (app.finished(queued)["status"], app.get(queued)["has_errors"]) == ("cancelled", False)
    # The label is no longer declared, and still finds them.
    found = [app.runs(release=release, **{"label.customer": "dora"}) for release in (old, new)]
    assert [[run["run_id"] for run in runs] for runs in found] == [[parked], [queued]]
