"""Moves files between the browser and the stored files, under the agent's access rules."""

from stretto.base.errors import InvalidInput, NotFound, StrettoError, TooLarge
from stretto.cloud import blobs
from stretto.features.browser.driver import Driver
from stretto.features.browser.protocol import Json, require_size
from stretto.features.data import receipts
from stretto.features.files import reading, writing
from stretto.features.files.view import View
from stretto.runs import records

MAX_DOWNLOADS = 100
MAX_SCRIPT_CHARS = 1_000_000


def check_target(view: View, save_to: str | None) -> None:
    """Check the path before the call, which could not be repeated with a better one."""
    if save_to is not None:
        view.access.require(writing.file_path(save_to + "file" * save_to.endswith("/"))[:-1], "write")


def take(driver: Driver) -> bytes:
    content = blobs.read(driver.file_key)
    blobs.delete(driver.file_key)
    return content


def saved(driver: Driver, view: View, result: Json, save_to: str | None) -> Json:
    """Return the result, with the file that the call made stored at `save_to`."""
    if save_to is None or not (file := result.pop("file", None)):
        return result
    return result | {"saved_path": _write(driver, view, save_to, file, take(driver)), "size": file["size"]}


def require_room(driver: Driver) -> None:
    if len(driver.browser.downloads) >= MAX_DOWNLOADS:
        raise TooLarge(f"This run has made {MAX_DOWNLOADS} downloads, which is the most")


def downloaded(driver: Driver, view: View, result: Json, save_to: str | None, include_content: bool) -> Json:
    """Record a download, and save it if asked. The file is kept for a day, so that it can be uploaded by its id."""
    if not (file := result.pop("file", None)):
        return result
    driver.browser.downloads[driver.effect_id] = file
    driver.browser.save()
    result |= {"download_id": driver.effect_id, **file, "saved_path": None}
    content = blobs.read(driver.file_key) if include_content or save_to is not None else b""
    if save_to is not None:
        try:
            result["saved_path"] = _write(driver, view, save_to, file, content)
        except StrettoError as error:
            result["error"] = f"The file was downloaded, but not saved. {error}"
    return result | ({"content": content} if include_content else {})


def to_upload(driver: Driver, view: View, download_id: str | None, path: str | None) -> Json:
    if (download_id is None) == (path is None):
        raise InvalidInput("Give either download_id or path")
    if download_id is not None:
        if not (kept := driver.browser.downloads.get(download_id)):
            raise NotFound(f"This run has no download {download_id[:40]!r}")
        name, mime_type, key = kept["name"], kept["mime_type"], driver.key_of(download_id)
    else:
        found, file = view.locate(path)
        if not file:
            raise view.missing(found)
        require_size(file.size)
        name, mime_type, key = file.path[-1], file.mime_type, file.object_key
    return {"url": blobs.presign("get_object", key), "name": name, "mime_type": mime_type}


def script_of(view: View, script: str | None, script_path: str | None) -> str:
    if (script is None) == (script_path is None):
        raise InvalidInput("Give either script or script_path")
    try:
        text = reading.read(view, script_path)[1].decode("utf-8-sig") if script is None else script
    except UnicodeDecodeError:
        raise InvalidInput("The file at script_path is not UTF-8 text") from None
    if len(text) > MAX_SCRIPT_CHARS:
        raise TooLarge(f"The script is over {MAX_SCRIPT_CHARS:,} characters")
    return text


def _write(driver: Driver, view: View, save_to: str, file: Json, content: bytes) -> str:
    path = save_to + file["name"] * save_to.endswith("/")
    effect_id = records.derived_id(driver.effect_id, "save")
    receipts.note_owner(driver.run, effect_id)
    return str(writing.write(view, path, content, file["mime_type"], None, False, effect_id)["_path"])
