import pytest
from tests.docs.pages import executes
from tests.docs.running import deploy, shell
from tests.support.app import eventually
from tests.support.projects import llm_agent
from tests.support.provider import calls


@pytest.mark.slow
@executes("guides/spend.md", settings="# stretto.yaml", commands="stretto usage")
def test_a_looping_run_fails_at_its_limit(app, provider, shown):
    agent = llm_agent("support", model="openai/my-fine-tune", tools=["t.again"])
    deploy(app, shown.settings.file, agent, {"tools/t.py": 'def again():\n    """Try again."""'})
    provider.script(lambda seen: calls(("again", {}), usage={"prompt_tokens": 100_000, "completion_tokens": 0}))
    run = app.run("support", {"customer": "dora"})
    assert run["error"] == "The budget '$0.50 a run' is used up: $0.60 of $0.50 is spent"

    eventually(lambda: not app.due_runs())
    url = f" --url {app.stack.url}"
    # A new month may have begun since the run ended.
    commands = shown.commands.replacing(
        ("label.customer", f"label.customer --from {run['ended_at'][:10]}{url}"), ("budgets", f"budgets{url}")
    )
    lines = [
        line.split() for line in shell(commands.text, app.folder, STRETTO_API_KEY=app.stack.api_key).stdout.splitlines()
    ]
    assert ["support", "dora", "1", "1", "200,000", "0.6000"] in [line[:6] for line in lines]
    assert lines[-1][0] == "everything"
