"""What a queue or a topic gets in place of a message that is too large for it."""

from typing import Any

from stretto.base import jsontext
from stretto.cloud import blobs
from stretto.connectors.delivery import Delivery, Refused


def with_link(delivery: Delivery, receiver: str) -> dict[str, Any]:
    """Return the envelope with a link in place of its output. Raises Refused for an action."""
    if delivery.is_action:
        # Its reader expects the project's own fields, and could not fetch them once a link had expired.
        raise Refused(f"The action's payload is too large for the {receiver}")
    link = blobs.link(jsontext.dumps(delivery.result["output"]).encode(), delivery.result.get("run_id"))
    return delivery.result | {"output": None, "links": {"output": link}}
