"""Lints `connectors/`, and compiles each file."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from stretto.base.errors import InvalidInput
from stretto.project.compiled.connector_manifest import Connector
from stretto.project.lint import connector_settings, connector_stages
from stretto.project.lint.agent_files import YAML_SUFFIXES
from stretto.project.lint.catalog import public_files
from stretto.project.lint.validation import validate_strictly
from stretto.project.lint.yaml_file import PlacedDict, place_of, read_mapping
from stretto.project.schema import connector_kinds, placeholders, support
from stretto.project.schema.agent_config import AgentConfig
from stretto.project.schema.connector_config import ConnectorFile, Link
from stretto.project.schema.connector_kinds import KINDS, TYPE_ALIASES
from stretto.project.schema.problems import Place, Report, nearest, suggest
from stretto.project.schema.settings import Settings

FOLDER = "connectors"
# Each adds to the stack, which may have 500 resources, and to a role's policy, which may have 10 KB.
MAX_WITH_RESOURCES = 40
_KEY = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")
_NAMES = ("connection", "bridge", "domain")


@dataclass(frozen=True)
class Stage:
    """The stage that is being built. Without a name, it is the base settings."""

    name: str | None
    settings: Settings
    # The YAML that the settings came from.
    written: PlacedDict
    # Those that `stretto.yaml` lists.
    all_names: Collection[str]


@dataclass
class _File:
    file: Place
    raw: PlacedDict
    connector: Connector

    def place(self, *path: str | int) -> Place:
        return place_of(self.raw, path, self.file)


def compile_connectors(root: Path, configs: Mapping[str, AgentConfig], stage: Stage, report: Report) -> list[Connector]:
    """Lint every connector file, and compile those of this stage. `configs` has the project's agents by name."""
    agents = {name: config.listed_type for name, config in configs.items()}
    first: dict[str, Place] = {}
    files = []
    for path in public_files(root / FOLDER, *YAML_SUFFIXES):
        file = Place(path.relative_to(root).as_posix())
        if not _KEY.fullmatch(path.stem):
            report.error(file, "The file's name is the connector's key. Use up to 100 letters, digits, '-' and '_'.")
        elif first.setdefault(path.stem, file) != file:
            report.error(file, f"{first[path.stem].file} also has the key '{path.stem}'. Rename one.")
        elif (
            (written := read_mapping(path, file.file, report)) is not None
            and (raw := _in_stage(written, file, agents, stage, report)) is not None
            and (connector := _compile(path.stem, raw, file, agents, stage, report))
        ):
            files.append(_File(file, raw, connector))
    _check_sources(files, first, report)
    _check_actions(files, report)
    connectors = [entry.connector for entry in files]
    ids = {connector.key: connector.id_in_runs for connector in connectors}
    for entry in files:
        for sources in entry.connector.sources.values():
            sources[:] = [ids.get(key, key) for key in sources]
        for field, message in entry.connector.conflicts(connectors):
            report.error(entry.place("config", field), message)
        for severity, field, message in entry.connector.remarks():
            report.add(entry.place("config", field), severity, message)
        for at, name in enumerate(entry.connector.agents):
            for severity, message in entry.connector.check_agent(configs[name]) if name in configs else ():
                report.add(entry.place("agents", at), severity, message)
            if name in entry.connector.approvals and name in configs and not configs[name].approval:
                message = f"'{name}' has no `approval`, so only the approvals of the runs that it starts are sent."
                report.add(entry.place("agents", at), "note", message)
    costly = [entry for entry in files if entry.connector.adds_resources()]
    for entry in costly[MAX_WITH_RESOURCES : MAX_WITH_RESOURCES + 1]:
        kinds = "sync, cron, sqs, s3, kafka, postgres and inbound email connectors"
        report.error(entry.file, f"A project takes up to {MAX_WITH_RESOURCES} {kinds}.")
    return connectors


