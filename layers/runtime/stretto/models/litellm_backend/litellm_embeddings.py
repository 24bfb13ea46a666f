"""Makes one attempt at embeddings through LiteLLM."""

import math
from typing import Any

from stretto.models import prices, usage
from stretto.models.function import deadline
from stretto.models.litellm_backend import failures, targets
from stretto.models.litellm_backend.library import litellm
from stretto.models.protocol import ChatFailure, Embeddings, Json

DEFAULT_MODEL = "bedrock/amazon.titan-embed-text-v2:0"
SECONDS = 60


def embed(request: Json) -> Embeddings | ChatFailure:
    model, texts = request["model"] or DEFAULT_MODEL, request["texts"]
    try:
        with deadline.after(SECONDS, f"{model} gave no answer within {SECONDS} s"):
            target = targets.ready(model)
            prices.require(model, request.get("priced"), target.has_price)
            response: Any = litellm.embedding(model=model, input=texts, timeout=2 * SECONDS, max_retries=0)
            # Sorting is stable, which matters where a provider numbers every item 0.
            vectors = [item["embedding"] for item in sorted(response.data, key=lambda item: item["index"])]
    except Exception as error:
        return failures.give_up(error)
    if len(vectors) != len(texts) or not all(map(_has_direction, vectors)):
        return ChatFailure("provider", f"The reply of {model} is malformed")
    # Some providers give no count, and four characters make about one token.
    tokens = usage.count(getattr(response.usage, "prompt_tokens", 0)) or math.ceil(sum(map(len, texts)) / 4)
    return Embeddings(model, vectors, tokens, target.cost(usage.Usage(tokens, 0, 0, 0)) or None)


def _has_direction(vector: Any) -> bool:
    return (
        isinstance(vector, list) and all(type(x) in (int, float) and math.isfinite(x) for x in vector) and any(vector)
    )
