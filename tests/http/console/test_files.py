"""What the console is served from."""

import re
import zipfile
from types import SimpleNamespace

import pytest
from tests.aws.programs import ROOT
from tests.packaging.test_install import wheel
from tests.support.projects import llm_agent, pipeline

from stretto_infra.aws.packaging import layers


def test_only_the_consoles_own_files_need_no_key(app):
    app.deploy(pipeline("steps", ["helper"], description="Two\nlines"), llm_agent())
    page = app.http.get("/console")
    policy = dict(part.split(" ", 1) for part in page.headers["content-security-policy"].split("; "))
    assets = re.findall(r'(?:src|href)="([^"]+)"', page.text)
    folder = f"/{assets[0].rpartition('/')[0]}"

    assert (page.status_code, page.headers["cache-control"]) == (200, "no-store")
    assert set(policy.values()) == {"'none'", "'self'", "'script'"}
    assert [policy[name] for name in ("default-src", "frame-ancestors", "trusted-types")] == ["'none'"] * 3
    assert policy["require-trusted-types-for"] == "'script'"
    answers = [app.http.get(f"/{asset}") for asset in assets]
    types = {answer.headers["content-type"].partition(";")[0] for answer in answers}
    assert types == {"image/svg+xml", "text/css", "text/javascript"}
    assert all("immutable" in answer.headers["cache-control"] for answer in answers)
    assert app.http.get("/console/").headers["location"] == "../console"
    assert app.http.get(f"{folder}/pages/run.js").status_code == 200
    outside = ("routes.py", "..%2Froutes.py", "pages/..%2F..%2Froutes.py", "pages", "run.js")
    for path in ("/v1/project", "/consoles", "/console/main.js", *(f"{folder}/{name}" for name in outside)):
        assert app.http.get(path).status_code == 401, path
    assert app.http.post("/console").status_code == 401
    assert app.api("GET", "/v1/project").json()["agents"] == [
        {"name": "helper", "type": "llm", "description": "For a test."},
        {"name": "steps", "type": "sequential", "description": "Two\nlines"},
    ]


@pytest.mark.packaging
@pytest.mark.slow
def test_the_files_reach_the_wheel_and_the_runtime_layer(tmp_path):
    engine = ROOT / "layers/runtime/stretto"
    names = {f"stretto/{path.relative_to(engine)}" for path in (engine / "http/console/static").rglob("*.*")}
    layers._write(tmp_path / "layer.zip", None, engine, SimpleNamespace(interpreter=None))

    assert {"stretto/http/console/static/index.html", "stretto/http/console/static/pages/run.js"} <= names
    with zipfile.ZipFile(wheel(tmp_path)) as installed, zipfile.ZipFile(tmp_path / "layer.zip") as layer:
        assert names <= set(installed.namelist())
        assert {f"python/{name}" for name in names} <= set(layer.namelist())
