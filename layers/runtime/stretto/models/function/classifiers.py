"""Calls the guardrail providers. A long text is sent in pieces, and the worst score counts."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import httpx

from stretto.base import jsontext
from stretto.models import prices
from stretto.models.function import credentials, deadline
from stretto.models.protocol import ChatFailure, Json, Operation
from stretto.project.schema.spend import LAKERA_MODEL

SECONDS = 30
# Perspective's default quota is one request a second.
_RETRY_DELAYS = (0.2, 1.0)
# Pieces overlap, so that a sentence at a boundary is whole in one of them.
_OVERLAP_CHARS = 300
# Only a code such as LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE is kept of an error, whose message may quote the text.
_ERROR_CODE = re.compile(r'"(?:errorType|code|status)":\s*"([A-Za-z_]{1,60})"')
# Perspective takes 20 KB, and a character has up to four bytes.
_PERSPECTIVE_CHARS = 5_000
_OPENAI_CHARS = 20_000
_LAKERA_CHARS = 100_000


@dataclass
class Scores:
    scores: dict[str, float]
    # The name under which it is priced. Both providers of scores are free.
    model: str
    cost_usd: float = 0


@dataclass
class PromptAttack:
    detected: bool
    # From 1, confident, to 5, unlikely.
    level: int | None
    model: str = LAKERA_MODEL


class _Refused(Exception):
    pass


def _operation(provider: str) -> Callable[[Callable[[httpx.Client, Json], object]], Operation]:
    """Give a classifier an HTTP client and a deadline, and turn its errors into failures that are safe to store."""

    def serve(classify: Callable[[httpx.Client, Json], object], request: Json) -> object:
        too_late = f"{provider} gave no answer within {SECONDS} s"
        try:
            with deadline.after(SECONDS, too_late), httpx.Client(timeout=None) as client:
                return classify(client, request)
        except _Refused as error:
            return ChatFailure("provider", f"{provider} answered {credentials.redact(str(error))}")
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeEncodeError) as error:
            return ChatFailure("provider", f"{provider} could not be called: {type(error).__name__}")
        except (ValueError, LookupError, TypeError, AttributeError):
            return ChatFailure("provider", f"The reply of {provider} is malformed")

    return lambda classify: partial(serve, classify)


@_operation("OpenAI moderation")
def openai_moderation(client: httpx.Client, request: Json) -> Scores:
    headers = {"Authorization": f"Bearer {credentials.key('OPENAI_API_KEY')}"}
    url = _base("https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_BASE") + "/moderations"
    bodies = ({"model": "omni-moderation-latest", "input": piece} for piece in _pieces(request["text"], _OPENAI_CHARS))
    found = [_post(client, url, headers, body)["results"][0]["category_scores"] for body in bodies]
    worst = {name: max(_score(scores[name]) for scores in found) for name in request["names"]}
    return Scores(worst, "openai/omni-moderation-latest")


@_operation("Perspective")
def perspective(client: httpx.Client, request: Json) -> Scores:
    # In a header, so that no URL holds the key.
    headers = {"X-Goog-Api-Key": credentials.key("PERSPECTIVE_API_KEY")}
    url = _base("https://commentanalyzer.googleapis.com", "PERSPECTIVE_API_BASE") + "/v1alpha1/comments:analyze"
    names = request["names"]
    settings = {"requestedAttributes": {name: {} for name in names}, "doNotStore": True}
    bodies = ({"comment": {"text": piece}, **settings} for piece in _pieces(request["text"], _PERSPECTIVE_CHARS))
    found = [_post(client, url, headers, body)["attributeScores"] for body in bodies]
    worst = {name: max(_score(scores[name]["summaryScore"]["value"]) for scores in found) for name in names}
    return Scores(worst, "perspective/analyze")


@_operation("Lakera Guard")
def lakera(client: httpx.Client, request: Json) -> PromptAttack:
    prices.require(LAKERA_MODEL, request.get("priced"), is_listed=False)
    headers = {"Authorization": f"Bearer {credentials.key('LAKERA_API_KEY', 'LAKERA_GUARD_API_KEY')}"}
    url = _base("https://api.lakera.ai", "LAKERA_API_BASE") + "/v2/guard"
    project = os.environ.get("LAKERA_PROJECT_ID", "").strip()
    settings = {"breakdown": True, **({"project_id": project} if project else {})}
    messages = ({"role": "user", "content": piece} for piece in _pieces(request["text"], _LAKERA_CHARS))
    answers = (_post(client, url, headers, {"messages": [message], **settings}) for message in messages)
    found = [attack for answer in answers for attack in _attacks(answer)]
    levels = [attack.level for attack in found if attack.level]
    return PromptAttack(any(attack.detected for attack in found), min(levels, default=None))


def _attacks(answer: Json) -> list[PromptAttack]:
    if "breakdown" not in answer:
        return [PromptAttack(_flag(answer["flagged"]), None)]
    # `flagged` also covers the policy's other detectors, such as those for personal data.
    detectors = [entry for entry in answer["breakdown"] if entry["detector_type"].startswith("prompt_attack")]
    if not detectors:
        raise _Refused("without looking for prompt attacks. Turn on prompt defense in the project's policy.")
    return [PromptAttack(_flag(entry["detected"]), _level(entry.get("result") or "")) for entry in detectors]


def _post(client: httpx.Client, url: str, headers: dict[str, str], body: Json) -> Any:
    request = client.build_request(
        "POST", url, headers={"Content-Type": "application/json", **headers}, content=jsontext.dumps(body)
    )
    for delay in _RETRY_DELAYS:
        with suppress(httpx.TransportError):
            response = client.send(request)
            if response.status_code != 429 and response.status_code < 500:
                return _read(response)
        time.sleep(delay)
    return _read(client.send(request))


def _pieces(text: str, size: int) -> Iterator[str]:
    for start in range(0, max(len(text) - _OVERLAP_CHARS, 1), size - _OVERLAP_CHARS):
        if (piece := text[start : start + size]).strip():
            yield piece


def _read(response: httpx.Response) -> Any:
    if response.is_success:
        return response.json()
    if response.status_code in (400, 401, 403):
        # The key may have been replaced since it was cached. Google answers a bad one with 400.
        with suppress(Exception):
            credentials.load(fresh=True)
    codes = _ERROR_CODE.findall(response.text)
    raise _Refused(f"HTTP {response.status_code}" + (f" ({codes[-1]})" if codes else ""))


def _level(result: str) -> int | None:
    found = re.match("l([1-5])_", result)
    return int(found[1]) if found else None


def _base(default: str, *variables: str) -> str:
    return next(filter(None, map(os.environ.get, variables)), default).rstrip("/")


def _score(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise ValueError("not a score")
    return float(value)


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("not a flag")
    return value
