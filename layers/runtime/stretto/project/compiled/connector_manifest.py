"""The compiled connectors, as the functions and the stacks read them."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from stretto.base import jsontext
from stretto.project.schema import arrival

if TYPE_CHECKING:
    from stretto.project.schema.agent_config import AgentConfig
    from stretto.project.schema.problems import Severity

_FILE = "connectors.json"
# Stored apart, so that the `variables` function need not import the kinds.
_VARIABLES_FILE = "connector_variables.json"


@dataclass(frozen=True)
class Connector:
    """A connector's data, and what lint asks of its kind. `connectors.kind.Kind` adds what it does at run time."""

    key: str
    type: str
    mode: str
    # Every field of `Config`, with defaults and the values of its connection.
    config: dict[str, Any]
    agents: list[str]
    # For each agent that has a `source`, the `connector_id`s of the runs that are sent.
    sources: dict[str, list[str]] = field(default_factory=dict)
    name: str | None = None
    # For each agent that has them, the `statuses` that are sent.
    statuses: dict[str, list[str]] = field(default_factory=dict)
    # For each agent that sends only on request, the link's `usage` and `action_name`.
    actions: dict[str, dict[str, str]] = field(default_factory=dict)
    # The agents that only an event with files starts.
    files_required: list[str] = field(default_factory=list)
    bridge: str | None = None
    # The agents whose approvals it carries, in place of their results.
    approvals: list[str] = field(default_factory=list)

    # These keep their `${VAR}` in the manifest, to be filled at run time. Each must be one variable and nothing else.
    secret_fields: ClassVar[tuple[str, ...]] = ()
    # These keep their `${VAR}` too, but may hold other text as well.
    template_fields: ClassVar[tuple[str, ...]] = ()
    # What a connection of this type may hold, in any mode. Those that are in `Config` are copied to `config`.
    connection_fields: ClassVar[tuple[str, ...]] = ()
    # For a kind that writes to people: the field that names who gets a failure, and any message with no recipient.
    recipient_field: ClassVar[str | None] = None
    # The folder of `layers/` that has its packages. Its module imports them late, since every function may load it.
    layer: ClassVar[str | None] = None
    # Whether it starts one voice agent, instead of any others.
    takes_calls: ClassVar[bool] = False
    # Whether it has room for only one agent's answer.
    takes_one_agent: ClassVar[bool] = False
    # More models for `config`, named as text since importing them would slow a cold start.
    more_config: ClassVar[tuple[str, ...]] = ()
    # The module with its `ask` and `close`, if it can carry approvals.
    approval_channel: ClassVar[str | None] = None
    # Whether each agent keeps the webhook that it has in a project without connectors.
    keeps_default_webhooks: ClassVar[bool] = False

    class Config:
        """The fields of `config`, annotated for pydantic. Only lint makes a model of them, which takes time."""

    @property
    def id_in_runs(self) -> str:
        """The `connector_id` of the runs that it starts."""
        return self.key

    @property
    def function(self) -> str:
        """The Lambda function that runs it."""
        raise NotImplementedError

    @property
    def functions(self) -> tuple[str, ...]:
        """Its own function, and the one that takes its approvals' decisions."""
        return (self.function, "decide") if self.approvals else (self.function,)

    def variables_in(self, function: str) -> list[str]:
        """Those of its variables that one function gets."""
        return self.variables() if function == self.function else []

    def variables(self) -> list[str]:
        """The variables that it reads at run time."""
        return self.variables_of(*self.secret_fields, *self.template_fields)

    def variables_of(self, *fields: str) -> list[str]:
        return re.findall(r"\$\{(\w+)\}", " ".join(str(self.config.get(name)) for name in fields))

    def uses_tool_variables(self) -> bool:
        """Whether its variables are among the tools', and not in the connectors' own secret."""
        # Stages of earlier releases have these two kinds' variables there, where code may rely on them.
        return self.type == "twilio" or (self.type, self.mode) == ("webhook", "outbound")

    def takes_bridge(self) -> bool:
        """Whether it connects to a server, which may be in a private network."""
        return self.mode == "outbound"

    def adds_resources(self) -> bool:
        """Whether it makes the stack or a role's policy larger."""
        return True

    def conflicts(self, connectors: Sequence["Connector"]) -> Iterable[tuple[str, str]]:
        """Check it against all of the project's connectors. Each error is a field of `config` and a message."""
        return ()

    def remarks(self) -> Iterable[tuple["Severity", str, str]]:
        """Lint's warnings and notes. Each is a severity, a field of `config` and a message."""
        return ()

    def check_agent(self, agent: "AgentConfig") -> Iterable[tuple["Severity", str]]:
        """Check it against one of its agents. Each problem is a severity and a message."""
        return ()

    def sends(self, agent: str, started_by: str | None, status: str = "completed") -> bool:
        """Whether it sends such a run by itself, when the run ends."""
        is_linked = self.mode == "outbound" and agent in self.agents and agent not in (*self.actions, *self.approvals)
        from_source = agent not in self.sources or started_by in self.sources[agent]
        return is_linked and from_source and status in self.statuses.get(agent, ["completed"])


def write(folder: Path, connectors: Sequence[Connector], other_variables: Mapping[str, list[str]]) -> None:
    """`other_variables` are those that no connector names, by the function that reads them."""
    names = {function: list(variables) for function, variables in other_variables.items()}
    for connector in connectors:
        for function in connector.functions:
            names.setdefault(function, []).extend(connector.variables_in(function))
    (folder / _VARIABLES_FILE).write_text(jsontext.dumps(names), "utf-8")
    (folder / _FILE).write_text(jsontext.dumps([asdict(connector) for connector in connectors]), "utf-8")


def read(folder: Path) -> list[Connector]:
    return [Connector(**entry) for entry in json.loads((folder / _FILE).read_bytes())]


@cache
def deployed() -> list[Connector]:
    return read(arrival.folder(arrival.MANIFEST_FOLDER))


def deployed_variables(function: str) -> list[str]:
    """The variables of the connectors that run in a function."""
    by_function = json.loads((arrival.folder(arrival.MANIFEST_FOLDER) / _VARIABLES_FILE).read_bytes())
    return list(by_function.get(function, ()))
