"""Links a label to the conversation or session that outlives its runs, so that erasing the label still finds it.

A link is two items: one under the label, and one in the conversation for each run that has gone.
"""

from collections.abc import Iterator

from stretto.cloud import dynamo
from stretto.cloud.dynamo import RUNS, Item
from stretto.runs import labels
from stretto.runs.records import Run

# Sorts after the label's runs.
PREFIX = "outlived#"
_OF_RUN = "label#"


def place_of(run: Run) -> str:
    return f"{PREFIX}{run.thread_of or run.session_id}"


def add(run: Run) -> None:
    owner = run.thread_of or run.session_id or ""
    for name, label in labels.of(run).items():
        link = {"pk": labels.partition(label.hash), "sk": place_of(run), "is_session": bool(run.thread_of)}
        place = {"pk": _partition(owner), "sk": f"{_OF_RUN}{label.hash}#{run.run_id}"}
        dynamo.apply(RUNS.put(link), RUNS.put({**place, "name": name, "hash": label.hash, "run_id": run.run_id}))


def of(owner: str) -> Iterator[Item]:
    """Yield the `name`, `hash` and `run_id` of each label of the runs that a conversation or session has outlived."""
    return RUNS.query("pk = :pk AND begins_with(sk, :start)", pk=_partition(owner), start=_OF_RUN)


def remove(owner: str, label_hash: str | None = None) -> None:
    """Remove all of the owner's links, or those of the runs with one label."""
    items = list(of(owner))
    run_ids = {item["run_id"] for item in items if label_hash in (None, item["hash"])}
    gone = [item for item in items if item["run_id"] in run_ids]
    unused = {item["hash"] for item in gone} - {item["hash"] for item in items if item["run_id"] not in run_ids}
    RUNS.delete_now([*({"pk": labels.partition(each), "sk": PREFIX + owner} for each in unused), *gone])


def _partition(owner: str) -> str:
    return f"session#{owner}"
