"""The worker's side of a web search."""

import re
from typing import Any

from stretto.base.errors import InvalidInput, StrettoError
from stretto.engine.steps import metering
from stretto.models.protocol import ChatFailure

MAX_QUERY_CHARS = 2000
MAX_RESULTS = 20


def search(provider: str | None, query: Any, max_results: Any, country: Any, include_news: Any) -> dict[str, Any]:
    if not isinstance(query, str) or not query.strip() or len(query) > MAX_QUERY_CHARS:
        raise InvalidInput(f"query must be text of 1 to {MAX_QUERY_CHARS:,} characters")
    if type(max_results) is not int or not 1 <= max_results <= MAX_RESULTS:
        raise InvalidInput(f"max_results must be a whole number from 1 to {MAX_RESULTS}")
    if country and not (isinstance(country, str) and re.fullmatch("[A-Za-z]{2}", country)):
        raise InvalidInput("country must be a two-letter code, such as DE")
    if not isinstance(include_news, bool):
        raise InvalidInput("include_news must be true or false")
    request = {
        "provider": provider,
        "query": query,
        "max_results": max_results,
        "country": country.upper() if country else None,
        "include_news": include_news,
    }
    reply = metering.call_for_tool("search", "search", request)
    if isinstance(reply, ChatFailure):
        raise StrettoError(f"The search failed. {reply.message}")
    return {"results": reply["results"]} | ({"notes": reply["notes"]} if reply["notes"] else {})
