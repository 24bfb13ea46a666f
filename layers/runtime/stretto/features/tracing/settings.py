"""Reads OpenTelemetry's standard variables."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from stretto.base.errors import StrettoError
from stretto.base.trace_context import Place

CONTENT_TYPES = {"http/protobuf": "application/x-protobuf", "http/json": "application/json"}
# For all of one run's requests. `deliver` waits for them, and has 45 s.
MAX_SECONDS = 30
# None stands for the ratio in OTEL_TRACES_SAMPLER_ARG.
_RATIOS = {"always_on": 1.0, "always_off": 0.0, "traceidratio": None}


class Unusable(StrettoError):
    """A variable asks for what cannot be done. The message quotes no value, which may be a secret."""


@dataclass(frozen=True)
class Settings:
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    protocol: str
    compresses: bool
    seconds: float
    resource: dict[str, str]
    has_content: bool
    follows_parent: bool
    ratio: float

    def samples(self, place: Place) -> bool:
        if self.follows_parent and place.is_parent_sampled is not None:
            return place.is_parent_sampled
        return int(place.trace_id[16:], 16) < self.ratio * 2**64


def read(variables: Mapping[str, str]) -> Settings | None:
    """Return the settings, or None if tracing is off. An empty variable counts as unset."""
    given = {name[5:]: value.strip() for name, value in variables.items() if name.startswith("OTEL_") and value.strip()}

    def choice(name: str, default: str, *others: str) -> str:
        if (value := given.get(name, default).lower()) not in (default, *others):
            raise Unusable(f"OTEL_{name} must be {' or '.join((default, *others))}")
        return value

    def otlp(option: str) -> str:
        """Return the name under which an option is set. The one for traces wins."""
        return own if (own := f"EXPORTER_OTLP_TRACES_{option}") in given else f"EXPORTER_OTLP_{option}"

    exporters = re.split(r"\s*,\s*", given.get("TRACES_EXPORTER", "otlp").lower())
    if otlp("ENDPOINT") not in given or "otlp" not in exporters or given.get("SDK_DISABLED", "").lower() == "true":
        return None
    if given.get(otlp("PROTOCOL"), "").lower() == "grpc":
        raise Unusable(
            "Stretto cannot send gRPC. Set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to http/protobuf, and "
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT to the collector's HTTP address, which usually ends in :4318/v1/traces"
        )
    for name in map(otlp, ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")):
        if name in given:
            raise Unusable(f"OTEL_{name} is not supported. Use a public certificate, and a header to sign in")
    sampler = choice("TRACES_SAMPLER", *(prefix + name for prefix in ("parentbased_", "") for name in _RATIOS))
    ratio = _RATIOS[sampler.removeprefix("parentbased_")]
    resource = {"service.name": os.environ.get("POWERTOOLS_SERVICE_NAME", "stretto")}
    resource |= _pairs(given, "RESOURCE_ATTRIBUTES")
    capture = given.get("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "").lower()
    return Settings(
        url=_url(given, otlp("ENDPOINT")),
        headers=_headers(given, otlp("HEADERS")),
        protocol=choice(otlp("PROTOCOL"), *CONTENT_TYPES),
        compresses=choice(otlp("COMPRESSION"), "none", "gzip") == "gzip",
        # 0 means no limit.
        seconds=min(_number(given, otlp("TIMEOUT"), 10_000) / 1000 or MAX_SECONDS, MAX_SECONDS),
        resource=resource | {"service.name": given.get("SERVICE_NAME", resource["service.name"])},
        has_content=capture in ("true", "span_only", "span_and_event"),
        follows_parent=sampler.startswith("parentbased_"),
        ratio=_number(given, "TRACES_SAMPLER_ARG", 1) if ratio is None else ratio,
    )


def _url(given: Mapping[str, str], name: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(given[name])
        is_plain = re.fullmatch("[!-~]+", given[name]) and "@" not in parts.netloc and parts.port != 0
        if is_plain and parts.scheme in ("http", "https") and parts.hostname:
            path = parts.path if "_TRACES_" in name else f"{parts.path.rstrip('/')}/v1/traces"
            return parts._replace(path=path).geturl()
    raise Unusable(f"OTEL_{name} must be an http:// or https:// address without a user name or password")


def _headers(given: Mapping[str, str], name: str) -> dict[str, str]:
    headers = {header.lower(): value for header, value in _pairs(given, name).items()}
    for header, value in headers.items():
        if not (re.fullmatch(r"[a-z0-9!#$%&'*+.^_`|~-]+", header) and re.fullmatch("[ -~]*", value)):
            raise Unusable(f"OTEL_{name} holds a character that a header cannot have")
    return headers


def _pairs(given: Mapping[str, str], name: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in given.get(name, "").split(",") if pair.strip()]
    if not all(key.strip() and sign for key, sign, _ in pairs):
        raise Unusable(f"OTEL_{name} must have the form name=value,name=value")
    return {unquote(key).strip(): unquote(value).strip() for key, _, value in pairs}


def _number(given: Mapping[str, str], name: str, default: float) -> float:
    with suppress(ValueError):
        if (number := float(given.get(name, default))) >= 0:
            return number
    raise Unusable(f"OTEL_{name} must be a number, and not negative")
