"""The project's budgets, and the counters of what has been spent against each."""

import hashlib
import json
import random
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

from stretto.cloud import dynamo
from stretto.cloud.dynamo import RUNS, Write
from stretto.features.spend import units
from stretto.project.schema import arrival
from stretto.runs import lineage
from stretto.runs.labels import Labels
from stretto.runs.records import Run

# The bucket of a budget that has no label, and of the runs that lack its label.
SHARED = "-"
_PARTITIONS = 8
# A charge goes to a random shard, so that parallel transactions seldom meet. One read of 4 KB gets them all.
_SHARED_SHARDS = 32
_OWN_SHARDS = 4
# How many items of each partition are read in search of a label's largest bucket.
_MAX_SURVEYED = 500


@dataclass(frozen=True)
class Budget:
    """An entry of `budgets`. `project.schema.spend` has validated it."""

    per: str
    usd: float
    action: str
    label: str | None
    agents: list[str] | None
    name: str | None

    @property
    def title(self) -> str:
        """Its name, or else a description such as "$2 a day for each customer of support"."""
        scope = f" for each {self.label}" if self.label else ""
        scope += f" {'of' if self.label else 'for'} {', '.join(self.agents)}" if self.agents else ""
        return self.name or f"{dollars(self.usd)} a {self.per}{scope}"

    @property
    def counter_id(self) -> str:
        """Made only of what it counts, so that a new limit, action or name keeps the count."""
        return _digest(self.per, self.label, sorted(set(self.agents or ())))[:16]

    def period_at(self, moment: float) -> str | None:
        return {"day": units.day_of(moment), "month": units.day_of(moment)[:7]}.get(self.per)

    def end_of_period(self, moment: float) -> int | None:
        return {"day": units.end_of_day(moment), "month": units.end_of_month(moment)}.get(self.per)


@dataclass(frozen=True)
class Bucket:
    """What one limit applies to: a budget in one period, for one value of its label or one tree of runs."""

    budget: Budget
    id: str
    moment: float

    @property
    def partition(self) -> str:
        if self.budget.per == "run":
            return f"budget#{self.budget.counter_id}#{self.id}"
        return _partition(self.budget, self.moment, 0 if self.id == SHARED else int(self.id, 16) % _PARTITIONS)

    @property
    def purge_at(self) -> int:
        return units.end_of_month(self.moment) + units.KEPT_SECONDS

    def spent(self) -> int:
        shards = RUNS.query("pk = :pk AND begins_with(sk, :id)", pk=self.partition, id=f"{self.id}#")
        return sum(shard["spent"] for shard in shards)

    def charge(self, usd: float) -> Write:
        shard = random.SystemRandom().randrange(_SHARED_SHARDS if self.id == SHARED else _OWN_SHARDS)
        key, changes = {"pk": self.partition, "sk": f"{self.id}#{shard}"}, {"format": dynamo.FORMAT}
        return RUNS.update(key, changes | {"purge_at": self.purge_at}, also="ADD #spent :n", n=units.of_dollars(usd))


@cache
def configured() -> list[Budget]:
    return [Budget(**budget) for budget in arrival.setting("budgets")]


def buckets_of(run: Run, labels: Labels, moment: float) -> list[Bucket]:
    """Return a bucket for each budget that covers the run: by its own agent, or by that of a run above it."""
    above, found = lineage.of(run), []
    for budget in configured():
        if not (tops := [run_id for agent, run_id in above.items() if agent in (budget.agents or above)]):
            continue
        label = labels.get(budget.label or "")
        found.append(
            Bucket(budget, _digest(tops[0]) if budget.per == "run" else label.hash if label else SHARED, moment)
        )
    return found


def is_reached(budget: Budget, spent: int) -> bool:
    return spent >= units.of_dollars(budget.usd)


def notices_partition(budget: Budget, moment: float) -> str:
    return _partition(budget, moment, "notices")


def view(budget: Budget, moment: float) -> dict[str, Any]:
    spent = None if budget.per == "run" else _largest(budget, moment)
    return vars(budget) | {
        "name": budget.title,
        "period": budget.period_at(moment),
        "spent_usd": None if spent is None else units.as_dollars(spent),
        "exceeded": spent is not None and is_reached(budget, spent),
    }


def dollars(usd: float) -> str:
    text = f"{usd:,.6f}".rstrip("0")
    return f"${text[:-1]}" if text.endswith(".") else f"${text}" + "0" * (text[-2] == ".")


def _largest(budget: Budget, moment: float) -> int:
    """Return the most that one bucket has spent, among those that are surveyed and the first to reach a limit."""
    if not budget.label:
        return Bucket(budget, SHARED, moment).spent()
    spent: Counter[str] = Counter()
    for number in range(_PARTITIONS):
        items = RUNS.query("pk = :pk", page_size=_MAX_SURVEYED, pk=_partition(budget, moment, number))
        for item in islice(items, _MAX_SURVEYED):
            spent[item["sk"].partition("#")[0]] += item["spent"]
    prefix = f"{units.of_dollars(budget.usd)}#"
    notices = RUNS.query(
        "pk = :pk AND begins_with(sk, :limit)", page_size=5, pk=notices_partition(budget, moment), limit=prefix
    )
    reached = (Bucket(budget, notice["sk"].rpartition("#")[2], moment).spent() for notice in islice(notices, 5))
    return max([0, *spent.values(), *reached])


def _partition(budget: Budget, moment: float, part: int | str) -> str:
    return f"budget#{budget.counter_id}#{budget.period_at(moment) or 'run'}#{part}"


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
