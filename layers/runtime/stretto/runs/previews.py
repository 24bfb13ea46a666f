"""The start of a run's input, which lists of runs and of approvals show without reading a journal or the bucket."""

from collections.abc import Collection

from stretto.base.jsontext import Packed
from stretto.cloud import sealing
from stretto.runs.records import Run

MAX_CHARS = 200


def of_payload(payload: Packed, answers: Collection[str]) -> str:
    # Masked before it is cut, or half of an answer could remain.
    return shortened(sealing.mask(payload, answers).data[: 4 * MAX_CHARS + 4].decode(errors="ignore"))


def of_run(run: Run) -> str | None:
    """Return the preview from the record alone. It is stored only where the record's own input will not do.

    None until the input is redacted, and for a run from before releases, whose record does not say what to hide.
    """
    if run.input_preview or run.held_input or not run.release:
        return run.input_preview
    return shortened(run.stored_input)


def shortened(text: str) -> str:
    return text if len(text) <= MAX_CHARS else f"{text[: MAX_CHARS - 1]}…"
