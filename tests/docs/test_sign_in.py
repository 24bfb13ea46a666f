"""The example of the guide to sign-in. tests/http/test_sign_in.py has the flow."""

from tests.docs.pages import executes
from tests.project.helpers import agent, build

from stretto_infra.variable_scopes import Scopes, scopes_of


@executes("guides/sign-in.md", settings="sign_in:")
def test_the_settings_build_and_keep_their_secret_from_the_tools(shown, tmp_path):
    built = build(tmp_path, agent("refunds"), {"stretto.yaml": shown.settings.text})

    assert [grant.role for grant in built.settings.sign_in.groups.values()] == ["admin", "approver", "viewer"]
    assert scopes_of(built) == Scopes(private=("SIGN_IN_SECRET",))
