"""Tells the approval topic's subscribers, and any linked connectors, that a run is waiting for a person."""

import json

from stretto.base import jsontext
from stretto.base.seams import ON_APPROVALS_ASKED
from stretto.cloud import aws, dynamo
from stretto.cloud.aws import Resource
from stretto.cloud.dynamo import RUNS, Item
from stretto.runs import approvals
from stretto.runs.journal.state import RunState
from stretto.runs.records import Run

_MAX_SUBJECT_CHARS = 99
_MAX_MESSAGE_CHARS = 4000


def pending(state: RunState) -> Item:
    """Return the change that lists the approvals to announce. It goes in the write that parks the run."""
    pending = [name for name, call in state.approvals.items() if not call.decision]
    return {"unannounced": jsontext.dumps(pending)} if pending else {}


def announce(run: Run) -> None:
    """Publish the listed approvals. Safe to repeat: only a crash between its two steps announces an approval twice."""
    approvals.report_closed(run)
    if not run.unannounced:
        return
    # Before the topic, to which a worker in a VPC may have no route.
    for hook in ON_APPROVALS_ASKED.matching(run):
        hook(run)
    for approval_id in json.loads(run.unannounced):
        item = approvals.load(approval_id)
        if item["status"] == "pending" and not item.get("announced"):
            _publish(approvals.view(item, listed=True))
            dynamo.apply_if_possible(
                RUNS.update(approvals.key(approval_id), {"announced": True}, "attribute_exists(pk)")
            )
    dynamo.apply_if_possible(run.update({"unannounced": None}, "#unannounced = :seen", seen=run.unannounced))


def _publish(approval: Item) -> None:
    """Publish an approval without its arguments, since mail and chat are less private than the console."""
    facts = {name: approval[name] for name in ("id", "run_id", "agent_name", "tool", "expires_at")}
    message = (approval["message"] or "")[:_MAX_MESSAGE_CHARS]
    url = f"{Resource.PUBLIC_URL.id}/console#/approvals" if Resource.PUBLIC_URL.id else None
    subject = f"{facts['agent_name']} is waiting for an approval of {facts['tool']}"
    how = "\n".join(filter(None, [f"Decide by {facts['expires_at']}:", url, f"stretto approvals show {facts['id']}"]))
    bodies = {
        "default": jsontext.dumps({"type": "approval.pending", **facts, "message": message or None, "url": url}),
        "email": "\n\n".join(filter(None, [f"{subject}.", message, how])),
    }
    aws.client("sns").publish(
        TopicArn=Resource.APPROVAL_TOPIC.id,
        Subject=subject[:_MAX_SUBJECT_CHARS],
        Message=jsontext.dumps(bodies),
        MessageStructure="json",
        MessageAttributes={"agent": {"DataType": "String", "StringValue": facts["agent_name"]}},
    )
