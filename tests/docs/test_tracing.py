"""The variables that turn tracing on."""

from tests.docs.pages import executes
from tests.features.tracing.collector import Collector
from tests.support.projects import tool_agent

from stretto_infra.local.connectors import LocalConnectors


@executes("guides/tracing.md", variables="# .env")
def test_a_run_reaches_the_collector(app, shown):
    collector = Collector()
    variables = shown.variables.replacing(("http://localhost:4318", collector.url))
    app.deploy(variables.file, {"tools/t.py": "def echo(payload): ..."}, tool_agent("echo", "t.echo"))
    try:
        with LocalConnectors(app.stack) as connectors:
            connectors.use([])
            root, *_ = collector.of(run_id := app.start("echo"))
    finally:
        collector.stop()

    assert (root.trace_id, root.resource["service.name"]) == (app.get(run_id)["trace_id"], "refund-desk")
    assert collector.requests[0][0]["Authorization"] == "Bearer your-token"