def _in_stage(
    raw: PlacedDict, file: Place, agents: Mapping[str, str], stage: Stage, report: Report
) -> PlacedDict | None:
    """Return the file as this stage has it, or None if the stage lacks it. Check the other stages' versions."""
    if (versions := connector_stages.by_stage(raw, file, report)) is None:
        return raw
    for other in (version for name, version in versions.items() if name != stage.name):
        if found := _declare(other, file, agents, report):
            connector_settings.check_keys(found[0], other, report)
    if versions and stage.name not in versions:
        place, listed = raw.places["environments"], ", ".join(versions)
        if versions.keys() & stage.all_names:
            report.add(place, "note", f"This connector exists only with --stage {listed.replace(',', ' or')}.")
        else:
            missed = f"the stage '{stage.name}'" if stage.name else "a stage in stretto.yaml"
            remedy = f"Pass --stage {next(iter(versions))}, or add the stage here."
            report.warning(place, f"None of these ({listed}) is {missed}, so the connector is left out. {remedy}")
    return versions.get(stage.name or "")


def _declare(
    raw: PlacedDict, file: Place, agents: Mapping[str, str], report: Report
) -> tuple[type[Connector], ConnectorFile] | None:
    """Check all but `config`. Return the kind, and the file with its type and mode spelt out."""
    type_name = TYPE_ALIASES.get(str(raw.get("type")), str(raw.get("type")))
    if isinstance(raw.get("type"), str | int | float) and type_name not in KINDS:
        report.error(raw.places["type"], support.refuse_connector(type_name, KINDS))
        return None
    for field in _NAMES:
        if not raw.get(field):
            raw.pop(field, None)
    if not (declared := validate_strictly(ConnectorFile, raw, file, report)):
        return None
    modes = KINDS[type_name]
    if (mode := declared.mode or next(iter(modes))) not in modes:
        report.error(raw.places["mode"], f"The mode of a {type_name} connector is {' or '.join(modes)}.")
        return None
    kind: type[Connector] = connector_kinds.load(type_name, mode)
    declared = declared.model_copy(update={"type": type_name, "mode": mode})
    for at in range(len(declared.agents)):
        for field, message in _link_errors(kind, declared, at, agents):
            report.error(place_of(raw, ("agents", at, field), file), message)
    return kind, declared


