"""Starts runs from the batches that Lambda's event source reads from a topic."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple

from stretto.base import jsontext
from stretto.base.errors import InvalidInput
from stretto.connectors.kafka.connection import KafkaKind
from stretto.connectors.kind import Topic, is_loopback
from stretto.connectors.starting import fail_runs, run_id_of, start_runs
from stretto.project.compiled.connector_manifest import Connector
from stretto.project.schema.fields import Text, must
from stretto.project.schema.problems import Severity
from stretto.runs import records

# The types of Lambda's SourceAccessConfigurations, by SASL mechanism.
SASL_ACCESS = {"PLAIN": "BASIC_AUTH", "SCRAM-SHA-256": "SASL_SCRAM_256_AUTH", "SCRAM-SHA-512": "SASL_SCRAM_512_AUTH"}
# A key is kept in the run's record, for the reply. In base64, this many characters are 1,200 bytes.
_MAX_KEY_CHARS = 1600
# Few enough to store well within the function's 30 s.
_RUNS_IN_A_BATCH = 40
_GROUP = must("be up to 200 letters, digits and any of - / * : _ + = . @", r"(?a)[\w/*:+=.@-]{1,200}")


class _Event(NamedTuple):
    identity: list[str]
    payload: dict[str, Any]
    reply_to: dict[str, str]
    # Why no agent can work on it.
    error: str | None


# The credentials of more might not fit in the 10 KB of a role's policies.
_MAX_READERS = 20


class Kafka(KafkaKind):
    class Config(KafkaKind.Config):
        group_id: Annotated[Text, _GROUP] | None = None
        auto_offset_reset: Literal["latest", "earliest"] = "latest"
        accept_binary: bool = False

    def variables(self) -> list[str]:
        """None, since the event source signs in, with secrets of its own."""
        return []

    def hosts_read(self) -> list[str]:
        return [server.rpartition(":")[0] for server in self.servers]

    def event_source(self) -> Topic:
        config = self.config
        shapes = {
            SASL_ACCESS[config["sasl_mechanism"]]: {"username": "sasl_username", "password": "sasl_password"},
            "CLIENT_CERTIFICATE_TLS_AUTH": {
                "certificate": "ssl_cert_pem",
                "privateKey": "ssl_key_pem",
                "privateKeyPassword": "ssl_password",
            },
            "SERVER_ROOT_CA_CERTIFICATE": {"certificate": "ssl_ca_pem"},
        }
        access = {
            access_type: secret
            for access_type, shape in shapes.items()
            if (secret := {name: config[field] for name, field in shape.items() if config[field]})
        }
        batch_size = max(_RUNS_IN_A_BATCH // len(self.agents), 1)
        from_start = config["auto_offset_reset"] == "earliest"
        return Topic(self.topic, self.servers, config["group_id"], from_start, batch_size, access)

    def conflicts(self, connectors: Sequence[Connector]) -> Iterator[tuple[str, str]]:
        readers = [each for each in connectors if isinstance(each, Kafka)]
        if readers.index(self) == _MAX_READERS:
            yield "topic", f"A project takes up to {_MAX_READERS} inbound kafka connectors."
        for other in readers[: readers.index(self)]:
            if self.shares_topic(other):
                yield "topic", f"'{other.key}' also reads this topic. List all the agents in one connector."
            elif self.event_source().group_in("") == other.event_source().group_in(""):
                yield "group_id", f"'{other.key}' has the same consumer group, which Lambda refuses. Set a 'group_id'."

    def remarks(self) -> Iterator[tuple[Severity, str, str]]:
        yield from super().remarks()
        config, where = self.config, "security_protocol"
        signs_in = self.uses_sasl or config["ssl_cert_pem"]
        if self.uses_sasl and not self.uses_tls:
            yield "error", where, "Lambda sends no password without TLS. Use SASL_SSL."
        elif self.uses_tls and not (signs_in or config["ssl_ca_pem"]):
            yield "error", where, "Lambda turns TLS on only with SASL or a certificate. Give 'ssl_ca_pem'."
        elif any(map(is_loopback, self.hosts_read())):
            yield "note", "bootstrap_servers", "Only `stretto dev` reaches this machine. A deploy needs other brokers."
        elif not (signs_in or self.bridge):
            remedy = "Use SASL_SSL or a client certificate, or reach it in your VPC with 'bridge'."
            yield "error", where, f"Lambda must sign in to a cluster on the internet. {remedy}"
        if self.uses_tls and not config["ssl_check_hostname"]:
            yield "warning", "ssl_check_hostname", "Lambda always checks that a broker's certificate has its host name."
        if config["ssl_password"]:
            yield "note", "ssl_password", "Lambda decrypts only a PKCS #8 key under PBES1, not OpenSSL's usual PBES2."

    def sample(self) -> Any:
        details = {"topic": self.topic, "partition": 0, "offset": 0, "timestamp": 1_767_225_600_000, "key": "sample"}
        return {"message": "This is a sample record.", "_kafka": details}

    def receive(self, event: dict[str, Any]) -> None:
        """Store each partition's runs in order. After an error or a timeout, Lambda delivers the whole batch again."""
        for partition in event["records"].values():
            for each in self._still_to_store(list(map(self._read, partition))):
                error = each.error
                if not error:
                    try:
                        start_runs(self, each.payload, each.identity, reply_to=each.reply_to)
                    except InvalidInput as refusal:
                        error = str(refusal)
                if error:
                    place = "Partition {partition}, offset {offset}".format_map(each.payload["_kafka"])
                    fail_runs(self, each.payload, each.identity, f"{place} was not read. {error}")

    def _still_to_store(self, events: list[_Event]) -> list[_Event]:
        """Skip what an earlier delivery stored, so that even a batch that keeps timing out gets further each time."""
        wanted = [[run_id_of(self, each.identity, agent) for agent in self._agents_for(each)] for each in events]
        stored = records.taken({run_id for run_ids in wanted for run_id in run_ids})
        done = next((at for at, run_ids in enumerate(wanted) if not stored >= set(run_ids)), len(events))
        # The last one that is stored may not have been launched.
        return events[max(done - 1, 0) :]

    def _agents_for(self, event: _Event) -> list[str]:
        return [agent for agent in self.agents if agent not in self.files_required or self.has_files(event.payload)]

    def _read(self, record: dict[str, Any]) -> _Event:
        # Lambda leaves out a key or a value that is null.
        key, value, error = record.get("key"), record.get("value"), None
        details = {name: record[name] for name in ("topic", "partition", "offset", "timestamp")} | {"key": key}
        if key is not None:
            details |= {"key_encoding": "base64"} if (text := _as_text(key)) is None else {"key": text}
        payload: dict[str, Any] = {"message": value}
        if value is not None and (text := _as_text(value)) is not None:
            parsed = jsontext.parse_if_structured(text.removeprefix("\ufeff"))
            payload = parsed if isinstance(parsed, dict) else {"message": text}
        elif value is not None:
            details["encoding"] = "base64"
            error = None if self.config["accept_binary"] else "Its value is not UTF-8 text, and accept_binary is off"
        # A topic that is deleted and created again repeats its offsets, with other records.
        content = hashlib.sha256(jsontext.dumps([record["timestamp"], key, value]).encode()).hexdigest()
        identity = [record["topic"], str(record["partition"]), str(record["offset"]), content]
        reply_to = {"key": key} if key is not None and len(key) <= _MAX_KEY_CHARS else {}
        return _Event(identity, payload | {"_kafka": details}, reply_to, error)


def _as_text(encoded: str) -> str | None:
    with suppress(ValueError):
        # Avro and Protobuf from a schema registry begin with a zero byte, and may be valid UTF-8 by chance.
        if "\0" not in (text := base64.b64decode(encoded).decode()):
            return text
    return None
