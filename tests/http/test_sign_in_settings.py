"""What lint and a deployment make of `sign_in`."""

from typing import get_args

from tests.project.helpers import Lint, agent

from stretto.cloud.aws import Resource
from stretto.http.auth import ROLES
from stretto.project.schema.sign_in import RoleName
from stretto_infra.aws.packaging.layers import Bundle

WRONG = """\
sign_in:
  issuer: http://id.example.com
  client_id: ${CLIENT}
  scopes: [email profile]
  session_hours: 0
  groups:
    staff: reader
"""
STAGES = """\
sign_in:
  issuer: https://id.example.com
  client_id: stretto
  groups:
    staff: {role: viewer, agents: [suport]}
stages:
  open:
    sign_in: {client_secret: hush-hush}
  shared:
    sign_in: {issuer: "https://login.microsoftonline.com/common/v2.0"}
"""


def test_lint_names_each_mistake_and_never_the_secret(tmp_path):
    Lint(tmp_path, agent("support"), {"stretto.yaml": WRONG}).expect(
        "stretto.yaml",
        (2, "error", "https://"),
        (3, "error", "only client_secret can be a variable"),
        (4, "error", "one scope"),
        (5, "error", "session_hours"),
        (7, "error", "approver"),
    )
    lint = Lint(tmp_path, {"stretto.yaml": STAGES})
    lint.expect(
        "stretto.yaml",
        (5, "error", "Did you mean 'support'?"),
        (8, "error", "write client_secret as ${NAME}"),
        (10, "error", "your own tenant"),
    )
    assert "hush" not in lint.result.output
    assert set(get_args(RoleName)) == ROLES.keys()


def test_the_api_function_gets_pyjwt_and_its_variable_only_with_sign_in(tmp_path):
    def added(**uses):
        plain, bundle = Bundle(tmp_path), Bundle(tmp_path, **uses)
        layers = {(spec.name, layer) for spec in bundle.functions for layer in bundle.layers_of(spec.name)}
        readers = {spec.name for spec in bundle.functions if Resource.VARIABLES_FUNCTION in spec.uses}
        return {(name, layer) for name, layer in layers if layer not in plain.layers_of(name)}, readers

    assert added() == (set(), set())
    assert added(uses_sign_in=True) == ({("api", "chat")}, set())
    assert added(uses_sign_in=True, has_sign_in_secret=True) == ({("api", "chat")}, {"api"})
