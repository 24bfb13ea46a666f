"""Pages of items, newest first, merged from the shards of an index."""

import heapq
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from stretto.base.errors import InvalidInput
from stretto.cloud.dynamo import RUNS, Item
from stretto.project.schema.arrival import AGENT_NAME, SAVED_AGENT_ID

# No index has the runs by id, so a search for a prefix reads this many keys and then gives a cursor.
MAX_SEARCHED = 5000
POSITION = r"\d{10}\.\d{6}_[\w-]{1,100}"


def check_agent_name(agent: str | None) -> None:
    if agent and not (AGENT_NAME.fullmatch(agent) or SAVED_AGENT_ID.fullmatch(agent)):
        raise InvalidInput("agent must be an agent's name or id")


def check_cursor(page: str | None, pattern: str) -> None:
    if page and not re.fullmatch(pattern, page):
        raise InvalidInput("page must be the next_page of an earlier answer")


def entries(
    index: str,
    attribute: str,
    partitions: Iterable[str],
    page: str | None,
    limit: int,
    only_agent: str | None = None,
    *,
    oldest_first: bool = False,
) -> Iterator[Item]:
    """Return the index's entries past the cursor. `limit` is how many the caller expects to take."""
    check_cursor(page, POSITION)
    shards = [
        RUNS.query(
            f"#{attribute} = :partition AND #listed {'>' if oldest_first else '<'} :cursor",
            index=index,
            where=only_agent and "#agent_name = :agent",
            newest_first=not oldest_first,
            page_size=500 if only_agent else limit + 1,
            partition=partition,
            cursor=page or ("0" if oldest_first else "9" * 11),
            agent=only_agent,
        )
        for partition in partitions
    ]
    return iter(heapq.merge(*shards, key=lambda entry: entry["listed"], reverse=not oldest_first))


def newest(
    index: str, attribute: str, partitions: Iterable[str], page: str | None, limit: int, only_agent: str | None = None
) -> tuple[list[Item], str | None]:
    found = list(islice(entries(index, attribute, partitions, page, limit, only_agent), limit + 1))
    return items_of(found[:limit]), found[limit - 1]["listed"] if len(found) > limit else None


def items_of(found: list[Item]) -> list[Item]:
    # An item that is moving between partitions can be in two.
    items = RUNS.get_many(list({e["pk"]: {"pk": e["pk"], "sk": e["sk"]} for e in found}.values()))
    return sorted((item for item in items if "listed" in item), key=lambda item: item["listed"], reverse=True)
