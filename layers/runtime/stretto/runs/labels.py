"""A run's labels, such as its customer, and the index that finds runs by them.

A label is set the first time its path has a value, and never changes. Keys, counters and the audit log use its hash.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from stretto.base import jsontext
from stretto.base.paths import lookup
from stretto.cloud.dynamo import RUNS, Write
from stretto.project.schema import arrival
from stretto.runs import records
from stretto.runs.records import Run

MAX_VALUE_CHARS = 200


class Label(NamedTuple):
    hash: str
    # None while it may be redacted, and for good if it is, or if it holds a sensitive answer.
    value: str | None


Labels = dict[str, Label]


def hash_of(name: str, value: str) -> str:
    return hashlib.sha256(json.dumps([name, value.strip()]).encode()).hexdigest()[:32]


def partition(label_hash: str) -> str:
    return f"label#{label_hash}"


def of(run: Run) -> Labels:
    return {name: Label(*label) for name, label in json.loads(run.labels or "{}").items()}


def as_stored(labels: Labels) -> str | None:
    return jsontext.dumps(labels) if labels else None


def completed(known: Labels, context: dict[str, Any], may_show: Callable[[str], bool]) -> Labels:
    """Return the known labels, with those that the context and its `payload` now give."""
    paths = {
        name: path for name, path in arrival.setting("labels").items() if not (name in known and known[name].value)
    }
    if not paths:
        return known
    roots = {"context": context, "input": jsontext.parse_if_structured(context.get("payload"))}
    labels = dict(known)
    for name, path in paths.items():
        if value := _as_text(lookup(roots, path.split("."))):
            found = Label(hash_of(name, value), value[:MAX_VALUE_CHARS] if may_show(value) else None)
            if labels.setdefault(name, found).hash == found.hash:
                labels[name] = found
    return labels


def entries(run: Run, labels: Iterable[Label] | None = None) -> list[Write]:
    """Return the index entries of the run's labels, or of the given ones, for the write that stores the labels."""
    entry = {"sk": records.list_position(run.created_at, run.run_id), "run_id": run.run_id, "agent": run.agent_name}
    return [
        RUNS.put({"pk": partition(label.hash), **entry}) for label in (of(run).values() if labels is None else labels)
    ]


def _as_text(value: object) -> str:
    """Return a value as text, in which 42 and "42" are the same. A list, an object or null gives no label."""
    if isinstance(value, str):
        return value.strip()
    return json.dumps(value) if isinstance(value, int | float) else ""
