"""Gives each function the variables of the connectors that run in it, and no others.

A secret holds many variables, and IAM cannot grant a part of it. So the `variables` function reads the secrets. It has
an alias for each function that calls it, and a function's role may invoke only its own.
"""

import json
import os

from stretto.base.errors import StrettoError
from stretto.cloud import own_variables, secrets
from stretto.cloud.aws import Resource
from stretto.project.compiled import connector_manifest


def select(invoked_arn: str) -> dict[str, str]:
    """Return the `variables` function's answer. The alias that was invoked decides what is in it, never the event."""
    _, _, caller = invoked_arn.partition(":function:")[2].partition(":")
    if not caller:
        raise StrettoError("Invoke the alias that is named after the function whose variables you want")
    stored = json.loads(secrets.read(Resource.TOOL_VARIABLES, fresh=True))
    if Resource.CONNECTOR_VARIABLES in os.environ:
        stored |= json.loads(secrets.read(Resource.CONNECTOR_VARIABLES, fresh=True))
    return {name: stored[name] for name in connector_manifest.deployed_variables(caller) if name in stored}


def export() -> None:
    """Put the variables in the environment. They are fetched at most once a minute."""
    secrets.export(own_variables.read())
