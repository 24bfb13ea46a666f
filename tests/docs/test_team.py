"""The guide to keys, and the commands that it shows."""

import json

import pytest
from tests.docs.pages import executes
from tests.docs.running import shell
from tests.http.holders import Holder
from tests.support.cli import stretto
from tests.support.projects import llm_agent


@pytest.mark.slow
@executes("guides/team.md", commands="stretto keys create")
def test_a_named_key_creates_lists_and_revokes_another(app, tmp_path, shown):
    app.deploy(llm_agent("refunds"))
    admin = Holder(app, "admin")

    printed = shell(shown.commands.text, tmp_path, URL=app.stack.url, STRETTO_API_KEY=admin.key).stdout
    me, end = json.JSONDecoder().raw_decode(printed)
    listed = stretto("keys", "list", "--url", app.stack.url, environment={"STRETTO_API_KEY": admin.key}).stdout

    assert (me["name"], me["role"], me["agents"]) == ("dana", "approver", ["refunds"])
    revoked, _, *entries = (line.split() for line in printed[end:].splitlines())
    key_id = revoked[-1].strip("()")
    assert [entry[1:] for entry in entries[:2]] == [
        [admin.name, f"key.{verb}", key_id, "dana", "as", "approver", "of", "refunds"] for verb in ("revoke", "create")
    ]
    assert listed.splitlines()[1].split()[:5] == [key_id, "dana", "approver", "refunds", admin.name]
