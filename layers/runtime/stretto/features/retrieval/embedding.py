"""Asks the model function for embeddings."""

import random
import time

from stretto.base.compatibility import known_fields
from stretto.base.errors import StrettoError
from stretto.engine.steps import metering
from stretto.models.protocol import ChatFailure, Embeddings

MAX_DIMENSION = 4096
# Small, since a failure repeats the whole batch, and Titan takes one text in a request.
_BATCH = 32
_RETRY_SECONDS = (0.5, 2, 8)
_MAX_WAIT_SECONDS = 30


def embed(model: str | None, texts: list[str]) -> Embeddings:
    """Embed the texts in batches. Without a `model`, the model function uses its default."""
    # A lone surrogate has no UTF-8 form.
    texts = [text.encode(errors="replace").decode() for text in texts]
    batches = [_embed_batch(model, texts[start : start + _BATCH]) for start in range(0, len(texts), _BATCH)]
    if len({(batch.model, len(vector)) for batch in batches for vector in batch.vectors}) != 1:
        raise StrettoError("The embedding model gave vectors of different kinds for one text")
    if batches[0].dimension > MAX_DIMENSION:
        raise StrettoError(f"{batches[0].model} gives more than the {MAX_DIMENSION:,} dimensions that S3 Vectors takes")
    return Embeddings(batches[0].model, [vector for batch in batches for vector in batch.vectors])


def _embed_batch(model: str | None, texts: list[str]) -> Embeddings:
    waits = iter(_RETRY_SECONDS)
    request = {"model": model, "texts": texts}
    while isinstance(answer := metering.call_for_tool("embedding", "embed", request), ChatFailure):
        wait = next(waits, None)
        if wait is None or answer.kind != "provider" or (answer.retry_after or 0) > _MAX_WAIT_SECONDS:
            raise StrettoError(f"The text could not be embedded: {answer.message}")
        time.sleep(answer.retry_after or random.uniform(wait / 2, wait))
    return Embeddings(**known_fields(Embeddings, answer))
