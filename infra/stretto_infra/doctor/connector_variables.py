"""Checks that the variables which the project's connectors name are set, and each in the right secret."""

from collections.abc import Iterator, Mapping

from stretto_infra.aws.variables import Variables
from stretto_infra.blueprint import variables_of
from stretto_infra.doctor.findings import Finding, ok, problem, warning
from stretto_infra.doctor.needs import Needs

_CHECK = "connectors"


def on_this_machine(needs: Needs, values: Mapping[str, str]) -> Iterator[Finding]:
    remedy = "Add it to .env. After deploying, run `stretto secrets import`."
    yield from _unset(needs, values, "in .env or this shell", remedy)


def in_stage(needs: Needs, variables: Variables, stage: str) -> Iterator[Finding]:
    remedy = f"Run `stretto secrets set {{name}} --stage {stage}`."
    yield from _unset(needs, variables.for_connectors(), f"in the stage '{stage}'", remedy)
    for name, old, new in variables.misplaced(variables.scopes):
        remedy = f"Run `stretto deploy --stage {stage}`, or set any variable. Either moves it."
        yield warning(_CHECK, f"{name} is among the {old} variables, and belongs among the {new} ones.", remedy)


def _unset(needs: Needs, values: Mapping[str, str], where: str, remedy: str) -> Iterator[Finding]:
    users: dict[str, list[str]] = {}
    for connector in needs.connectors:
        for name in variables_of(connector):
            users.setdefault(name, []).append(connector.key)
    if secret := needs.settings.sign_in_variable:
        users.setdefault(secret, []).append("sign_in")
    unset = sorted(name for name in users if not values.get(name, "").strip())
    for name in unset:
        yield problem(
            _CHECK, f"{name} is not set {where}. Needed by {', '.join(users[name])}.", remedy.format(name=name)
        )
    if users and not unset:
        yield ok(_CHECK, f"Their variables are set {where}")
