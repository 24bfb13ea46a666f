"""Repeats what a crash or an outage left undone. Only runs with `due_at` are in the index that it reads."""

import heapq
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from botocore.exceptions import ClientError

from stretto.cloud import dynamo, outages
from stretto.cloud.dynamo import RUNS, Item
from stretto.cloud.telemetry import logger
from stretto.project.schema import arrival
from stretto.runs import executions, intake, notifications, records
from stretto.runs.ending import control, failing
from stretto.runs.records import SHARDS, SWEEP_DELAY_SECONDS, Run
from stretto.runs.scheduling import dispatch, keys, schedules

MAX_CHECK_INTERVAL_SECONDS = 3600
# For a run that waits for a deployment to change a setting.
SETTING_CHECK_INTERVAL_SECONDS = 300
# With the sweep's own minute, within the five-minute period of the alarm on stuck runs.
MAX_RELEASE_INTERVAL_SECONDS = 230
STUCK_AFTER_SECONDS = 900
# A run's executions can be lost now and then, but not this often.
STUCK_AFTER_GENERATIONS = 5
_THREADS = 8


def sweep(seconds: float) -> Counter[str]:
    """Settle due runs, the longest overdue first, and count the outcomes."""
    now, deadline = time.time(), time.monotonic() + seconds
    shards = [
        RUNS.query("#shard = :shard AND #due_at <= :now", index="due", page_size=200, shard=str(shard), now=now)
        for shard in range(SHARDS)
    ]
    due = heapq.merge(*shards, key=lambda entry: entry["due_at"])
    outcomes: Counter[str] = Counter()
    with ThreadPoolExecutor(_THREADS) as pool:
        while time.monotonic() < deadline and (batch := list(islice(due, _THREADS * 4))):
            outcomes.update(pool.map(_visit, batch))
    return outcomes


def settle(run: Run) -> str:
    """Make any call that the run still needs. Returns "settled", "replaced" (its execution was) or "failed"."""
    if run.interrupted and not run.finished:
        control.cancel(run.run_id, control.INTERRUPTED)
        run = records.load(run.run_id)
    if run.finished:
        return "settled" if _release(run) else "failed"
    seen_due_at = run.due_at
    if run.status == "scheduled" and time.time() >= (run.scheduled_at or 0):
        intake.arrive(run)
        return "settled"
    try:
        replaced = _move_on(run)
    except ClientError as error:
        has_lasted = run.refused_at and time.time() - run.refused_at >= outages.REFUSAL_SECONDS
        if not (has_lasted and (refusal := outages.refusal_in(error))):
            raise
        outages.report(error)
        failing.record_refusal(run.run_id, run.generation, refusal, has_worker=False)
        return "settled"
    if run.refused_at:
        dynamo.apply_if_possible(run.update({"refused_at": None}))
    if run.awaits_setting and run.awaits_setting != arrival.version_of(run.awaits_setting.partition(":")[0]):
        executions.notify(run.run_id)
    if run.started_at or run.awaited:
        dispatch.pass_on(run)
    if not run.awaits_key:
        dispatch.fill_slots(run.agent_name)
    notifications.announce(run)
    # If a write since then has set `due_at`, that must stand.
    dynamo.apply_if_possible(run.update({"due_at": _next_check(run)}, "#due_at = :seen", seen=seen_due_at or 0))
    return "replaced" if replaced else "settled"


def _move_on(run: Run) -> bool:
    """Launch or wake the run, and return whether its execution had to be replaced."""
    if run.awaits_key and not run.started_at:
        if (first := next(keys.members(run.key or ""), None)) and first.run_id == run.run_id:
            with executions.noting_refusal(run):
                keys.send_again(run)
        return False
    has_execution = run.started_at or run.slot in ("held", "borrowed")
    needs_execution = schedules.is_near(run) if run.status == "scheduled" else has_execution
    replaced = bool(needs_execution) and executions.replace_if_lost(run)
    if run.started_at:
        executions.wake(run)
    else:
        dispatch.launch(run)
    return replaced


def _release(run: Run) -> bool:
    done = False
    try:
        done = control.release(run)
    finally:
        if not done:
            pause = min(max(SWEEP_DELAY_SECONDS, (time.time() - (run.ended_at or 0)) / 2), MAX_RELEASE_INTERVAL_SECONDS)
            dynamo.apply_if_possible(run.update({"due_at": time.time() + pause}, "attribute_exists(#due_at)"))
    return done


def _visit(entry: Item) -> str:
    run, outcome = None, "settled"
    try:
        # The index lags behind its table.
        run = records.find(entry["pk"].removeprefix(records.partition("")))
        if run and (run.due_at or float("inf")) <= time.time():
            outcome = settle(run)
    except Exception as error:
        outages.report(error)
        logger.exception("A run could not be settled", extra={"item": entry["pk"]})
        outcome = "failed"
    due_since = (run and outcome == "failed" and run.ended_at) or entry["due_at"]
    is_overdue = (run or outcome == "failed") and time.time() - due_since > STUCK_AFTER_SECONDS
    if is_overdue or (run and outcome == "replaced" and run.generation > STUCK_AFTER_GENERATIONS):
        logger.warning("A run is stuck", extra={"item": entry["pk"]})
        return "stuck"
    return outcome


def _next_check(run: Run) -> float:
    now = time.time()
    if run.status == "scheduled":
        return max(now + SWEEP_DELAY_SECONDS, (run.scheduled_at or 0) - schedules.LEAD_SECONDS / 2)
    # The longer a run has lasted, the longer it is likely to last yet.
    longest = SETTING_CHECK_INTERVAL_SECONDS if run.awaits_setting else MAX_CHECK_INTERVAL_SECONDS
    later = now + min(max(SWEEP_DELAY_SECONDS, (now - run.arrived_at) / 4), longest)
    return min(later, run.wake_at + SWEEP_DELAY_SECONDS) if run.task_token and run.wake_at > now else later
