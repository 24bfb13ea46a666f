"""The prices that the project states. They win over LiteLLM's, which only the model function knows."""

from collections.abc import Collection
from functools import cache
from typing import Any

from stretto.models.protocol import Unpriced
from stretto.project.schema import arrival

_TOKENS_PRICED = 1_000_000


@cache
def stated() -> dict[str, dict[str, float | None]]:
    """Return the prices by model id. One that is stated for an alias is its model's."""
    aliases = arrival.setting("models")
    return {aliases.get(model, model): price for model, price in arrival.setting("prices").items()}


def needs_tokens(model: str) -> bool:
    """Whether the model's stated price depends on how many tokens a call used."""
    return any(rate for kind, rate in stated().get(model, {}).items() if kind != "call")


def apply(model: str, used: Any, calls: int = 1) -> None:
    """If the model has a stated price, set the `cost_usd` of a reply or an event from its token counts."""
    if not (price := stated().get(model)):
        return
    read, written = (getattr(used, f"{kind}_tokens", None) or 0 for kind in ("cache_read", "cache_write"))
    fresh = max(used.input_tokens - read - written, 0)
    tokens = {"input": fresh, "output": used.output_tokens, "cache_read": read, "cache_write": written}
    rates = {kind: (price["input"] or 0) if price[kind] is None else price[kind] or 0 for kind in tokens}
    cost = sum(count * rates[kind] for kind, count in tokens.items()) / _TOKENS_PRICED
    used.cost_usd = round(cost + calls * (price["call"] or 0), 12)


def require(model: str, priced: Collection[str] | None, is_listed: bool) -> None:
    """In the model function, refuse a call that a budget could not count. See `ChatRequest.priced`."""
    if priced is not None and not (is_listed or model in priced):
        raise Unpriced(missing(model))


def missing(model: str) -> str:
    return f"A budget covers this run, and {model} has no price. State one under `prices` in stretto.yaml."
