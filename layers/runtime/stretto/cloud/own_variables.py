"""Fetches the variables that the `variables` function keeps for the calling function, at most once a minute."""

import json
import time
from functools import lru_cache

from stretto.base.errors import StrettoError
from stretto.cloud import aws, secrets
from stretto.cloud.aws import Resource


def read() -> dict[str, str]:
    return _fetch(time.monotonic() // secrets.CACHE_SECONDS)


@lru_cache(maxsize=1)
def _fetch(minute: float) -> dict[str, str]:
    response = aws.client("lambda").invoke(FunctionName=Resource.VARIABLES_FUNCTION.id, Payload=b"{}")
    answer: dict[str, str] = json.load(response["Payload"])
    if response.get("FunctionError"):
        raise StrettoError(f"The connectors' variables could not be read: {answer.get('errorMessage')}")
    return answer
