"""The fields that every `connectors/<key>.yaml` has, and field types for the kinds' own `config`."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from stretto.base.errors import InvalidInput
from stretto.project.schema import placeholders
from stretto.project.schema.fields import Integer, Section, Text, must

MAX_AGENTS = 20


def one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _url(template: str) -> str:
    try:
        placeholders.check_url(template)
    except InvalidInput as error:
        raise ValueError(str(error)) from None
    return template


Names = Annotated[list[Text], BeforeValidator(one_or_many), Field(min_length=1)]
Url = Annotated[Text, AfterValidator(_url)]
ApiBase = Annotated[Url, AfterValidator(lambda url: url.rstrip("/"))]
Port = Annotated[Integer, Field(ge=1, le=65_535)]
_TOOL_NAME = must("be up to 64 letters, digits and underscores, a letter first", r"[A-Za-z][A-Za-z0-9_]{0,63}")


class Outbound(Section):
    usage: Literal["automatic", "agent_tool", "middleware", "approvals"] = "automatic"
    source: Names | None = None
    statuses: (
        Annotated[list[Literal["completed", "failed"]], BeforeValidator(one_or_many), Field(min_length=1)] | None
    ) = None
    action_name: Annotated[Text, _TOOL_NAME] | None = None

    @model_validator(mode="after")
    def _fits_its_usage(self) -> Self:
        is_action = self.usage in ("agent_tool", "middleware")
        if self.action_name and not is_action:
            raise ValueError("`action_name` goes with `usage: agent_tool` or `usage: middleware`")
        if is_action and not self.action_name:
            raise ValueError(f"`usage: {self.usage}` needs an `action_name`")
        if self.usage != "automatic" and (self.source or self.statuses):
            raise ValueError("`source` and `statuses` go with `usage: automatic`")
        return self


class Link(Section):
    name: Text
    files_required: bool = False
    outbound: Outbound | None = None


def _named(entry: Any) -> Any:
    return {"name": entry} if isinstance(entry, str | int) else entry


class ConnectorFile(Section):
    """A file as one stage has it, with that stage's entry of `environments` applied."""

    type: Text
    # By default, the first of its type's modes.
    mode: Text | None = None
    name: Text | None = None
    connection: Text | None = None
    bridge: Text | None = None
    domain: Text | None = None
    config: dict[str, Any] = {}
    agents: Annotated[list[Annotated[Link, BeforeValidator(_named)]], Field(min_length=1, max_length=MAX_AGENTS)]


class Environment(Section):
    """What an entry of `environments` may replace. The values are validated once they are merged."""

    name: Any = None
    connection: Any = None
    bridge: Any = None
    domain: Any = None
    config: dict[str, Any] = {}
    agents: Any = None


class Environments(Section):
    environments: dict[Text, Environment | None]
