"""The default embedding model of local stacks, which needs no key. It is never deployed."""

import os
from functools import cache
from typing import Any

from stretto.base.errors import describe
from stretto.models.protocol import ChatFailure, Embeddings

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_MAX_TOKENS = 512


def embed(request: dict[str, Any]) -> Embeddings | ChatFailure:
    if request["model"]:
        # Imported late, since it brings LiteLLM.
        from stretto.models.litellm_backend import litellm_embeddings

        return litellm_embeddings.embed(request)
    try:
        tokenizer, session = _load()
    except Exception as error:
        remedy = "Its first use downloads 90 MB from Hugging Face. Or set retrieval.embedding_model in stretto.yaml."
        return ChatFailure("configuration", f"{REPOSITORY} could not be loaded ({describe(error):.300}). {remedy}")
    encoded = [tokenizer.encode(text).ids for text in request["texts"]]
    return Embeddings(REPOSITORY, [_vector(session, ids) for ids in encoded], sum(map(len, encoded)), cost_usd=0)


def _vector(session: Any, ids: list[int]) -> list[float]:
    """Embed one text as the mean of its token vectors. Texts are not batched, so none is padded."""
    inputs = {"input_ids": [ids], "attention_mask": [[1] * len(ids)], "token_type_ids": [[0] * len(ids)]}
    return list(session.run(["last_hidden_state"], inputs)[0][0].mean(axis=0).tolist())


@cache
def _load() -> tuple[Any, Any]:
    # Loaded after the fork, which these libraries' threads would not survive.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime  # type: ignore[import-untyped]
    from tokenizers import Tokenizer

    onnxruntime.disable_telemetry_events()
    tokenizer = Tokenizer.from_file(_file("tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MAX_TOKENS)
    return tokenizer, onnxruntime.InferenceSession(_file("onnx/model.onnx"), providers=["CPUExecutionProvider"])


def _file(name: str) -> str:
    """Return the path of a model file, downloading it only if it is not cached."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(REPOSITORY, name)
    return cached if isinstance(cached, str) else hf_hub_download(REPOSITORY, name)
