"""Validates YAML against a model, and words each failure with its line and remedy."""

from collections.abc import Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from stretto.base.paths import MISSING, lookup
from stretto.project.lint.yaml_file import PlacedDict, PlacedList, place_of
from stretto.project.schema.problems import Place, Report, nearest, suggest

Model = TypeVar("Model", bound=BaseModel)

# A typo in one of these would silently remove a protection.
_PROTECTIVE = (
    *("approval", "guardrails", "database", "retrieval", "knowledge", "files"),
    *("models", "deploy", "stages", "budgets", "prices"),
)
# So would one of these that has lost its indentation.
_PROTECTIVE_RULES = ("prevent_write", "prevent_delete", "session_only", "collections", "namespaces", "folders")


def validate(
    model: type[Model], raw: PlacedDict, file: Place, report: Report, stand_ins: Mapping[str, Any] = {}
) -> Model:
    """Reports every failure, and removes from `raw` what failed so that later checks still run.

    `stand_ins` replace required fields that are missing or invalid.
    """
    only_unknown_keys = True
    while True:
        try:
            return model.model_validate({**stand_ins, **raw})
        except ValidationError as failure:
            errors = failure.errors()
        # Once an invalid value is gone, further failures only follow from its absence.
        for error in errors if only_unknown_keys else ():
            place = place_of(raw, error["loc"], file)
            if error["type"] == "extra_forbidden":
                _report_unknown_key(model, error["loc"], place, report)
            else:
                report.error(place, explain(error))
                only_unknown_keys = False
        if not _remove_failed(raw, errors):
            return model.model_construct(**stand_ins)


def validate_strictly(model: type[Model], raw: PlacedDict, file: Place, report: Report) -> Model | None:
    """Validate, with every unknown key as an error, since a misspelt filter would let everything through."""
    found = Report()
    validated = validate(model, raw, file, found)
    for problem in found.problems:
        report.error(Place(problem.file, problem.line), problem.message)
    return None if found.problems else validated


def _remove_failed(raw: PlacedDict, errors: list[ErrorDetails]) -> bool:
    """Removes the deepest part of `raw` on each error's path. False if there was none."""
    failed: dict[tuple[int, Any], Any] = {}
    for error in errors:
        value, deepest = raw, None
        for step in error["loc"]:
            if (child := lookup(value, [step])) is MISSING or isinstance(value, list) != isinstance(step, int):
                break
            value, deepest = child, (value, step)
        if deepest:
            failed[id(deepest[0]), deepest[1]] = deepest[0]
    # Backwards, so that the indexes still to come stay right.
    for (_, key), holder in sorted(failed.items(), key=lambda entry: entry[0], reverse=True):
        del holder[key]
        if isinstance(holder, PlacedList):
            del holder.places[key]
    return bool(failed)


def _report_unknown_key(model: type[BaseModel], path: tuple[str | int, ...], place: Place, report: Report) -> None:
    key = str(path[-1])
    valid = _keys_at(model, path[:-1])
    remedy = suggest(key, valid, f"Remove it, or use one of: {', '.join(valid)}.")
    if misplaced := key in _PROTECTIVE_RULES:
        remedy = "Indent it below the section that it belongs to."
    meant = nearest(key, _PROTECTIVE, cutoff=0.75)
    protective = misplaced or path[0] in _PROTECTIVE or ("retrieval" if meant == "knowledge" else meant) in valid
    (report.error if protective else report.warning)(place, f"Unknown key '{_dotted(path)}'. {remedy}")


def _keys_at(model: type[BaseModel], path: tuple[str | int, ...]) -> list[str]:
    for step in path:
        if isinstance(step, str) and step in model.model_fields:
            model = _model_within(model.model_fields[step].annotation) or model
    return list(model.model_fields)


def _model_within(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_within, get_args(annotation))), None)


def explain(error: ErrorDetails) -> str:
    field, given = _dotted(error["loc"]), error["input"]
    if error["type"] == "missing":
        return f"'{field}' is required. Add it."
    if error["type"] == "string_type" and isinstance(given, bool):
        return f"'{field}' must be text, but YAML reads this word as {str(given).lower()}. Put it in quotes."
    if error["type"] == "string_type":
        return f"'{field}' must be text. Put it in quotes, or start a block of lines with '|'."
    if error["type"] in ("model_type", "dict_type"):
        return f"'{field}' must hold `key: value` lines, indented below it."
    if error["type"] == "list_type":
        return f"'{field}' must be a list. Write each entry on its own line, after '- '."
    rule = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    found = f" (found {given!r:.80})" if isinstance(given, str | int | float) else ""
    return f"'{field}'{' ' if rule.startswith('must') else ': '}{rule}{found}."


def _dotted(path: tuple[str | int, ...]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path if step != "[key]")
    return "".join(steps).lstrip(".")
