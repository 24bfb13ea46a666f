"""What one request to erase is asked to do, and what it has done."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from stretto.base.errors import Conflict, Unfinished
from stretto.runs import labels
from stretto.runs.records import Run


class Stopping(Conflict):
    """A run was cancelled, and has not ended yet."""


@dataclass
class Job:
    # On the monotonic clock.
    deadline: float
    is_dry: bool = False
    # Whether unfinished runs are cancelled. Otherwise they are left.
    cancels: bool = False
    # The name and hash of the label to erase, if it is not one run.
    label: tuple[str, str] | None = None
    # Raises for an agent whose runs the caller may not erase.
    require_agent: Callable[[str], None] = lambda _: None

    # The ids of what was erased, or in a dry run would be.
    runs: set[str] = field(default_factory=set)
    cancelled: set[str] = field(default_factory=set)
    conversations: set[str] = field(default_factory=set)
    sessions: set[str] = field(default_factory=set)
    # By id, why something could not be erased now.
    left: dict[str, Conflict | Unfinished] = field(default_factory=dict)
    # By id, why something that is not to be erased may hold the same text.
    related: dict[str, str] = field(default_factory=dict)

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self.deadline

    def is_anothers(self, named_hashes: Iterable[tuple[str, str]]) -> bool:
        """Whether any of these labels has the name of the one to erase, and another value."""
        return any(self.label and name == self.label[0] and each != self.label[1] for name, each in named_hashes)


def labels_of(*runs: Run) -> set[tuple[str, str]]:
    return {(name, label.hash) for run in runs for name, label in labels.of(run).items()}
