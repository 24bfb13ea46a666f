import json

import pytest
from tests.support.cli import stretto
from tests.support.projects import MODEL, llm_agent, write_project
from tests.support.provider import says

from stretto_infra import bundled

EXAMPLE = bundled.EXAMPLE_PROJECT


def test_the_demo_shows_its_steps_and_says_that_it_is_scripted():
    done = stretto(
        "run", "billing-assistant", "@payloads/question.json", "--script", "scripts/billing.yaml", cwd=EXAMPLE
    )

    assert (done.returncode, done.stdout) == (0, "Yes, invoice 2026-0417 for EUR 240.00 was paid on 21 April 2026.\n")
    for shown in ("The model is scripted", '"state":"paid"', 'Stored run_context: {"account":"acct_harbour"'):
        assert shown in done.stderr


@pytest.mark.slow
def test_model_replaces_an_unmapped_one_and_keys_come_from_dotenv(tmp_path, provider):
    dotenv = "\ufeff" + "".join(f"export {name}={value}\r\n" for name, value in provider.environment.items())
    write_project(tmp_path, llm_agent(model="connic/anything"), {".env": dotenv})
    provider.script(says("\x1b[2JHi"))

    done = stretto("run", "helper", "-", "--model", MODEL, "--json", "--project", tmp_path, stdin="Grüße")

    run = json.loads(done.stdout)
    assert (done.returncode, run["input"], run["output"]) == (0, "Grüße", "\x1b[2JHi")
    assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.slow
def test_a_script_that_runs_out_fails_the_run(tmp_path):
    write_project(tmp_path, llm_agent(), {"script.yaml": "replies: {helper: []}"})

    done = stretto("run", "helper", "Hi", "--script", "script.yaml", cwd=tmp_path)

    assert (done.returncode, done.stdout) == (1, "")
    assert "script.yaml has no reply 1 for 'helper'" in done.stderr


@pytest.mark.soak
def test_a_run_that_a_budget_holds_is_cancelled_and_not_waited_for(tmp_path):
    budgets = {"stretto.yaml": "budgets: [{per: run, usd: 0, action: hold}]"}
    write_project(tmp_path, llm_agent(), budgets, {"script.yaml": "replies: {helper: []}"})

    done = stretto("run", "helper", "Hi", "--script", "script.yaml", cwd=tmp_path)

    assert (done.returncode, done.stdout) == (1, "")
    assert "A budget holds helper" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "named"),
    [
        (["biling-assistant", "{}"], 2, "Did you mean 'billing-assistant'?"),
        (["invoice-total", '{"lines": '], 1, "not valid JSON"),
        (["invoice-total", "@missing.json"], 1, "missing.json: No such file"),
        (["invoice-total", "{}", "--script", "agents/invoice-total.yaml"], 1, "A script needs `replies:`"),
        (["invoice-total"], 2, "PAYLOAD"),
    ],
)
def test_a_mistake_is_named(arguments, code, named):
    done = stretto("run", *arguments, cwd=EXAMPLE)

    assert (done.returncode, named in done.stderr) == (code, True), done.stderr
