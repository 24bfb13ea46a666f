"""`stretto approvals`."""

import json
import sys
from itertools import islice
from typing import Any
from urllib.parse import quote

import click

from stretto_infra.api_client import ApiClient
from stretto_infra.cli.api_target import talks_to_api
from stretto_infra.cli.common import limit_option, print_json, print_rows, printable, say

_reason_option = click.option("--reason", metavar="TEXT", help="Kept with the decision.")


@click.group()
def approvals() -> None:
    """See and decide the calls that wait for a person."""


@approvals.command("list")
@click.option("--status", metavar="STATUS", default="pending", help="Default: pending.")
@limit_option
@talks_to_api
def list_approvals(api: ApiClient, status: str, limit: int, as_json: bool) -> None:
    """The newest approvals."""
    found = list(islice(api.each("/v1/approvals", status=status, limit=min(limit, 100)), limit))
    standing = ("expires_at",) if status == "pending" else ("decided_at", "decided_by")
    print_rows(as_json, found, "id", "agent_name", "tool", *standing, "message")


@approvals.command()
@click.argument("approval_id")
@talks_to_api
def show(api: ApiClient, approval_id: str, as_json: bool) -> None:
    """An approval, with the arguments that would be executed."""
    _print(api.get(_path(approval_id)), as_json)


@approvals.command()
@click.argument("approval_id")
@_reason_option
@talks_to_api
def approve(api: ApiClient, approval_id: str, reason: str | None, as_json: bool) -> None:
    """Let the call go ahead. A request for input takes its answer from a prompt or standard input."""
    decision, asked = {"decision": "approve", "reason": reason}, api.get(_path(approval_id))
    if (wanted := asked["input"]) and asked["status"] == "pending":
        # Never an option, which the shell's history would keep.
        decision["response"] = (
            click.prompt(printable(wanted["label"]), hide_input=wanted["sensitive"], err=True)
            if sys.stdin.isatty()
            else sys.stdin.read().strip()
        )
    _print(api.post(_path(approval_id), json.dumps(decision).encode()), as_json)


@approvals.command()
@click.argument("approval_id")
@_reason_option
@talks_to_api
def reject(api: ApiClient, approval_id: str, reason: str | None, as_json: bool) -> None:
    """Refuse the call."""
    _print(api.post(_path(approval_id), json.dumps({"decision": "reject", "reason": reason}).encode()), as_json)


def _path(approval_id: str) -> str:
    return f"/v1/approvals/{quote(approval_id.strip(), safe='') or '-'}"


def _print(approval: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(approval)
        return
    say(f"{approval['status'].title()}: {approval['tool']} for {approval['agent_name']}", bold=True)
    facts = {**approval, "asks_for": approval["input"] and approval["input"]["label"]}
    for name in ("run_id", "message", "asks_for", "reason", "expires_at", "decided_by", "decided_at"):
        if facts.get(name):
            say(f"  {name:<12}{facts[name]}")
    # In ASCII, so that no character can hide or reorder what is being approved.
    print_json(approval["params"])
