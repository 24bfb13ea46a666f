"""Checks `sign_in` against the rest of the project."""

from collections.abc import Collection

from stretto.project.lint.yaml_file import PlacedDict, place_of
from stretto.project.schema.arrival import SAVED_AGENT_ID
from stretto.project.schema.problems import Place, Report, suggest
from stretto.project.schema.settings import SETTINGS_FILE
from stretto.project.schema.sign_in import SignIn


def check(sign_in: SignIn | None, written: PlacedDict, agents: Collection[str], report: Report) -> None:
    def place(*path: str) -> Place:
        return place_of(written, ("sign_in", *path), Place(SETTINGS_FILE))

    if not sign_in:
        return
    for group, grant in sign_in.groups.items():
        for name in grant.agents or ():
            if name not in agents and not SAVED_AGENT_ID.fullmatch(name):
                remedy = suggest(name, agents, "Name one of the project's, or a saved agent's id.")
                report.error(place("groups", group, "agents"), f"sign_in: there is no agent named '{name}'. {remedy}")
    if sign_in.groups_claim == "email" and "email" not in sign_in.scopes:
        report.error(place("scopes"), "sign_in: the claim `email` needs the scope `email`. Add it.")
