"""Which agents' runs led to a run."""

import json

from stretto.runs.records import Run


def of(run: Run) -> dict[str, str]:
    """Return the agents from the root's down to the run's own, each with the `effects_id` of its topmost run."""
    lineage: dict[str, str] = json.loads(run.lineage or "{}")
    lineage.setdefault(run.agent_name, run.effects_id)
    return lineage
