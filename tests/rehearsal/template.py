"""Reads the functions, routes and state machine from a synthesized template, and resolves its references."""

import json
from dataclasses import dataclass
from pathlib import Path

from stretto.cloud.aws import Resource
from stretto_infra.aws.stages import logical_id
from stretto_infra.local.resources import ACCOUNT


@dataclass
class Function:
    name: str
    arn: str
    # The ARNs of its aliases.
    aliases: list
    handler: str
    code: Path
    layers: list
    environment: dict
    seconds: int
    memory_mb: int
    snapstart: bool
    per_tenant: bool


class Template:
    def __init__(self, path, region, prefix, ids):
        """`ids` are the emulator's resources, which stand in for those of the same logical id."""
        self._folder, self._resources = path.parent, json.loads(path.read_text())["Resources"]
        # Those without layers serve CloudFormation's custom resources.
        self._functions = {key: found for key, found in self._of_type("Lambda::Function").items() if "Layers" in found}
        self._names = {key: f"{prefix}-{key.lower()}" for key in self._functions}
        arns = {key: f"arn:aws:lambda:{region}:{ACCOUNT}:function:{name}" for key, name in self._names.items()}
        aliases = {
            key: f"{arns[alias['FunctionName']['Ref']]}:{alias['Name']}"
            for key, alias in self._of_type("Lambda::Alias").items()
        }
        self._aliases = list(aliases.values())
        self._values = {
            "AWS::Partition": "aws",
            "AWS::Region": region,
            "AWS::AccountId": ACCOUNT,
            "AWS::URLSuffix": "amazonaws.com",
            "Gateway": "rehearsal",
            **{logical_id(resource): value for resource, value in ids.items()},
            # Its logical id is older than its variable.
            "Alarms": ids[Resource.ALARM_TOPIC],
            **arns,
            **aliases,
        }

    def functions(self):
        """By their names in the blueprint."""
        return {key.lower(): self._function(key, found) for key, found in self._functions.items()}

    def state_machine(self):
        """Its name and definition."""
        (machine,) = self._of_type("StepFunctions::StateMachine").values()
        return machine["StateMachineName"], self._resolve(machine["DefinitionString"])

    def routes(self):
        """Each path's function, in API Gateway's order: a literal part, then a variable, then a greedy one."""
        routes = {}
        for method in self._of_type("ApiGateway::Method").values():
            uri = self._resolve(method["Integration"]["Uri"])
            (function,) = (key.lower() for key in self._names if f"/{self._values[key]}/" in uri)
            routes[self._path(method["ResourceId"]) or "/"] = function
        ranked = sorted(routes, key=lambda path: [("{" in part, "+" in part) for part in path.split("/")])
        return {path: routes[path] for path in ranked}

    def _function(self, key, properties):
        assert (properties["Runtime"], properties["Architectures"]) == ("python3.13", ["arm64"])
        variables = properties["Environment"]["Variables"]
        return Function(
            name=self._names[key],
            arn=self._values[key],
            aliases=[alias for alias in self._aliases if alias.startswith(f"{self._values[key]}:")],
            handler=properties["Handler"],
            code=self._asset(properties["Code"]),
            layers=[self._asset(self._properties(layer)["Content"]) for layer in properties["Layers"]],
            environment={name: self._resolve(value) for name, value in variables.items()},
            seconds=properties["Timeout"],
            memory_mb=properties["MemorySize"],
            snapstart="SnapStart" in properties,
            per_tenant="TenancyConfig" in properties,
        )

    def _of_type(self, kind):
        return {key: found["Properties"] for key, found in self._resources.items() if found["Type"] == f"AWS::{kind}"}

    def _properties(self, reference):
        return self._resources[reference["Ref"]]["Properties"]

    def _asset(self, location):
        return self._folder / f"asset.{location['S3Key']}"

    def _path(self, reference):
        if "Ref" not in reference:
            return ""
        resource = self._properties(reference)
        return f"{self._path(resource['ParentId'])}/{resource['PathPart']}"

    def _resolve(self, value):
        match value:
            case str():
                return value
            case {"Ref": key} | {"Fn::GetAtt": [key, "Arn" | "Id"]}:
                return self._values[key]
            case {"Fn::Join": [separator, parts]}:
                return separator.join(map(self._resolve, parts))
        raise NotImplementedError(f"The rehearsal cannot resolve {value}")
