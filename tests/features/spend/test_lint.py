"""Lint refuses a budget that could not count a call."""

import pytest
from tests.project.helpers import Lint
from tests.support.projects import llm_agent, pipeline

from stretto.project.lint.rules import price_rules

SETTINGS = """\
labels: {customer: input.customer}
models: {cheap: ollama/llama3}
retrieval: {embedding_model: openai/words}
web: {search_provider: brave}
prices:
  cheap: {input: 0, output: 0}
  openai/half: {input: 1}
budgets:
  - {per: run, usd: 1, agents: [priced]}
  - {per: run, usd: 1, agents: [line]}
  - {per: run, usd: 1, agents: [tools]}
  - {per: run, usd: 1, agents: [phone]}
  - {per: day, usd: 1, agents: [pricd], label: custmer}
"""


def test_each_model_that_a_budget_covers_needs_a_price(tmp_path):
    rules = [
        {"type": "prompt_injection", "mode": "block", "config": {"provider": "lakera"}},
        {"type": "topic_restriction", "mode": "block", "config": {"allowed_topics": ["a"], "model": "openai/judge"}},
    ]
    summaries = {"model": "openai/summaries", "max_prompt_tokens": 9000}
    lint = Lint(
        tmp_path,
        {"stretto.yaml": SETTINGS},
        llm_agent("priced", fallback_model="cheap"),
        llm_agent("free", model="openai/home-made", fallback_model="openai/half"),
        pipeline("line", ["step"]),
        llm_agent("step", fallback_model="openai/spare", guardrails={"input": rules}, context_compression=summaries),
        llm_agent("tools", tools=["web_search", "retrieval_query"]),
        llm_agent("phone", model="openai/gpt-realtime", voice_config={"voice": "marin"}),
    )
    lint.expect(
        "stretto.yaml",
        (7, "error", "Give its `output` price"),
        *((10, "error", f"'step', which can call {model},") for model in ("lakera/guard", "openai/judge")),
        *((10, "error", f"'step', which can call {model},") for model in ("openai/spare", "openai/summaries")),
        (11, "error", "brave/search: {call: 0}"),
        (11, "error", "openai/words: {input: 0}"),
        (12, "error", "openai/gpt-realtime"),
        (13, "error", "There is no agent 'pricd'. Did you mean 'priced'?"),
        (13, "error", "There is no label 'custmer'"),
    )


def test_what_a_budget_or_a_price_cannot_mean_is_refused(tmp_path):
    written = "prices: {a/b: {output: 1}}\nbudgets:\n- {per: run, usd: 1, label: a}\n- {per: day, usd: -1}\n"
    # YAML reads this as one dollar, and a key.
    written += "- {per: month, usd: 1,500}\nbudget: []\n"
    Lint(tmp_path, {"stretto.yaml": written}, llm_agent()).expect(
        "stretto.yaml",
        (1, "error", "give `input`"),
        (3, "error", "`label` needs"),
        (4, "error", "usd"),
        (5, "error", "Unknown key 'budgets[2].500'"),
        (6, "error", "Did you mean 'budgets'?"),
    )


def test_a_price_that_would_count_too_little_or_miss_its_model_is_reported(tmp_path):
    written = """\
prices:
  brave/search: {input: 5}
  openai/for-saved-agents: {input: 1}
  openai/text-embedding-3-small: {input: 0.02}
  openai/per-token: {input: 0.000003, output: 0.000012}
  gpt-4o-mini: {input: 1, output: 2}
  openai/gpt-4o-mni: {input: 1, output: 2}
  openai/gpt-4.1-mini: {input: 1, output: 2}
"""
    Lint(tmp_path, {"stretto.yaml": written}, llm_agent()).expect(
        "stretto.yaml",
        (2, "error", "Give `call`"),
        (3, "error", "Give its `output` price"),
        (5, "warning", "the price of one token"),
        *((line, "warning", "Did you mean 'openai/gpt-4o-mini'?") for line in (6, 7)),
    )


@pytest.mark.soak
def test_lint_and_the_model_function_agree_on_which_models_have_a_price():
    from stretto.models.litellm_backend import targets
    from stretto.models.litellm_backend.library import litellm

    providers = {"openai": "openai", "anthropic": "anthropic", "gemini": "gemini", "azure": "azure"}
    providers |= {"bedrock": "bedrock", "bedrock_converse": "bedrock", "mistral": "mistral", "ollama": "ollama"}
    models = [
        f"{provider}/{key.removeprefix(f'{provider}/')}"
        for key, entry in list(litellm.model_cost.items())
        if (provider := providers.get(entry.get("litellm_provider"))) and entry.get("mode") in ("chat", "embedding")
        if "/" not in key.removeprefix(f"{provider}/")
    ]
    differing = [
        model
        for model in models
        if price_rules.is_listed(model) != targets.Target(model, *model.split("/", 1), has_key=False).has_price
    ]
    assert len(models) > 500 and differing == []
