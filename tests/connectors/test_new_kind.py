"""A new inbound connector is one module, `shop.py`, and one registry line."""

import hmac
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from tests.connectors.helpers import ECHO, connector
from tests.project.helpers import Lint, agent, build
from tests.support.app import App, bare_environment

from stretto.project.schema.connector_kinds import KINDS
from stretto_infra.local.stack import LocalStack

SHOP = {"inbound": "tests.connectors.shop:Shop"}
SECRET = "hush-hush"


@pytest.fixture(scope="module")
def python_path(tmp_path_factory):
    """Registers the kind in this process, and in each that starts with this path: lint's and the functions'."""
    folder = tmp_path_factory.mktemp("registry")
    line = f"from stretto.project.schema.connector_kinds import KINDS; KINDS['shop'] = {SHOP}"
    (folder / "sitecustomize.py").write_text(line)
    # Never removed, since the role check synthesizes the project's template after the fixtures have ended.
    KINDS["shop"] = SHOP
    return os.pathsep.join([str(folder), str(Path(__file__).parents[2])])


def test_lint_checks_the_new_kinds_config(tmp_path, python_path):
    good = connector("good", "shop", signing_secret="${SHOP_SECRET}")
    bad = connector("bad", "shop", currency="euro", curency="EUR")
    exposed = connector("exposed", "shop", signing_secret="${SHOP_SECRET}", currency="${SHOP_SECRET}")
    lint = Lint(tmp_path, agent("first"), good, bad, exposed, PYTHONPATH=python_path)

    lint.expect("connectors/good.yaml")
    lint.expect(
        "connectors/bad.yaml",
        *((3, "error", "'signing_secret' is required"), (4, "error", "[A-Z]{3}"), (5, "error", "'currency'?")),
    )
    lint.expect("connectors/exposed.yaml", (5, "error", "named like a secret"))


@pytest.mark.slow
def test_a_signed_event_of_the_new_kind_starts_one_run(tmp_path, python_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", python_path)
    # With a script, the stack does not load LiteLLM.
    (script := tmp_path / "script.yaml").write_text("replies: {}")
    environment = bare_environment() | {"PYTHONPATH": python_path}
    with LocalStack(script=script, environment=environment) as stack, App(stack, tmp_path) as app:
        orders = connector("orders", "shop", signing_secret="${SHOP_SECRET}", currency="CHF")
        built = app.deploy(ECHO, orders, {".env": f"SHOP_SECRET={SECRET}"})

        def post(event_id, secret=SECRET, attempt=1):
            body = json.dumps({"event_id": event_id, "attempt": attempt, "order": {"cents": 995}}).encode()
            signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
            return app.http.post("/webhooks/orders", content=body, headers={"X-Shop-Signature": signature})

        first, repeat, second = map(app.accepted, (post("e1"), post("e1", attempt=2), post("e2")))
        # The stack's own webhook secret does not stand in for the signature.
        refused = [post("e3", secret="wrong"), app.webhook("orders", json={"event_id": "e4", "order": {"cents": 1}})]

        assert app.finished(first)["output"] == {"got": {"cents": 995, "currency": "CHF"}, "from": "orders"}
        assert repeat == first != second
        assert [response.status_code for response in refused] == [401, 401]
        assert {run["run_id"] for run in app.runs()} == {first, second}
        assert SECRET not in "".join(path.read_text() for path in built.manifest.glob("*.json"))


def test_the_trigger_loads_only_the_kind_that_is_called_and_no_model(tmp_path):
    others = connector("daily", "cron", schedule="@daily") | connector("out", "http", "outbound", outbound_url="${A}")
    built = build(tmp_path, agent("first"), connector("orders", "webhook"), others)
    code = "import sys, stretto_functions.trigger as t; t.webhook.kind.find('orders').config; print(*sys.modules)"
    environment = bare_environment() | {"PYTHONPATH": str(built.folder)}

    loaded = set(subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split())

    kinds = {name.partition(":")[0] for modes in KINDS.values() for name in modes.values()}
    assert loaded & kinds == {"stretto.connectors.webhook"}
    # It has the base class of all the project's models.
    assert "stretto.project.schema.fields" not in loaded
    assert not loaded & {"stretto.connectors.signatures", "stretto.http.rate_limits"}