def _link_errors(
    kind: type[Connector], declared: ConnectorFile, at: int, agents: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    link, is_outbound = declared.agents[at], declared.mode == "outbound"
    if link.name not in agents:
        remedy = suggest(link.name, agents, "Add it under agents/, or remove it here.")
        yield "", f"There is no agent named '{link.name}'. {remedy}"
    elif link.name in (earlier.name for earlier in declared.agents[:at]):
        yield "", f"'{link.name}' is listed twice. Keep one."
    elif kind.takes_calls and (at or agents[link.name] != "voice"):
        yield "", f"A {declared.type} connector takes one agent, which must have 'voice_config'."
    elif kind.takes_one_agent and at:
        yield "", f"A {declared.type} connector takes one agent. Give this one its own file."
    elif not kind.takes_calls and not is_outbound and agents[link.name] == "voice":
        yield "", f"Only a call can start '{link.name}'. Give it a twilio connector."
    if link.outbound and not is_outbound:
        yield "outbound", "'outbound' goes with `mode: outbound`. Remove it."
    elif link.outbound and link.outbound.usage == "approvals" and not kind.approval_channel:
        yield "outbound", "`usage: approvals` goes with a slack, email or webhook connector."
    if link.files_required and (is_outbound or kind.takes_calls or kind.takes_one_agent):
        yield "files_required", f"'files_required' has no meaning for this {declared.type} connector. Remove it."


def _compile(
    key: str, raw: PlacedDict, file: Place, agents: Mapping[str, str], stage: Stage, report: Report
) -> Connector | None:
    if not connector_settings.fill(raw, raw.keys() & {"connection", "bridge"}, report):
        return None
    if not (found := _declare(raw, file, agents, report)):
        return None
    kind, declared = found
    connections = stage.written.get("connections") or PlacedDict()
    if (config := connector_settings.read_config(kind, raw, connections, file, report)) is None:
        return None
    sent = {link.name: link.outbound for link in declared.agents if link.outbound}
    connector = kind(
        key,
        declared.type,
        str(declared.mode),
        config,
        [link.name for link in declared.agents],
        {name: rule.source for name, rule in sent.items() if rule.source},
        declared.name,
        statuses={name: list(rule.statuses) for name, rule in sent.items() if rule.statuses},
        actions={name: {"usage": r.usage, "action_name": r.action_name} for name, r in sent.items() if r.action_name},
        files_required=[link.name for link in declared.agents if link.files_required],
        bridge=declared.bridge,
        approvals=[name for name, rule in sent.items() if rule.usage == "approvals"],
    )
    _check_network(connector, raw, stage.settings, report)
    for name in placeholders.ROLE_VARIABLES.intersection(connector.variables()):
        report.error(place_of(raw, ("config",), file), f"Lambda keeps its role's key in {name}. Rename the variable.")
    for at, link in enumerate(declared.agents):
        if _sends_failures(link) and kind.recipient_field and not config[kind.recipient_field]:
            message = f"A failure never goes to a customer. Name who gets it in `config.{kind.recipient_field}`."
            report.error(place_of(raw, ("agents", at, "outbound", "statuses"), file), message)
        if link.name in connector.approvals and kind.recipient_field and not config[kind.recipient_field]:
            message = f"An approval never goes to a customer. Name who gets it in `config.{kind.recipient_field}`."
            report.error(place_of(raw, ("agents", at, "outbound", "usage"), file), message)
    return connector


def _sends_failures(link: Link) -> bool:
    return bool(link.outbound and "failed" in (link.outbound.statuses or ()))


def _check_network(connector: Connector, raw: PlacedDict, settings: Settings, report: Report) -> None:
    if "domain" in raw:
        remedy = "To serve its connectors at your own host name, add a custom domain to the API in API Gateway."
        report.add(raw.places["domain"], "note", f"'domain' has no effect, since a stage has one address. {remedy}")
    if connector.bridge and not connector.takes_bridge():
        report.add(
            raw.places["bridge"], "note", "'bridge' has no effect, since this connector calls no server of yours."
        )
    elif connector.bridge:
        try:
            settings.deploy.require_bridge(connector.bridge)
        except InvalidInput as error:
            report.error(raw.places["bridge"], f"'bridge': {error}.")


def _check_actions(files: list[_File], report: Report) -> None:
    first: dict[tuple[str, str], _File] = {}
    for entry in files:
        for agent, action in entry.connector.actions.items():
            if (other := first.setdefault((agent, action["action_name"]), entry)) is not entry:
                place = entry.place("agents", entry.connector.agents.index(agent), "outbound", "action_name")
                report.error(place, f"'{other.connector.key}' also gives '{agent}' an action of this name. Rename one.")


def _check_sources(files: list[_File], keys: Collection[str], report: Report) -> None:
    inbound = set(keys) - {entry.connector.key for entry in files if entry.connector.mode == "outbound"}
    for entry in files:
        for agent, sources in entry.connector.sources.items():
            place = entry.place("agents", entry.connector.agents.index(agent), "outbound", "source")
            for source in set(sources) - inbound:
                meant = nearest(source, inbound)
                remedy = f"Did you mean '{meant}'?" if meant else "Without 'source', every completed run is sent."
                report.error(place, f"There is no inbound connector '{source}'. {remedy}")
            for other in files:
                if other.connector.key in inbound.intersection(sources) and agent not in other.connector.agents:
                    report.error(place, f"'{other.connector.key}' starts no run of '{agent}', so none would be sent.")
