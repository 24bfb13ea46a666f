"""How an approval is put to a person, in any channel."""

import json
import re
from datetime import datetime
from typing import Any

# As `approvals.view` returns it.
Approval = dict[str, Any]

# Of the arguments, on a page or in an event. Even with every character escaped, a page fits in Lambda's response.
MAX_CALL_CHARS = 500_000
_MAX_NAME_CHARS = 100
# Python calls these printable, but they show as nothing: a joiner, fillers, and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_OUTCOMES = {
    "approved": "Approved",
    "rejected": "Rejected",
    "expired": "Expired, since nobody decided in time",
    "cancelled": "Withdrawn, since its run has ended",
}


def title(approval: Approval) -> str:
    wish = "needs an answer to" if approval["input"] else "asks to call"
    return f"{approval['agent_name']} {wish} {approval['tool']}"


def call(approval: Approval) -> str | None:
    """Return all of the arguments as JSON, or None if they are too long to show."""
    text = json.dumps(approval["params"], indent=2, ensure_ascii=False)
    return text if len(text) <= MAX_CALL_CHARS and len(text := visible(text)) <= MAX_CALL_CHARS else None


def visible(text: str) -> str:
    """Write as JSON escapes the characters that could hide or reorder what is being approved."""
    hidden = (each for each in set(text) - {"\n"} if not each.isprintable() or _BLANK.match(each))
    return text.translate({ord(each): json.dumps(each)[1:-1] for each in hidden})


def deadline(approval: Approval) -> str:
    return f"Decide by {_moment(approval['expires_at'])}."


def outcome(approval: Approval) -> str:
    """Say how a closed approval ended."""
    # Without a decision, only a cancel that is still under way closes a pending one.
    what = _OUTCOMES.get(approval["status"], _OUTCOMES["cancelled"])
    if not approval["decided_by"]:
        return f"{what}."
    what = "Answered" if approval["input"] and approval["status"] == "approved" else what
    return f"{what} by {approval['decided_by']} at {_moment(approval['decided_at'])}."


def approver(channel: str, verified: str, claimed: object = None) -> str:
    """Return the name for `decided_by`. The prefix sets it apart from a key's or a signed-in person's.

    `claimed` is a name that the sender chose. It stays inside its brackets, and on one line.
    """
    name = re.sub(r"[()]", "", visible(" ".join(str(claimed or "").split())))[:_MAX_NAME_CHARS].strip()
    return f"{channel}:{verified}" + (f" ({name})" if name else "")


def _moment(iso: str) -> str:
    return f"{datetime.fromisoformat(iso):%Y-%m-%d %H:%M} UTC"
