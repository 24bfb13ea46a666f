import pytest
from tests.docs.pages import executes
from tests.docs.running import shell
from tests.support.projects import tool_agent


@pytest.mark.slow
@executes("guides/erasing.md", settings="labels:", commands="--dry-run")
def test_a_customer_is_erased(app, shown):
    app.deploy(shown.settings.file, {"tools/t.py": "def echo(payload): return payload"}, tool_agent("echo", "t.echo"))
    run_id = app.released(app.start("echo", {"customer": "dora"}))["run_id"]
    commands = shown.commands.text.replace("stretto runs erase", f"stretto runs erase --url {app.stack.url}")

    done = shell(commands, app.folder, STRETTO_API_KEY=app.stack.api_key)

    assert done.stderr.splitlines() == ["Would erase: 1 run.", "Erased: 1 run."]
    assert app.api("GET", f"/v1/runs/{run_id}").status_code == 404
