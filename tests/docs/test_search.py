import json
import shlex

from tests.docs.pages import executes
from tests.docs.running import deploy
from tests.project.helpers import stretto
from tests.support.projects import tool_agent


@executes("guides/search.md", settings="# stretto.yaml", commands="stretto runs list")
def test_a_customers_runs_are_found(app, shown):
    tool = {"tools/shop.py": "def pay(payload):\n    'Pay.'\n    return payload['card']"}
    deploy(app, shown.settings.file, tool, tool_agent("pay", "shop.pay", retry_options={"attempts": 1}))
    run_id = app.run("pay", {"customer": "dora", "amount": 120})["run_id"]

    for line in shown.commands.text.splitlines():
        arguments = shlex.split(line, comments=True)[1:]
        listed = stretto(*arguments, "--json", "--url", app.stack.url, STRETTO_API_KEY=app.stack.api_key)
        assert [run["run_id"] for run in json.loads(listed.stdout)] == [run_id], line
