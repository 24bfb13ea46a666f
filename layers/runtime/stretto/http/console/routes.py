"""Serves the console's static files. They hold nothing of the project, so they need no credential."""

import hashlib
from functools import cache
from pathlib import Path

from aws_lambda_powertools.event_handler import Response
from aws_lambda_powertools.utilities.data_classes.common import BaseProxyEvent

from stretto.features.voice import dialing

_ROOT = "/console"
_FOLDER = Path(__file__).with_name("static")
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml", ".txt": "text/plain"}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img")),
    *(f"{directive} 'none'" for directive in ("base-uri", "form-action", "frame-ancestors", "trusted-types")),
    "require-trusted-types-for 'script'",
)
_HEADERS = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def static_file(event: BaseProxyEvent) -> Response[str] | None:
    """Return the file that the request asks for, or None if it asks for something else."""
    if event.http_method != "GET" or not event.path.startswith(_ROOT):
        return None
    if event.path == f"{_ROOT}/":
        # Every URL is relative, since a function cannot know the prefix that the browser sees.
        return Response(308, "text/plain", "", {"Location": f"..{_ROOT}"})
    if event.path not in _files():
        return None
    media_type, text = _files()[event.path]
    caching = "no-store" if event.path == _ROOT else "max-age=31536000, immutable"
    connections = " ".join(filter(None, ["connect-src 'self'", dialing.service_url()]))
    headers = {**_HEADERS, "Content-Security-Policy": "; ".join([*_POLICY, connections]), "Cache-Control": caching}
    return Response(200, f"{media_type}; charset=utf-8", text, headers)


@cache
def _files() -> dict[str, tuple[str, str]]:
    """Return each file's type and text by URL path. The assets' paths hold a digest, so a browser can cache them."""
    assets = {path: path.read_text("utf-8") for path in sorted(_FOLDER.rglob("*")) if path.suffix in _TYPES}
    folder = f"{_ROOT}/{hashlib.sha256(''.join(assets.values()).encode()).hexdigest()[:12]}"
    page = (_FOLDER / "index.html").read_text("utf-8").format(assets=folder.lstrip("/"))
    served = {
        f"{folder}/{path.relative_to(_FOLDER).as_posix()}": (_TYPES[path.suffix], text) for path, text in assets.items()
    }
    return {_ROOT: ("text/html", page), **served}
