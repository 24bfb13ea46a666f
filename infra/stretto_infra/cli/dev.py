"""`stretto dev`."""

import json
import logging
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import click
import watchfiles

from stretto.base.errors import StrettoError
from stretto.cloud.aws import LOCAL_REGION
from stretto_infra import blueprint
from stretto_infra.build import files
from stretto_infra.build.project import Build
from stretto_infra.cli.api_target import findable
from stretto_infra.cli.common import json_option, model_option, project_option, say, script_option, show_warnings
from stretto_infra.cli.embedded import new_stack, stage_option
from stretto_infra.cli.entrances import show_entrances, show_unserved
from stretto_infra.local.compute.concurrency import DEFAULT_LIMIT

if TYPE_CHECKING:
    from stretto_infra.local.connectors import LocalConnectors
    from stretto_infra.local.stack import LocalStack
    from stretto_infra.local.voice import LocalVoice


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="Default: 8000. With 0, any free port.")
@click.option(
    "--lambda-concurrency",
    type=click.IntRange(min=1),
    default=DEFAULT_LIMIT,
    metavar="N",
    help=f"Throttle as an account with this Lambda quota does. New accounts often have 10. Default: {DEFAULT_LIMIT}.",
)
@click.option("--region", default=LOCAL_REGION, help=f"The AWS region to stand in for. Default: {LOCAL_REGION}.")
@click.option("--live", is_flag=True, help="Also read mailboxes, topics and databases that are not on this machine.")
@stage_option
@project_option
@model_option
@script_option
@json_option
def dev(
    port: int,
    lambda_concurrency: int,
    region: str,
    live: bool,
    stage: str | None,
    project: Path,
    model: str | None,
    script: Path | None,
    as_json: bool,
) -> None:
    """Serve the webhooks and the API on loopback, reloading on edits."""
    # Imported late, since they load moto.
    from stretto_infra.local.connectors import LocalConnectors
    from stretto_infra.local.voice import LocalVoice

    stack = new_stack(
        project,
        model,
        script,
        port,
        keep_data=True,
        hold_requests=True,
        lambda_concurrency=lambda_concurrency,
        region=region,
        stage=stage,
    )
    seen = _fingerprint(project)
    build = stack.build(project)
    show_warnings(build.warnings)
    with (
        stack,
        LocalConnectors(stack, live=live) as connectors,
        LocalVoice(stack) as voice,
        findable(project, stack.url, stack.api_key, webhook_secret=stack.webhook_secret, stage=stage),
    ):
        voice.use(build)
        stack.deploy(build)
        connectors.use(build.connectors)
        _announce(stack, voice, build, as_json)
        show_unserved(connectors, build)
        stack.start_serving()
        # It would report Ctrl-C as a warning.
        logging.getLogger("watchfiles").setLevel(logging.ERROR)
        # The timeout catches an edit made before the watch began.
        for _ in watchfiles.watch(
            project, watch_filter=None, yield_on_timeout=True, rust_timeout=2000, raise_interrupt=False
        ):
            if (now := _fingerprint(project)) != seen:
                seen = now
                build = _reload(stack, connectors, voice, project, build)


def _announce(stack: "LocalStack", voice: "LocalVoice", build: Build, as_json: bool) -> None:
    if as_json:
        details = {"url": stack.url, "api_key": stack.api_key, "webhook_secret": stack.webhook_secret}
        details["aws_endpoint"] = stack.aws_url
        details |= {"voice_url": voice.url} if voice.url else {}
        environments = {function.name: stack.settings_of(function) for function in blueprint.FUNCTIONS}
        click.echo(json.dumps({**details, "log": str(stack.log), "function_environments": environments}))
        return
    say(f"Serving on {stack.url}", bold=True)
    say(f"  Console         {stack.url}/console")
    if build.settings.sign_in:
        say(f"  Redirect URI    {stack.url}/console")
    say(f"  API key         {stack.api_key}\n  Webhook secret  {stack.webhook_secret}\n  Function logs   {stack.log}")
    say(f"  Release         {build.release}")
    if voice.url:
        say(f"  Voice service   {voice.url}")
    show_entrances(stack, build)


def _reload(
    stack: "LocalStack", connectors: "LocalConnectors", voice: "LocalVoice", project: Path, serving: Build
) -> Build:
    try:
        build = stack.build(project)
        voice.use(build)
        stack.deploy(build)
        connectors.use(build.connectors)
    except (StrettoError, OSError, shutil.Error) as error:
        say(f"{error}\nStill serving the last good version.", fg="red")
        return serving
    show_warnings(build.warnings)
    say(f"Reloaded. Release {build.release}", fg="green")
    if build.connectors != serving.connectors:
        show_entrances(stack, build)
        show_unserved(connectors, build)
    return build


def _fingerprint(project: Path) -> list[tuple[Path, int, int]] | None:
    try:
        paths = [*files.project_files(project), *(path.relative_to(project) for path in project.glob(".env"))]
        return [(path, stat.st_mtime_ns, stat.st_size) for path in paths for stat in [(project / path).stat()]]
    except FileNotFoundError:  # An editor is swapping a file.
        return None
