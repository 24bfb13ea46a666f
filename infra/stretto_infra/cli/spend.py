"""`stretto usage` and `stretto budgets`."""

from typing import Any

import click

from stretto_infra.api_client import ApiClient
from stretto_infra.cli.api_target import talks_to_api
from stretto_infra.cli.common import print_rows

_FIGURES = ("runs", "failed", "tokens", "cost_usd", "unpriced_calls", "p50_ms", "p95_ms")


@click.command()
@click.option(
    "--group-by", metavar="FIELDS", default="agent", help="Any of agent, day, model and one label.NAME. Default: agent."
)
@click.option("--from", "first", metavar="YYYY-MM-DD", help="In UTC. Default: the first of the month.")
@click.option("--to", "last", metavar="YYYY-MM-DD", help="Included. Default: today.")
@click.option("--agent", metavar="NAME", help="Only this agent's runs.")
@talks_to_api
def usage(api: ApiClient, group_by: str, first: str | None, last: str | None, agent: str | None, as_json: bool) -> None:
    """What the ended runs used and cost."""
    rows = list(api.each("/v1/usage", group_by=group_by, agent=agent, to=last, **{"from": first}))
    _print(as_json, rows, *filter(None, group_by.split(",")), *_FIGURES)


@click.command()
@talks_to_api
def budgets(api: ApiClient, as_json: bool) -> None:
    """Each budget, and how much of it is spent."""
    _print(as_json, list(api.each("/v1/budgets")), "name", "period", "usd", "spent_usd", "action", "exceeded")


def _print(as_json: bool, rows: list[dict[str, Any]], *columns: str) -> None:
    print_rows(as_json, rows if as_json else [{name: _cell(row, name) for name in columns} for row in rows], *columns)


def _cell(row: dict[str, Any], name: str) -> str:
    match value := row[name]:
        case None:
            return f"({row['label_hash'][:8]})" if name.startswith("label.") and row["label_hash"] else "-"
        case bool():
            return "yes" if value else "no"
        case int() | float():
            return f"{value:,.4f}" if name.endswith("usd") else f"{value:,}"
    return str(value)
