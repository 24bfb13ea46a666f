"""Lists conversations, and finds them by their key or by a label of their runs."""

from collections.abc import Iterator
from itertools import chain, islice

from stretto.cloud import sealing
from stretto.cloud.dynamo import RUNS, Item
from stretto.project.compiled import manifest
from stretto.runs import labels, listing, records
from stretto.runs.conversations import conversation
from stretto.runs.conversations.conversation import Head
from stretto.runs.journal.state import iso
from stretto.runs.records import Run
from stretto.runs.search import pages
from stretto.runs.search.pages import Page
from stretto.runs.search.sources import Filters

# Marks a cursor among the conversations that a key names directly, which come first.
_NAMED = "key_"
_BATCH = 100


def find(filters: Filters, key: str | None, cursor: str | None, limit: int) -> Page:
    if filters.label:
        return _by_label(filters, key, cursor, limit)
    listing.check_cursor(cursor, f"({_NAMED})?{listing.POSITION}")
    named = _named_by(filters, key) if key else []
    ids = {item["session_id"] for item in named}
    first = [(_NAMED + item["listed"], item) for item in named if not cursor or _NAMED + item["listed"] < cursor]
    if cursor and not cursor.startswith(_NAMED):
        found = _newest(filters, cursor, _BATCH if key else limit + 1)
    else:
        found = chain(first, _newest(filters, None, _BATCH if key else limit + 1))
    page, last = Page(), None
    for position, item in found:
        if len(page.rows) == limit or page.searched == pages.MAX_RUNS:
            page.next_page = last
            break
        head, last = Head.from_item(item), position
        if position.startswith(_NAMED):
            is_match = True
        else:
            page.searched, page.searched_until = page.searched + 1, iso(head.created_at)
            is_match = head.session_id not in ids and (not key or head.key == key)
        if is_match and conversation.is_live(head):
            page.rows.append(conversation.summary(head))
    return page


def _ids_of(agent: str, key: str) -> tuple[str, str]:
    """Return the ids that a key gives: as an agent's `session.key`, and as the API's `thread`."""
    return conversation.id_of(agent, key), records.derived_id("thread", agent, key)


def _named_by(filters: Filters, key: str) -> list[Item]:
    """Return the conversations whose id derives from the key. Those of chats can only be searched for."""
    agents = [agent.name for agent in manifest.index().agents] if filters.agents is None else filters.agents
    keys = ({"pk": conversation.partition(name), "sk": "head"} for agent in agents for name in _ids_of(agent, key))
    # A key that holds a sensitive answer could be guessed here.
    items = (item for item in RUNS.get_many(keys) if "listed" in item and sealing.MASK not in item.get("key", ""))
    return sorted(items, key=lambda item: item["listed"], reverse=True)


def _newest(filters: Filters, cursor: str | None, size: int) -> Iterator[tuple[str, Item]]:
    agents, partitions = filters.agents, [f"session#{shard}" for shard in range(records.SHARDS)]
    if agents == frozenset():
        return
    entries = listing.entries("by_status", "status_shard", partitions, cursor, size if agents is None else 500)
    visible = (entry for entry in entries if agents is None or entry["agent_name"] in agents)
    while batch := list(islice(visible, size)):
        yield from ((item["listed"], item) for item in listing.items_of(batch))


def _by_label(filters: Filters, key: str | None, cursor: str | None, limit: int) -> Page:
    """List each conversation at the place of its last run, so that no later page repeats it."""
    # By conversation, its head and the run at which to list it. None if it is ruled out.
    waiting: dict[str, tuple[Head, str] | None] = {}

    def place_of(run: Run, session_id: str) -> tuple[Head, str] | None:
        head = Head.read(session_id)
        is_named = key and session_id in _ids_of(run.agent_name, key) and sealing.MASK not in (head.key or "")
        if not conversation.is_live(head) or (key and key != head.key and not is_named):
            return None
        last = records.find(head.last_run_id or "")
        has_labels = last and {label.hash for label in labels.of(last).values()}.issuperset(filters.hashes)
        # Where customers share a conversation, or its last run is erased, the first run that is met must do.
        return head, last.run_id if last and has_labels else run.run_id

    def row_of(run: Run) -> Item | None:
        if not run.session_id or run.thread_of:
            return None
        if run.session_id not in waiting:
            waiting[run.session_id] = place_of(run, run.session_id)
        place = waiting[run.session_id]
        return conversation.summary(place[0]) if place and place[1] == run.run_id else None

    return pages.find_runs(filters, cursor, limit, row_of)
