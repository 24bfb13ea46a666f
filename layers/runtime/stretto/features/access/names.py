"""The names in the audit log. A key, a person and Stretto's own actors can never have the same one."""

import re

# No `@`, space or colon, which is how a person's name differs.
KEY_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
STAGE_KEY = "admin"
_OURS = {STAGE_KEY, "anonymous", "enduser"}


def of_key(name: str) -> str:
    return f"key:{name}" if _looks_like_ours(name) else name


def of_person(name: str) -> str:
    """Return an e-mail address as it is. Mark any other name, since people can often choose theirs."""
    return name if re.fullmatch(r"[^\s@:]+@[^\s@:]+", name) else f"person:{name}"


def with_role(name: str, role: str, agents: list[str] | None) -> str:
    return f"{name} as {role}" + (f" of {', '.join(agents)}" if agents else "")


def _looks_like_ours(name: str) -> bool:
    return re.sub(r"[^a-z0-9]", "", name.lower()) in _OURS
