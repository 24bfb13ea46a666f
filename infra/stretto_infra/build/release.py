"""Names a build: its release, which is a hash of the project, and its Git commit."""

import hashlib
import json
import os
import subprocess
import unicodedata
from collections.abc import Collection
from pathlib import Path

from stretto.project.compiled import connector_manifest, manifest

_HASH_CHARS = 16
_GIT_SECONDS = 20


def file_digests(project: Path, files: Collection[Path]) -> dict[str, str]:
    """Return a digest of each file by its path. Call it before the project's code is imported, which may write."""
    digests = {}
    for file in files:
        with (project / file).open("rb") as content:
            mark = "x" if (project / file).stat().st_mode & 0o100 else ""
            digests[_name(file.as_posix())] = hashlib.file_digest(content, "sha256").hexdigest() + mark
    return digests


def hash_of(digests: dict[str, str], compiled: Path, model: str | None) -> str:
    """Hash the files with what the stage and `--model` make of them. No path, time or variable's value counts."""
    settings = manifest.read_settings(compiled).model_dump(mode="json", exclude_defaults=True)
    connectors = connector_manifest.read(compiled)
    parts = [digests, settings, [vars(connector) for connector in connectors], model or None]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:_HASH_CHARS]


def git_commit(root: Path, files: Collection[Path]) -> str | None:
    """Return the commit, with `-dirty` if the project differs from it. None if Git does not track the project."""
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return None
    try:
        commit = _git(root, "rev-parse", "--verify", "HEAD").strip()
        tracked = {Path(_name(name)) for name in _git(root, "ls-files", "-z").split("\0") if name}
        changed = _git(root, "status", "--porcelain", "--untracked-files=no", "--", ".")
    except (OSError, subprocess.SubprocessError):
        return None
    # Git lists a submodule, or a link to a folder, as one entry.
    has_new = any(tracked.isdisjoint([Path(_name(str(file))), *file.parents]) for file in files)
    return commit + "-dirty" * bool(changed or has_new) if tracked else None


def _git(root: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", *arguments]
    done = subprocess.run(
        command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=_GIT_SECONDS
    )
    return os.fsdecode(done.stdout)


def _name(path: str) -> str:
    # macOS may store an accent apart from its letter.
    return unicodedata.normalize("NFC", path)
