"""A second worker gets a run whose first worker may still be alive."""

import json
import threading

import pytest
from tests.support.app import eventually, spans
from tests.support.projects import llm_agent
from tests.support.provider import calls, says

from stretto_infra.local.compute import functions

HOLD = """
    import probe

    def {name}({argument}):
        probe.mark("in")
        probe.wait_for("go")
        probe.mark("out")
        return {argument}
"""
STEPS = {
    "tool": {"tools/t.py": HOLD.format(name="step", argument="text: str").replace("return text: str", "return text")},
    "middleware": {
        "tools/t.py": "def step(text: str): return text",
        "middleware/helper.py": HOLD.format(name="before", argument="content"),
    },
}


def deploy(app, provider, step):
    app.deploy(STEPS[step], llm_agent(tools=["t.step"], concurrency={"key": "k"}, max_concurrent_runs=2))
    provider.script(lambda request: says("done") if request.tool_results else calls(("step", {"text": "kept"})))


@pytest.mark.parametrize("step", STEPS)
def test_a_replaced_execution_waits_for_the_old_ones_worker(app, provider, step):
    deploy(app, provider, step)
    run_id, following = (app.start("helper", {"k": 1}) for _ in range(2))
    eventually(app.marks)
    worker = app.stack.functions["worker"]
    invocations = worker.invocations

    app.abort_executions()
    app.set_due(run_id, 1)
    app.sweep()
    eventually(lambda: worker.invocations >= invocations + 3 or len(app.marks()) > 1)
    app.release("go")

    assert [span["output"] for span in spans(app.finished(run_id), "tool")] == ["kept"]
    assert app.finished(following)["status"] == "completed"
    assert (app.marks(), len(provider.requests)) == (["in", "out"] * 2, 4)


@pytest.mark.parametrize(
    "code", ["ServiceException", pytest.param("ClientExecutionTimeoutException", marks=pytest.mark.soak)]
)
def test_a_worker_whose_answer_step_functions_lost_finishes_its_call(app, provider, monkeypatch, code):
    deploy(app, provider, "tool")
    invoke, lost = functions.InProcessClient.invoke, []

    def losing_the_first(**request):
        # An earlier test's execution may still be on its way to its end.
        if lost or not app.is_under_way(json.loads(request["Payload"])["run_id"]):
            return invoke(**request)
        lost.append(threading.Thread(target=invoke, kwargs=request))
        lost[0].start()
        eventually(app.marks)
        raise functions.refusal(500, code, "The connection was lost")

    monkeypatch.setattr(functions.InProcessClient, "invoke", losing_the_first)
    run_id = app.start("helper", {"k": 1})
    eventually(lambda: app.marks() and (app.states(run_id).count("Work") >= 3 or not app.is_under_way(run_id)))
    app.release("go")

    run = app.finished(run_id)
    assert ([span["output"] for span in spans(run, "tool")], spans(run, "worker")) == (["kept"], [])


@pytest.mark.parametrize(
    "code", ["ENINotReadyException", pytest.param("EC2ThrottledException", marks=pytest.mark.soak)]
)
def test_lambdas_network_errors_are_no_crashes(app, provider, monkeypatch, code):
    app.deploy(llm_agent())
    provider.script(says("done"))
    invoke, refusals = functions.InProcessClient.invoke, iter(range(3))

    def refusing_at_first(**request):
        if next(refusals, None) is None:
            return invoke(**request)
        raise functions.refusal(502, code, "Not yet")

    monkeypatch.setattr(functions.InProcessClient, "invoke", refusing_at_first)

    assert app.all_states(app.run()["run_id"]) == ["Work", "Route", "Done"]
