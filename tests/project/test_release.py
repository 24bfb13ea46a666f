"""A build's release and Git commit, and lint of labels."""

import json
import os
import subprocess

from tests.project.helpers import Lint, build
from tests.support.projects import llm_agent, write_project

from stretto_infra.build import files, release
from stretto_infra.build.project import build_project

PROJECT = {**llm_agent(), "stretto.yaml": "stages: {dev: {}, live: {tool_call_seconds: 9}}"}


def names(built):
    return json.loads((built.manifest / "release.json").read_text())


def test_a_release_follows_the_deployed_files_and_settings_alone(tmp_path):
    first = build(tmp_path / "a", PROJECT)
    same = [
        build(tmp_path / "b", PROJECT, {".env": "KEY=secret", "tests/case.yaml": "{}"}),
        build_project(first.source, tmp_path / "dev", stage="dev"),
    ]
    others = [
        build(tmp_path / "c", PROJECT, {"notes.txt": ""}),
        build(tmp_path / "d", PROJECT, model="openai/gpt-4o"),
        build_project(first.source, tmp_path / "live", stage="live"),
    ]

    assert [built.release for built in same] == [first.release] * 2
    assert len({built.release for built in (first, *others)}) == 4


def test_the_commit_says_when_the_project_differs_from_it(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    root = write_project(tmp_path / "shop", PROJECT)

    def git(*arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout.strip()

    def commit():
        return release.git_commit(root, list(files.project_files(root)))

    git("init")
    assert commit() is None
    git("commit", "--allow-empty", "-m", "Without the project")
    assert commit() is None
    git("add", "shop")
    git("commit", "-m", "With it")
    head = git("rev-parse", "HEAD")
    write_project(tmp_path, {"elsewhere.txt": "", "shop/.env": "A=1"})
    assert names(build_project(root, tmp_path / "build"))["git_commit"] == head
    (root / "new.txt").touch()
    assert commit() == f"{head}-dirty"
    (root / "new.txt").unlink()
    (root / "stretto.yaml").unlink()
    assert commit() == f"{head}-dirty"
    monkeypatch.setenv("PATH", str(tmp_path))
    assert commit() is None


def test_lint_warns_of_a_label_that_can_have_no_value(tmp_path):
    settings = """\
        labels:
          a: input.items[0]
          b: context.customer
          c: context.run_id.start
          d: context.session
          e: context.account
    """
    middleware = "def before(content, context):\n    context['account'] = 1\n    return content"

    Lint(tmp_path, llm_agent(), {"stretto.yaml": settings, "middleware/helper.py": middleware}).expect(
        "stretto.yaml",
        (2, "warning", "only dots"),
        (3, "warning", "write input.customer"),
        (4, "warning", "has no fields"),
        (5, "warning", "context.session.metadata.customer"),
    )
