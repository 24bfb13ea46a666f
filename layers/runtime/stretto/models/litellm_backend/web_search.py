"""Searches the web through LiteLLM."""

from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

from stretto.models import prices
from stretto.models.function import credentials, deadline
from stretto.models.litellm_backend import failures
from stretto.models.litellm_backend.library import litellm
from stretto.models.protocol import ChatFailure, Json, Misconfigured
from stretto.project.schema.search_providers import SEARCH_PROVIDERS

SECONDS = 45
# Some providers return each page whole.
MAX_CONTENT_CHARS = 4000


@dataclass
class Found:
    results: list[dict[str, str]]
    notes: list[str]
    # The name under which it is priced, and how many searches it took.
    model: str
    calls: int
    cost_usd: float | None


def search(request: Json) -> Found | ChatFailure:
    name = request["provider"] or _provider_with_a_key()
    credentials.key(SEARCH_PROVIDERS[name].variable)
    try:
        with deadline.after(SECONDS, f"{name} gave no answer within {SECONDS} s"):
            return _search(name, request)
    except Exception as error:  # LiteLLM's errors share no base class of their own.
        return ChatFailure("provider", f"{name}: {failures.describe(error).message}")


def _provider_with_a_key() -> str:
    by_variable = {provider.variable: name for name, provider in SEARCH_PROVIDERS.items()}
    if variable := credentials.first_set(*by_variable):
        return by_variable[variable]
    raise Misconfigured(
        f"No search provider has a key. Set one of {', '.join(by_variable)}: "
        "locally in the project's .env, and on AWS with `stretto secrets set`."
    )


def _search(name: str, request: Json) -> Found:
    provider, notes, model = SEARCH_PROVIDERS[name], [], f"{name}/search"
    price = _price(model, request["max_results"])
    prices.require(model, request.get("priced"), price is not None)
    if request["country"] and not provider.takes_country:
        notes.append(f"country was not applied: it is not available with {name}")
    if request["include_news"] and not provider.news:
        notes.append(f"include_news was not applied: it is not available with {name}")

    def results(parameters: Json) -> Any:
        return litellm.search(
            query=request["query"],
            search_provider=name,
            max_results=request["max_results"],
            country=request["country"] if provider.takes_country else None,
            timeout=SECONDS,
            **parameters,
        ).results

    # News takes a second search, since providers give it either alone or after a full page of other results.
    web, news = results({}), results(provider.news) if request["include_news"] and provider.news else []
    by_url: dict[str, dict[str, str]] = {}
    for hit in filter(None, chain.from_iterable(zip_longest(web, news))):
        by_url.setdefault(hit.url, {"title": hit.title, "url": hit.url, "content": hit.snippet[:MAX_CONTENT_CHARS]})
    calls = 2 if request["include_news"] and provider.news else 1
    return Found(list(by_url.values())[: request["max_results"]], notes, model, calls, price and price * calls)


def _price(model: str, max_results: int) -> float | None:
    """Return LiteLLM's price of one search. Some providers charge by how many results are asked for."""
    listed = litellm.model_cost.get(model, {})
    tiers = (tier for tier in listed.get("tiered_pricing", ()) if max_results <= tier["max_results_range"][1])
    price: float | None = next(tiers, listed).get("input_cost_per_query")
    return price
