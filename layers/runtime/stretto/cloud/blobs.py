"""Stores JSON values: as text in the DynamoDB item when small, and in S3 behind a pointer when large."""

import hashlib
import json
import uuid
from typing import Any

from stretto.base.jsontext import Packed
from stretto.cloud import aws, sealing
from stretto.cloud.aws import Resource

# Objects under this prefix expire after a day.
TRANSFER_PREFIX = "transfer/"
RUNS_PREFIX = "runs/"
# What the data tools store. Each object is written once, and an item of the data table names it.
DATA_PREFIX = "data/"
# No JSON text starts like these.
_POINTER = "s3:"
_SEALED = "sealed:"


def prefix_of(owner: str) -> str:
    return f"{RUNS_PREFIX}{owner}/"


def store(run_id: str, json_text: str, inline_bytes: int, *, sealed: bool = False) -> str:
    text = _SEALED + sealing.seal(json_text) if sealed else json_text
    data = text.encode()
    if len(data) <= inline_bytes:
        return text
    # Named by content, so a repeated write changes nothing.
    key = f"{prefix_of(run_id)}{hashlib.sha256(data).hexdigest()}.json"
    write(key, data)
    return _POINTER + key


def load(stored: str) -> Any:
    return json.loads(load_packed(stored).data)


def load_packed(stored: str) -> Packed:
    data = stored.encode() if is_inline(stored) else read(stored.removeprefix(_POINTER))
    return Packed(sealing.unseal(data[len(_SEALED) :]) if data.startswith(_SEALED.encode()) else data)


def discard(stored: str) -> None:
    if not is_inline(stored):
        delete(stored.removeprefix(_POINTER))


def blank(stored: str) -> None:
    """Empty a value's object, for a function whose role may write objects but not delete them."""
    if not is_inline(stored):
        write(stored.removeprefix(_POINTER), b"")


def is_inline(stored: str) -> bool:
    return not stored.startswith(_POINTER)


def write(key: str, data: bytes) -> None:
    aws.client("s3").put_object(Bucket=Resource.BUCKET.id, Key=key, Body=data, ContentType="application/json")


def read(key: str) -> bytes:
    return bytes(aws.client("s3").get_object(Bucket=Resource.BUCKET.id, Key=key)["Body"].read())


def delete(key: str) -> None:
    aws.client("s3").delete_object(Bucket=Resource.BUCKET.id, Key=key)


def has_any(prefix: str) -> bool:
    return bool(aws.client("s3").list_objects_v2(Bucket=Resource.BUCKET.id, Prefix=prefix, MaxKeys=1).get("Contents"))


def delete_all(prefix: str) -> None:
    for page in aws.client("s3").get_paginator("list_objects_v2").paginate(Bucket=Resource.BUCKET.id, Prefix=prefix):
        for entry in page.get("Contents", ()):
            delete(entry["Key"])


def transfer_key() -> str:
    return f"{TRANSFER_PREFIX}{uuid.uuid4()}.json"


def presign(operation: str, key: str) -> str:
    """Return a presigned URL for one object, valid for as long as a function can run."""
    params = {"Bucket": Resource.BUCKET.id, "Key": key}
    return str(aws.client("s3").generate_presigned_url(operation, params, ExpiresIn=aws.LAMBDA_SECONDS))


def links_of(run_id: str) -> str:
    return f"{TRANSFER_PREFIX}{run_id}/"


def link(data: bytes, run_id: str | None = None) -> str:
    """Return a URL from which to download the data. With `run_id`, the object is erased with that run."""
    key = f"{links_of(run_id)}{uuid.uuid4()}.json" if run_id else transfer_key()
    write(key, data)
    return presign("get_object", key)
