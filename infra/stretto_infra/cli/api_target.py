"""The stack that `stretto runs`, `approvals`, `connectors` and `chat` talk to."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

import click

from stretto.base.errors import StrettoError
from stretto.cloud.aws import Resource
from stretto.features.access.credentials import id_in
from stretto_infra.api_client import ApiClient
from stretto_infra.cli.common import json_option, project_option
from stretto_infra.local import saved_data

url_option = click.option("--url", metavar="URL", help="Any stack, with its key in STRETTO_API_KEY.")


def talks_to_api(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that choose a stack, and pass the command `api` and `as_json`."""

    @click.option("--stage", metavar="NAME", help="A deployed stage. Default: the project's running `stretto dev`.")
    @url_option
    @project_option
    @json_option
    @wraps(command)
    def connected(stage: str | None, url: str | None, project: Path, **arguments: Any) -> None:
        command(api=client(stage, url, project), **arguments)

    return connected


@contextmanager
def findable(project: Path, url: str, api_key: str, **details: str | None) -> Iterator[None]:
    """Write the URL and the credentials to `dev.json`, where other commands find them, while `stretto dev` serves."""
    with open(_dev_file_in(project), "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as note:
        json.dump({"format": 1, "url": url, "api_key": api_key, **details}, note)
    try:
        yield
    finally:
        _dev_file_in(project).unlink(missing_ok=True)


def client(stage: str | None, url: str | None, project: Path) -> ApiClient:
    if stage is not None and url is not None:
        raise click.UsageError("Choose one of --stage and --url.")
    key = os.environ.get("STRETTO_API_KEY", "").strip()
    if stage is not None:
        # Imported here, so that the other commands start quickly.
        from stretto_infra.aws import deployed, stages

        try:
            found = deployed.DeployedStage(stage, project)
            # A named key puts its holder in the audit log. Any other is likely to be `stretto dev`'s.
            return ApiClient(found.outputs[stages.URL_OUTPUT], key if id_in(key) else found.read(Resource.API_KEY))
        except deployed.CallFailed as error:
            raise StrettoError(f"{error}\nWithout access to AWS, pass --url, with a key in STRETTO_API_KEY.") from None
    if url is not None:
        if not (url.startswith(("http://", "https://")) and key):
            raise click.UsageError("--url takes an address like https://host/stage, and the key in STRETTO_API_KEY.")
        return ApiClient(url, key)
    note = dev_note(project, "--stage or --url")
    return ApiClient(note["url"], note["api_key"])


def dev_note(project: Path, other_options: str) -> dict[str, Any]:
    if not _dev_file_in(project).is_file():
        raise StrettoError(f"`stretto dev` is not running for this project. Start it, or pass {other_options}.")
    return dict(json.loads(_dev_file_in(project).read_text()))


def _dev_file_in(project: Path) -> Path:
    return saved_data.path_in(project).with_name("dev.json")
