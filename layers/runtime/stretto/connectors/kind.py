"""The base class of connector kinds, and the plain data in which they describe their AWS resources.

To add a kind, subclass `Kind`, or `webhook.HttpKind` if its events come by HTTP, and list it in
`project/schema/connector_kinds.py`. What lint asks of it is declared on `Connector`.
"""

import ipaddress
import re
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

from stretto.base.errors import InvalidInput
from stretto.connectors import variables
from stretto.connectors.delivery import Delivery
from stretto.project.compiled.connector_manifest import Connector, deployed
from stretto.project.schema import connector_kinds, placeholders

_QUEUE_URL = re.compile(
    r"https://sqs\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?/(\d{12})/([\w-]{1,80}|[\w-]{1,75}\.fifo)", re.A
)


class Queue(NamedTuple):
    region: str
    account: str
    name: str

    @classmethod
    def at(cls, url: str) -> "Queue":
        if not (found := _QUEUE_URL.fullmatch(url)):
            raise ValueError("must be like https://sqs.<region>.amazonaws.com/<account>/<name>")
        return cls(*found.groups())

    @classmethod
    def of_arn(cls, arn: str) -> "Queue":
        return cls(*arn.split(":")[3:])

    @property
    def is_fifo(self) -> bool:
        return self.name.endswith(".fifo")

    def arn(self, partition: str) -> str:
        return f"arn:{partition}:sqs:{self.region}:{self.account}:{self.name}"


class Schedule(NamedTuple):
    """Invokes the connector's function, which is `ingest` or `poll`."""

    unix_cron: str
    timezone: str

    @staticmethod
    def event(key: str, scheduled_time: str) -> dict[str, str]:
        return {"cron": key, "scheduled_time": scheduled_time}


class BucketChanges(NamedTuple):
    bucket: str
    prefix: str
    suffix: str
    # EventBridge's names, such as "Object Created".
    detail_types: set[str]
    # If the connector names the bucket's region, which must be the stack's.
    region: str | None = None


class Topic(NamedTuple):
    """Of a Kafka cluster, which Lambda's event source reads."""

    name: str
    servers: list[str]
    group: str | None
    # Where a group without committed offsets begins.
    from_start: bool
    batch_size: int
    # The secrets that Lambda signs in with, by its name for their type. The values may hold `${VARIABLES}`.
    access: dict[str, dict[str, str]]

    def group_in(self, stack_name: str) -> str:
        return self.group or f"{stack_name}-{self.name[:120]}"


class Grant(NamedTuple):
    actions: tuple[str, ...]
    # In the partition "aws", which a stack replaces with its own.
    arn: str
    # cdk-nag asks for one if the ARN has a wildcard.
    reason: str = ""
    # If it is not for the connector's own function.
    function: str = ""


EventSource = Schedule | Queue | BucketChanges | Topic
Source = TypeVar("Source", bound=EventSource)


class Kind(Connector):
    """A connector with the behaviour of its type and mode."""

    @property
    def function(self) -> str:
        """The Lambda function that runs it, and so gets its grants and variables."""
        return "deliver" if self.mode == "outbound" else "ingest"

    def describe(self, stack_url: str) -> str:
        """Say where its events come from, or where it sends to, for `stretto dev`."""
        raise NotImplementedError

    def routes(self) -> dict[str, str]:
        """The API Gateway resources that it adds, each with its function."""
        return {"/approvals/{channel}": "decide"} if self.approvals else {}

    def lets_decide(self, person: str) -> bool:
        """Whether its file still lets this address or user id decide the approvals that it carries."""
        return False

    def uses_webhook_secret(self) -> bool:
        """Whether it accepts, or signs with, the secret that the stack derives for its key."""
        return False

    def event_source(self) -> EventSource | None:
        return None

    def batch_size(self) -> int | None:
        """How many messages of its queue one invocation takes, if not the default."""
        return None

    def grants(self) -> list[Grant]:
        """The IAM permissions that its own AWS calls need. The event source brings its own."""
        return []

    def hosts_read(self) -> list[str]:
        """The servers that it takes events from. `stretto dev` leaves it off unless all are on loopback."""
        return []

    def secret(self, field: str) -> str:
        """Return a field of `config` with its variables filled in. Raises InvalidInput if one is not set."""
        if "${" not in (template := str(self.config[field])):
            return template
        variables.export()
        return placeholders.fill(template)

    def has_files(self, payload: Any) -> bool:
        """Whether an event satisfies `files_required`."""
        return isinstance(payload, dict) and bool(payload.get("files"))

    def sample(self) -> Any:
        """A payload like those of its events, for `stretto connectors send`. It must name no real recipient."""
        return {"message": "This is a sample event."}

    def register(self, url: str, webhook_secret: str) -> str:
        """Tell the vendor to send events to `url`, and say what was done. `stretto connectors register` calls this."""
        raise InvalidInput(f"A {self.type} connector cannot register itself. Give the sender this address: {url}")

    def action_parameters(self) -> dict[str, Any]:
        """The JSON Schema of the arguments of its tool, with `usage: agent_tool`. They become the payload."""
        return {"type": "object", "properties": {}, "additionalProperties": True}

    def receive(self, event: dict[str, Any]) -> None:
        """Start the runs for one event from its event source. If this raises, the event is delivered again."""
        raise NotImplementedError

    def consume(self, message: dict[str, Any]) -> bool:
        """Take one message of its queue, and return whether Lambda may delete it."""
        self.receive(message)
        return True

    def sends_runs_of(self, reader: Connector) -> bool:
        """Whether it sends, by itself, any run that the inbound connector starts."""
        statuses = ("completed", "failed")
        return any(self.sends(agent, reader.key, status) for agent in reader.agents for status in statuses)

    def send(self, delivery: Delivery) -> None:
        """Send one message. An error leads to a retry with the same id, unless `delivery.py` says otherwise of it."""
        raise NotImplementedError


def of(connector: Connector) -> Kind:
    kind: type[Kind] = connector_kinds.load(connector.type, connector.mode)
    return kind(**vars(connector))


def find(key: str) -> Kind | None:
    return next((of(connector) for connector in deployed() if connector.key == key), None)


def has_default_webhooks(connectors: Iterable[Connector]) -> bool:
    """Whether each agent has a webhook of its own name."""
    return all(of(connector).keeps_default_webhooks for connector in connectors)


def is_loopback(host: str) -> bool:
    """Decide by the name alone. One that resolves to this machine may be a tunnel to another."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def fed_by(source_type: type[Source], connectors: Iterable[Connector]) -> list[tuple[Kind, Source]]:
    """The connectors that have this type of event source, each with its source."""
    return [(each, source) for each in map(of, connectors) if isinstance(source := each.event_source(), source_type)]
