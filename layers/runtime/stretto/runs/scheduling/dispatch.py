"""Moves a run towards its worker: schedule, key, slot, execution.

Each step reads what is left to do from the run's record and is safe to repeat, so the sweep uses the same code.
"""

import contextlib
from collections.abc import Iterator

from stretto.cloud import aws_errors, outages
from stretto.cloud.telemetry import logger
from stretto.runs import executions, records
from stretto.runs.records import Run
from stretto.runs.scheduling import keys, schedules, sharing, slots


def launch(run: Run) -> None:
    if run.finished:
        return
    with executions.noting_refusal(run):
        awaits_slot = not _launch_unless_waiting_for_slot(run)
    if awaits_slot:
        fill_slots(run.agent_name)
    elif run.awaits_key and run.awaited:
        pass_on(run)


def _launch_unless_waiting_for_slot(run: Run) -> bool:
    if run.status == "scheduled" and not schedules.is_near(run):
        schedules.create(run)
        # A cancel may have looked for the schedule before it existed.
        if records.load(run.run_id).finished:
            schedules.delete(run)
    elif run.status == "scheduled":
        executions.start(run)
    elif run.awaits_key:
        # Each run's end deletes a message, so one that borrows its key brings its own too.
        keys.send(run)
    elif run.started_at or slots.request(run):
        if not run.started_at:
            executions.start_unused(run)
        executions.wake(run)
    else:
        return False
    return True


def pass_on(run: Run) -> None:
    """Launch or wake whichever runs may now work under this run's key or in its conversation. Safe to repeat."""
    for member in (member for turn in sharing.turns(run) for member in turn.entitled):
        if member.awaits_key:
            if granted := keys.grant_if_entitled(member):
                launch(granted)
        elif member.status == "queued" and member.started_at and member.slot != "waiting" and not member.awaits_setting:
            if sharing.may_work(member):
                executions.notify(member.run_id)
            elif child := sharing.break_deadlock(member):
                launch(child)


def fill_slots(agent: str) -> None:
    for run in slots.grant(agent):
        launch(run)


def wake_parent(run: Run) -> None:
    if run.awaited and run.parent_run_id and (parent := records.find(run.parent_run_id)):
        executions.wake(parent)


@contextlib.contextmanager
def retried_by_sweep() -> Iterator[None]:
    """Log and ignore AWS errors. `due_at` is set, so the sweep retries the call."""
    try:
        yield
    except aws_errors.ANY as error:
        outages.report(error)
        logger.exception("A call failed, and the reaper will repeat it")
