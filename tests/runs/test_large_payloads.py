"""Payloads at the limits of size and depth. Each small object takes about 25 times its text in memory."""

import json

import pytest
from tests.support.app import eventually
from tests.support.projects import llm_agent, tool_agent
from tests.support.provider import says

TOOLS = {
    "tools/t.py": """
        def count(payload): return len(payload["rows"])
        def echo(payload): return payload

        def spoil(payload, context):
            payload["rows"].clear()
            return len(context["payload"]["rows"])
    """
}
AGENTS = (
    *(tool_agent(name, f"t.{name}") for name in ("count", "echo", "spoil")),
    tool_agent("approved", "t.count", approval={"tools": ["t.count"]}),
    llm_agent(tools=[{"t.count": "input.rows"}], session={"key": "context.agent_name", "history": False}),
)
slow, soak = pytest.mark.slow, pytest.mark.soak


@pytest.mark.parametrize(
    ("agent", "row"),
    [
        pytest.param("spoil", '{"id":1,"t":[]}', marks=slow),
        pytest.param("count", "{}", marks=soak),
        pytest.param("echo", "{}", marks=soak),
        pytest.param("approved", "{}", marks=soak),
        pytest.param("helper", "{}", marks=soak),
    ],
)
def test_the_largest_payload_of_small_objects_stays_under_400_mb(app, provider, agent, row):
    app.deploy(TOOLS, *AGENTS)
    count = 4_490_000 // (len(row) + 1)
    body = f'{{"rows":[{",".join([row] * count)}]}}'
    provider.script(lambda _: says(str(count)))

    # Twice, since the first run's memory must be free for the second.
    for _ in range(2 if agent == "count" else 1):
        run_id = app.accepted(app.webhook(agent, content=body, headers={"Content-Type": "application/json"}))
        if agent == "approved":
            app.decide(*app.pending(1), "approve")
        assert "Crashed" not in app.all_states(run_id)
    run = app.finished(run_id)

    worker = app.stack.functions["worker"]
    eventually(lambda: not worker.busy)
    print(f"The worker's peak was {worker.peak_memory_mb:.0f} MB")
    assert (run["status"], 100 < worker.peak_memory_mb < 400) == ("completed", True)
    output = run["output"] or app.http.get(run["links"]["output"]).json()
    assert (len(output["rows"]) if agent == "echo" else int(output)) == count


@pytest.mark.parametrize("text", ["[" * 100 + "]" * 100, '{"a":' * 100 + "1" + "}" * 100], ids=["lists", "objects"])
def test_the_deepest_payload_that_is_accepted_reaches_a_tool_and_comes_back(app, text):
    app.deploy(TOOLS, *AGENTS)
    payload = json.loads(text)

    assert app.run("echo", payload)["output"] == (payload if isinstance(payload, dict) else {"input": payload})
