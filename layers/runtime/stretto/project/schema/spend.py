"""`budgets` and `prices` in `stretto.yaml`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from stretto.project.schema.fields import Number, Section, Text, must

MAX_BUDGETS = 20
# The name under which a check by Lakera Guard is priced.
LAKERA_MODEL = "lakera/guard"
Dollars = Annotated[Number, Field(ge=0, le=10**9)]


class Price(Section):
    # Dollars for a million tokens. Cached tokens cost as much as other input, unless they have their own price.
    input: Dollars | None = None
    output: Dollars | None = None
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    # Dollars for each call, such as a search.
    call: Dollars | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.input is None and self.model_dump(exclude_none=True).keys() != {"call"}:
            raise ValueError("give `input` and `output`, in dollars for a million tokens, or `call` alone")
        return self


class Budget(Section):
    per: Literal["run", "day", "month"]
    usd: Dollars
    action: Literal["fail", "hold", "alert"] = "fail"
    # Each of its values gets the whole limit.
    label: Text | None = None
    # Also covers the runs that these agents start. None stands for all agents.
    agents: Annotated[list[Text], Field(min_length=1)] | None = None
    name: Annotated[Text, must("be up to 60 characters on one line", r".{1,60}")] | None = None

    @model_validator(mode="after")
    def _has_a_period_for_its_label(self) -> Self:
        if self.per == "run" and self.label:
            raise ValueError("`label` needs `per: day` or `per: month`")
        return self
