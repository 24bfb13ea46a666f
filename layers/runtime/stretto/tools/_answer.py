"""Turns a built-in's failure into its result."""

import asyncio
from collections.abc import Callable
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from stretto.base.errors import StrettoError, describe
from stretto.cloud import aws_errors
from stretto.engine.core import scope, throttling
from stretto.features.data import receipts


async def answer(operation: Callable[[], dict[str, Any]], **in_doubt: str) -> dict[str, Any]:
    """Run the operation in a thread. `in_doubt` names what may exist even though AWS answered with an error."""
    step = scope.current()
    try:
        with throttling.parking_if_possible(step):
            return await asyncio.to_thread(operation)
    except StrettoError as error:
        return {"error": describe(error)}
    except (ClientError, BotoCoreError) as error:
        # The next worker repeats the call if its tool is repeatable, and otherwise reports an unknown outcome.
        if step.can_park:
            raise
        if isinstance(error, ClientError) and aws_errors.is_permanent(error):
            return {"error": aws_errors.explain(error), **in_doubt}
        return {"error": f"The outcome is unknown, since AWS failed: {describe(error)}", **in_doubt}


async def answer_once(change: Callable[[str], dict[str, Any]], *call: object) -> dict[str, Any]:
    """Run a write. `change` gets an id that is the same whenever this step repeats this `call`."""

    def operation() -> dict[str, Any]:
        effect_id = scope.current().effect_id_of(*call)
        receipts.note_owner(scope.current().execution.run, effect_id)
        with receipts.keeping_refusal(effect_id):
            return change(effect_id)

    return await answer(operation)
