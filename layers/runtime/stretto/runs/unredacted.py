"""Values that await redaction. They are kept apart, where no route can read them, and never for long."""

import json
import re
import uuid
from typing import Any

from botocore.exceptions import ClientError

from stretto.base import jsontext
from stretto.base.errors import RunFailed
from stretto.cloud import blobs, sealing

PREFIX = "held/"
# For what a crash left behind before its run was stored. Well past the longest schedule and approval.
EXPIRY_DAYS = 120
_MARKERS = re.compile(rf"\[[A-Z_]+_REDACTED\]|{re.escape(sealing.MASK)}")


def is_redacted(text: str | None) -> bool:
    """Whether redaction or masking has replaced a part of the text."""
    return bool(_MARKERS.search(text or ""))


def put(run_id: str, value: Any) -> str:
    key = f"{PREFIX}{run_id}/{uuid.uuid4()}.json"
    blobs.write(key, jsontext.dumps(value).encode())
    return key


def read(key: str) -> Any:
    try:
        return json.loads(blobs.read(key))
    except ClientError as error:
        if error.response["Error"]["Code"] != "NoSuchKey":
            raise
    raise RunFailed(f"A value that awaited redaction is gone. One is kept for {EXPIRY_DAYS} days at most.")


def discard_all(run_id: str) -> None:
    blobs.delete_all(f"{PREFIX}{run_id}/")
