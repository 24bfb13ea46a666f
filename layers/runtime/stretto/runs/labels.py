"""A run's labels, such as its customer, and the index that finds runs by them.

A label is set the first time its path has a value, and never changes. Keys, counters and the audit log use its hash.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from stretto.base import jsontext
from stretto.base.paths import lookup
from stretto.cloud import sealing
from stretto.cloud.dynamo import RUNS, Item, Write
from stretto.project.schema import arrival
from stretto.runs import previews, records
from stretto.runs.records import Run
from stretto.runs.unredacted import is_redacted

_Paths = dict[str, list[str]]


class Label(NamedTuple):
    hash: str
    # None while it may be redacted, and for good if it is, or if a later sensitive answer repeats it.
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


def on_arrival(run: Run, inherited: Labels, payload: Any, context: dict[str, Any], answers: Sequence[str]) -> Labels:
    """Return a new run's labels: the inherited ones, and those that its payload and its first context give."""
    ours = {"run_id": run.run_id, "agent_name": run.agent_name, "connector_id": run.connector_id}
    from_payload, from_context = _paths(run)
    found = _completed(inherited, from_context, context | ours, answers)
    return _completed(found, from_payload, payload, answers, may_show=not run.held_input)


def after_redaction(run: Run, known: Labels, redacted: Any, answers: Sequence[str]) -> Labels:
    """Return the labels, with only the values that redaction has left alone. Its rule may be newer than the run."""
    paths = _paths(run)[0]
    source = jsontext.parse_if_structured(redacted) if paths else None
    hidden = {name for name, steps in paths.items() if is_redacted(_as_text(lookup(source, steps)))}
    known = {name: Label(label.hash, None) if name in hidden else label for name, label in known.items()}
    return _completed(known, paths, source, answers)


def after_change(run: Run, known: Labels, context: dict[str, Any], answers: Sequence[str]) -> Labels:
    """Return the labels, with those that the changed context gives."""
    return _completed(known, _paths(run)[1], context, answers)


def entries(run: Run, labels: Iterable[Label] | None = None) -> list[Write]:
    """Return the index entries of a new run, or of the labels that it gains, for the write that stores those."""
    partitions = _partitions(run) if labels is None else [partition(label.hash) for label in labels]
    entry = {"run_id": run.run_id, "agent": run.agent_name, "started_by": run.started_by}
    return [RUNS.put({**_key(run, name), **entry}) for name in partitions]


def entry_keys(run: Run) -> list[Item]:
    """Return the keys of all of the run's index entries."""
    return [_key(run, name) for name in _partitions(run)]


def starter_partition(started_by: str) -> str:
    """Where the runs that one key or person started are listed, so that a caller finds its own."""
    return f"starter#{started_by}"


def _partitions(run: Run) -> list[str]:
    # The stage's own key sees every run, and needs no list.
    own = [starter_partition(run.started_by)] if run.started_by and run.started_by != "stage" else []
    return [*(partition(label.hash) for label in of(run).values()), *own]


def _key(run: Run, name: str) -> Item:
    return {"pk": name, "sk": records.list_position(run.created_at, run.run_id)}


def _paths(run: Run) -> tuple[_Paths, _Paths]:
    """Return the declared paths into the payload, and those into the context."""
    from_payload, from_context = {}, {}
    for name, path in arrival.setting("labels").items():
        root, *steps = path.split(".")
        if (root, steps[0]) == ("context", "payload"):
            root, steps = "input", steps[1:]
        # As with keys, a client cannot pass for another user.
        if root == "context" or (run.has_user and steps[:1] == ["user"]):
            from_context[name] = steps
        else:
            from_payload[name] = steps
    return from_payload, from_context


def _completed(known: Labels, paths: _Paths, source: Any, answers: Sequence[str], *, may_show: bool = True) -> Labels:
    paths = {name: steps for name, steps in paths.items() if not (name in known and known[name].value)}
    if not paths:
        return known
    source, labels = jsontext.parse_if_structured(source), dict(known)
    for name, steps in paths.items():
        value = _as_text(lookup(source, steps))
        # Many customers share a redacted value. A sensitive answer could be guessed from its hash, or by searching.
        if value and not is_redacted(value) and sealing.mask(value, answers) == value:
            found = Label(hash_of(name, value), previews.shortened(value) if may_show else None)
            if labels.setdefault(name, found).hash == found.hash:
                labels[name] = found
    return labels


def _as_text(value: object) -> str:
    """Return a value as text, in which 42, 42.0 and "42" are the same. A list, an object or null gives no label."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        return jsontext.dumps(value) if isinstance(value, int | float) else ""
    except ValueError:
        # Such as NaN, which user code can put in the context.
        return ""
