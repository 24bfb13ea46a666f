"""Validates query strings and bodies against their models. A field's description is its rule, which errors quote."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, get_origin

from aws_lambda_powertools.utilities.data_classes.common import BaseProxyEvent
from pydantic import BaseModel, BeforeValidator, Field, ValidationError, WithJsonSchema

from stretto.base.errors import InvalidInput

# Stricter than pydantic, which would also take "1.0" and "yes".
Number = Annotated[int | None, BeforeValidator(lambda text: int(text) if re.fullmatch(r"[0-9]{1,10}", text) else text)]
_FLAGS = {"true": True, "1": True, "false": False, "0": False}
Flag = Annotated[bool, BeforeValidator(lambda text: _FLAGS.get(text.lower()))]

TIME_RULE = "a date or a time, such as 2026-03-01, 2026-03-01T09:30Z or 2026-03-01T09:30:00+02:00"


def _seconds(text: str) -> float:
    """Read a time as people type it. Without an offset it is UTC, and a date stands for its midnight."""
    # In a query string, a `+` that was not escaped arrives as a space.
    text = re.sub(r"(:\d\d(?:[.,]\d+)?) +(\d\d(:?\d\d)?)$", r"\1+\2", text.strip().upper())
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


Time = Annotated[float | None, BeforeValidator(_seconds), WithJsonSchema({"type": "string"})]
# The field `label` of this type takes the parameters `label.NAME=VALUE`.
Labels = Annotated[dict[str, str], Field(description="given as label.NAME=VALUE")]


class Input(BaseModel, extra="forbid", strict=True, defer_build=True):
    # The error for an unknown field, and for one that has no description.
    usage: ClassVar[str]


class Query(Input):
    """A query string with no parameters. Subclasses add them."""

    @classmethod
    def collect(cls, event: BaseProxyEvent) -> dict[str, Any]:
        """Return the given parameters as text, and refuse unknown ones. The `anthropic` SDK always sends `beta`."""
        fields = {(field.alias or name).removesuffix("[]"): field for name, field in cls.model_fields.items()}
        given: dict[str, list[str]] = {}
        found: dict[str, Any] = {}
        for name, values in (event.raw_event.get("multiValueQueryStringParameters") or {}).items():
            group, _, member = name.partition(".")
            if group in fields and get_origin(fields[group].annotation) is dict:
                # Unlike other filters, an empty one is not dropped: that would select every customer.
                if not member or len(set(values)) != 1 or not values[0].strip():
                    raise InvalidInput(f"The query parameter {name[:64]!r} takes one value, as {group}.NAME=VALUE")
                found.setdefault(group, {})[member] = values[0]
            elif name.removesuffix("[]") in fields:
                given.setdefault(name.removesuffix("[]"), []).extend(values)
            elif name.removesuffix("[]") != "beta":
                instead = f". Use {', '.join(fields)}" if fields else ""
                raise InvalidInput(f"The query parameter {name[:64]!r} is not supported here{instead}")
        for name, values in given.items():
            if get_origin(fields[name].annotation) is list:
                found[fields[name].alias or name] = values
            elif len(set(values)) > 1:
                raise InvalidInput(f"The query parameter {name!r} takes one value")
            elif any(values):
                found[name] = values[0]
        return found


def up_to(highest: int, default: int | None = None) -> Any:
    return Field(default, ge=1, le=highest, description=f"a whole number from 1 to {highest:,}")


def one_of(choices: Iterable[str], default: Any = None, alias: str | None = None) -> Any:
    return Field(default, alias=alias, description=f"one of {', '.join(choices)}")


class Paged(Query):
    limit: Number = up_to(100, default=50)
    page: str | None = None


def validate(model: type[BaseModel] | None, values: dict[str, Any]) -> BaseModel:
    assert model is not None, "The route does not declare this model"
    try:
        return model.model_validate(values)
    except ValidationError as failure:
        error = failure.errors()[0]
    name = str(next(iter(error["loc"]), ""))[:64]
    rule = {field.alias or own: field.description for own, field in model.model_fields.items()}.get(name)
    usage = getattr(model, "usage", "") or f"{name}: {error['msg']}"
    raise InvalidInput(f"{name.removesuffix('[]')} must be {rule}" if rule else usage)
