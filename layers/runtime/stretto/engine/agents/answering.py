"""Takes a run from input to output: guardrails, the agent, `after` middleware, guardrails."""

from collections.abc import Callable
from typing import Any, NoReturn

from stretto.base import jsontext
from stretto.base.errors import RunFailed
from stretto.engine.core.execution import Execution, Pause, Stopped
from stretto.engine.steps import middleware, screening, withholding
from stretto.runs.journal import events


def answer(execution: Execution, work: Callable[[Execution], Any]) -> Any:
    """Return the run's output. If a paid call was refused, the run fails, whatever its code went on to do."""
    try:
        output = _answer(execution, work)
    except (Stopped, RunFailed, Pause):
        execution.fail_if_refused()
        raise
    execution.fail_if_refused()
    return output


def _answer(execution: Execution, work: Callable[[Execution], Any]) -> Any:
    execution.check()
    execution.require_turn(False)
    withholding.note_if_text_is_withheld(execution)
    try:
        screening.check_input(execution)
        output = middleware.after(execution, work(execution))
        output = screening.check_output(execution, output)
    except screening.Blocked as blocked:
        _reject(execution, blocked)
    except Stopped as stopped:
        # A stop in `before` skips `after`; one in a tool or hook does not.
        if not ((before := execution.state.middleware.get("before")) and before.stop):
            stopped.stop = _screened(execution, stopped.stop)
        if execution.context_problem:
            raise RunFailed(execution.context_problem) from None
        raise
    if execution.context_problem:
        raise RunFailed(execution.context_problem)
    return output


def _screened(execution: Execution, stop: events.Json) -> events.Json:
    """Pass a stop's message through `after` and the output guardrails. `after` may replace the stop with its own."""
    try:
        stop = {**stop, "response": middleware.after(execution, stop["response"])}
    except Stopped as stopped:
        stop = stopped.stop
    try:
        return {**stop, "response": screening.check_output(execution, stop["response"])}
    except screening.Blocked as blocked:
        _reject(execution, blocked)


def _reject(execution: Execution, blocked: screening.Blocked) -> NoReturn:
    message, guardrails = blocked.rejection, execution.config.guardrails
    if blocked.side == "input" and (guardrails is None or guardrails.run_after_on_block):
        message = middleware.after(execution, message)
    if blocked.fails_run:
        raise RunFailed(jsontext.as_text(message))
    raise Stopped({"response": message, "publish_outbound": True, "blocked": True})
