"""`stretto runs erase`."""

import json
import sys
import time
from dataclasses import dataclass, field
from typing import Any

import click

from stretto_infra.api_client import ApiClient
from stretto_infra.cli.api_target import talks_to_api
from stretto_infra.cli.common import print_json, say

# The sweep repeats an ended run's hooks within this time.
_PATIENCE_SECONDS = 120
_KINDS = ("runs", "conversations", "sessions")


@dataclass
class _Outcome:
    """The answers to several requests, added up."""

    ids: dict[str, set[str]] = field(default_factory=lambda: {kind: set() for kind in (*_KINDS, "cancelled")})
    left: list[dict[str, Any]] = field(default_factory=list)
    related: list[dict[str, Any]] = field(default_factory=list)

    @property
    def erased(self) -> set[str]:
        return {each for kind in _KINDS for each in self.ids[kind]}

    def add_pass(self, api: ApiClient, request: dict[str, Any]) -> None:
        self.left, page = [], None
        while True:
            answer = api.post("/v1/erasures", json.dumps(request | {"page": page}).encode())
            for kind, ids in self.ids.items():
                ids.update(answer[kind])
            self.left = self._remaining(self.left + answer["left"])
            self.related = self._remaining(self.related + answer["related"])
            if not (page := answer["next_page"]):
                return

    def _remaining(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        erased = self.erased
        return list({row["id"]: row for row in rows if row["id"] not in erased}.values())

    def show(self, *, is_plan: bool) -> None:
        counts = [f"{len(ids)} {kind[:-1] if len(ids) == 1 else kind}" for kind in _KINDS if (ids := self.ids[kind])]
        say(f"{'Would erase' if is_plan else 'Erased'}: {', '.join(counts) or 'nothing'}.")
        if cancelled := self.ids["cancelled"]:
            say(f"{'Would cancel' if is_plan else 'Cancelled'} first: {', '.join(sorted(cancelled))}.")
        for heading, rows in (("Would leave" if is_plan else "Left", self.left), ("Related", self.related)):
            for row in rows:
                say(f"{heading} {row['id']}: {row['reason']}", fg="yellow")


@click.command()
@click.argument("run_id", required=False)
@click.option("--label", metavar="NAME=VALUE", multiple=True, help="Erase all that is held under this label.")
@click.option("--cancel", is_flag=True, help="Cancel the runs that have not ended. Default: leave them.")
@click.option("--dry-run", is_flag=True, help="Only show what would be erased.")
@click.option("--yes", is_flag=True, help="Do not ask.")
@talks_to_api
def erase(
    api: ApiClient, run_id: str | None, label: tuple[str, ...], cancel: bool, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Erase a run with its children, or a customer's data. Exits with 1 if anything was left."""
    request = _target(run_id, label) | {"cancel": cancel}
    outcome = _Outcome()
    if dry_run or not yes:
        outcome.add_pass(api, request | {"dry_run": True})
        outcome.show(is_plan=True)
    if not dry_run:
        if not yes:
            if not sys.stdin.isatty():
                raise click.UsageError("There is no terminal on which to confirm. Pass --yes.")
            click.confirm("Erase for good?", abort=True, err=True)
        try:
            _carry_out(api, request, outcome := _Outcome())
        finally:
            # Even after an error, since a repeat would not find what is related to the runs that are gone.
            outcome.show(is_plan=False)
    if as_json:
        ids = {kind: sorted(ids) for kind, ids in outcome.ids.items()}
        print_json(ids | {"left": outcome.left, "related": outcome.related, "dry_run": dry_run})
    if outcome.left and not dry_run:
        say(f"Repeat the command later{'' if cancel else ', or with --cancel'}.")
        raise click.exceptions.Exit(1)


def _target(run_id: str | None, labels: tuple[str, ...]) -> dict[str, Any]:
    if run_id and not labels:
        return {"run_id": run_id}
    name, _, value = labels[0].partition("=") if labels else ("", "", "")
    if run_id or len(labels) != 1 or not (name and value.strip()):
        raise click.UsageError("Give either a run's id, or one --label NAME=VALUE.")
    return {"label": name, "value": value}


def _carry_out(api: ApiClient, request: dict[str, Any], outcome: _Outcome) -> None:
    """Repeat passes while they get further, since erasing or cancelling one run can free another."""
    give_up = time.monotonic() + _PATIENCE_SECONDS
    while True:
        before = len(outcome.erased)
        outcome.add_pass(api, request)
        if outcome.left and len(outcome.erased) > before:
            give_up = time.monotonic() + _PATIENCE_SECONDS
        elif any(row["is_ending"] for row in outcome.left) and time.monotonic() < give_up:
            time.sleep(2)
        else:
            return
