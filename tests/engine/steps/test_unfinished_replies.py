"""What a run does with a reply that the provider marks as cut off, refused or failed."""

import json

import pytest
from tests.connectors.helpers import Receiver, connector
from tests.models.common import MODELS, env_file
from tests.support.app import App, eventually, spans
from tests.support.projects import llm_agent, pipeline, tool_agent
from tests.support.provider import calls, says
from tests.support.sdk import Sdk, message

from stretto.engine.steps import unfinished_replies
from stretto.models.protocol import ChatReply
from stretto_infra.local.connectors import LocalConnectors

TOOLS = """
    import probe
    from stretto.tools import trigger_agent

    def refund(cents: int):
        probe.mark(f"refund {cents}")
        return "paid"

    async def delegate(payload):
        return await trigger_agent("plain", payload)

    def echo(payload):
        return payload
"""
REFUND = ("refund", {"cents": 100})
AT_ONCE = {"initial_delay": 0}


def ending(stop, text=None, *requested):
    return calls(*requested, text=text, stop=stop)


def claude(name, **fields):
    return llm_agent(name, model=MODELS["anthropic"], tools=["t.refund"], retry_options=AT_ONCE, **fields)


@pytest.fixture(scope="module")
def desk(stack, tmp_path_factory):
    receiver = Receiver()
    with App(stack, tmp_path_factory.mktemp("desk")) as app, LocalConnectors(stack) as connectors:
        agents = {
            "plain": claude("plain"),
            "backed": claude("backed", fallback_model=MODELS["openai"]),
            "compressing": claude("compressing", context_compression={"keep_recent_messages": 1}),
            "structured": claude("structured", output_schema="any"),
            "guarded": claude("guarded", approval={"tools": ["t.refund"]}, concurrency={"key": "k"}, session=True),
            "delegating": tool_agent("delegating", "t.delegate"),
            "echo": tool_agent("echo", "t.echo"),
            "steps": pipeline("steps", ["plain", "echo"]),
        }
        build = app.deploy(
            {"tools/t.py": TOOLS, "schemas/any.json": '{"type": ["object", "integer"]}', **env_file()},
            *agents.values(),
            *(connector(name, "webhook", agents=[name]) for name in agents),
            connector("out", "webhook", "outbound", agents=["plain"], outbound_url=receiver.url),
        )
        connectors.use(build.connectors)
        app.receiver = receiver
        yield app
    receiver.stop()


@pytest.fixture(autouse=True)
def no_earlier_marks(desk):
    (desk.folder / "marks").unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("stop", "words"),
    [("refusal", "refused"), ("max_tokens", "token limit"), ("model_context_window_exceeded", "token limit")],
)
def test_calls_in_a_refused_or_cut_off_reply_are_neither_made_nor_put_to_an_approver(desk, provider, stop, words):
    provider.script(ending(stop, "Refunding.", REFUND), says("Next"))

    run, following = (desk.run("guarded", {"k": 1}) for _ in range(2))

    assert (run["status"], run["output"], desk.marks(), spans(run, "approval")) == ("failed", None, [], [])
    assert (words in run["error"], stop in run["error"], "calls were not made" in run["error"]) == (True, True, True)
    assert (run["token_usage"]["total_tokens"], run["cost_usd"] > 0) == (120, True)
    assert (following["output"], "tool_use" in json.dumps(provider.requests[1].body["messages"])) == ("Next", False)


def test_half_written_arguments_fail_with_the_token_limit(desk, provider):
    provider.script(ending("schema_enforcement_failed", "?"), ending("length", None, ("refund", '{"cents": 1')))

    run = desk.run("backed")

    assert (run["status"], "output token limit" in run["error"], desk.marks()) == ("failed", True, [])


def test_a_recording_of_an_earlier_release_may_end_a_whole_reply_with_function_call():
    assert unfinished_replies.failure_in(ChatReply({"role": "assistant"}, "function_call")) is None


