"""Our names for models and failures, in the terms of OpenTelemetry's GenAI conventions, version 1.41.0."""

from typing import Any

from stretto.runs.journal import events
from stretto.runs.journal.state import RunState

# By LiteLLM's prefix. Any other keeps its name.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "bedrock_mantle": "aws.bedrock",
    "cohere_chat": "cohere",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}


def model(model_id: str) -> dict[str, str]:
    prefix, _, name = model_id.partition("/")
    return {"gen_ai.provider.name": _PROVIDERS.get(prefix, prefix), "gen_ai.request.model": name or model_id}


def usage(call: events.Billed) -> dict[str, Any]:
    if getattr(call, "error", None) and not call.input_tokens:
        return {}
    reason = getattr(call, "finish_reason", None)
    return {
        "gen_ai.usage.input_tokens": call.input_tokens,
        "gen_ai.usage.output_tokens": call.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": getattr(call, "cache_read_tokens", None),
        "gen_ai.usage.cache_creation.input_tokens": getattr(call, "cache_write_tokens", None),
        "gen_ai.response.finish_reasons": reason and [reason],
        "stretto.cost_usd": dollars(call.cost_usd),
    }


def dollars(amount: float | None) -> float | None:
    """Return a cost as a float even if it is whole, since a backend may fix an attribute's type."""
    return None if amount is None else float(amount)


def operation(call: events.Billed) -> str | None:
    """Return None for a paid call that the conventions have no name for, such as a web search."""
    if isinstance(call, events.ServiceUsed):
        return "embeddings" if call.purpose == "embedding" else None
    return "chat"


def tool_name(state: RunState, call: str) -> str:
    """Return a tool's name. One that a model made up is the model's text, and so is "unknown"."""
    made, prepared = state.calls[call], state.prepared
    first = made.started or made.approval or made.finished
    assert first is not None
    offered = (*prepared.tools, *(prepared.discoverable or ())) if prepared else (first.tool,)
    return first.tool.rpartition(".")[2] if first is not made.finished or first.tool in offered else "unknown"


def tool_call_id(state: RunState, call: str) -> str | None:
    """Return the provider's id of the call that is journalled as `<turn>.<index>`."""
    turn, _, index = call.partition(".")
    if not (turn.isdecimal() and int(turn) < len(state.replies)):
        return None
    requested = state.replies[int(turn)].message.get("tool_calls") or ()
    return requested[int(index)].get("id") if int(index) < len(requested) else None