def test_a_refusal_fails_the_run_with_no_retry_or_fallback(desk, provider):
    provider.script(ending("refusal", "I was about to"))

    run = desk.run("backed")

    assert (run["status"], run["output"], run["truncated"], len(provider.requests)) == ("failed", None, False, 1)


def test_a_failed_reply_is_retried_and_paid_for(desk, provider):
    provider.script(ending("schema_enforcement_failed", None, REFUND), ending("never_heard_of", "Hm"), says("Done"))

    run = desk.run("plain")

    assert (run["output"], desk.marks(), run["token_usage"]["total_tokens"]) == ("Done", [], 360)
    assert [span["status"] for span in spans(run, "model")] == ["error", "error", "ok"]


def test_a_full_context_starts_compression_or_the_fallback(desk, provider):
    full = ending("model_context_window_exceeded", "It was")
    provider.script(calls(REFUND), calls(REFUND), full, says("A summary"), says("Whole"))
    compressed = desk.run("compressing")
    provider.script(full, says("Whole"))
    backed = desk.run("backed")

    assert [(run["output"], run["truncated"]) for run in (compressed, backed)] == [("Whole", False)] * 2
    assert ([span["name"] for span in spans(compressed, "compression")], desk.marks()) == (
        ["overflow"],
        ["refund 100"] * 2,
    )
    assert backed["run_context"]["fallback_model_used"]


@pytest.mark.parametrize("stop", ["max_tokens", pytest.param("model_context_window_exceeded", marks=pytest.mark.soak)])
def test_a_cut_off_answer_is_marked_wherever_it_goes(desk, provider, stop):
    provider.script(lambda _: ending(stop, "Your refund is"))

    # The key makes a second request join the first run, if that outlasts the wait.
    request = {"json": "Hi", "params": {"wait": "true"}, "headers": {"Idempotency-Key": stop}}
    result = eventually(lambda: desk.webhook("plain", **request).json().get("result"))
    run = desk.finished(run_id := result["run_id"])

    assert (run["status"], run["output"], len(provider.requests)) == ("completed", "Your refund is", 1)
    (sent,) = eventually(lambda: [sent for sent in desk.receiver.results("/") if sent["run_id"] == run_id], 120)
    (listed,) = (row for row in desk.runs() if row["run_id"] == run_id)
    others = desk.run("delegating")["output"], desk.run("steps")
    assert [each["truncated"] for each in (result, run, sent, listed, *others)] == [True] * 6


def test_a_cut_off_reply_with_no_text_fails(desk, provider):
    provider.script(ending("max_tokens"))

    assert "output token limit" in desk.run("plain")["error"]


def test_structured_output_is_never_taken_from_a_cut_off_answer(desk, provider):
    provider.script(ending("max_tokens", "12"), says("1250"), *[ending("max_tokens", "12")] * 2)

    repaired, failed = desk.run("structured"), desk.run("structured")

    assert (repaired["output"], repaired["truncated"]) == (1250, False)
    assert (failed["status"], "token limit" in failed["error"]) == ("failed", True)


def test_reasoning_before_a_structured_answer_is_left_out(desk, provider):
    for text, expected in (
        ('It looks fine.\n</think>\n\n{"verdict": "yes"}', {"verdict": "yes"}),
        ('I end with </think>, then {"a": 1}.</think>\n```json\n{"a": 2}\n```', {"a": 2}),
        ('Quote it.</think>{"tag": "</think>"}', {"tag": "</think>"}),
        ('{"tag": "</think> 7"}', {"tag": "</think> 7"}),
        ("[THINK]Count.[/THINK]7", 7),
    ):
        provider.script(says(text))
        assert desk.run("structured")["output"] == expected


def test_a_session_says_that_its_turn_was_refused(desk, provider):
    provider.script(ending("refusal", "Refunding.", REFUND))
    sdk = Sdk(desk.stack.url, desk.stack.api_key)

    with sdk.client:
        events = sdk.until_idle(sdk.session("plain"), message("Hi"))

    assert (events[-1].stop_reason.type, desk.marks()) == ("refusal", [])
    assert not [event for event in events if event.type in ("agent.message", "agent.tool_use")]
