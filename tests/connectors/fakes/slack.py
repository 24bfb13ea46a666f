"""Slack's Web API and file host on loopback. It refuses what the documentation says that Slack refuses."""

import itertools
import json
import re
import time
from urllib.parse import urlencode

from slack_sdk.errors import SlackObjectFormationError
from slack_sdk.models.blocks import Block
from slack_sdk.signature import SignatureVerifier
from werkzeug import Request, Response

from stretto_infra.local.servers import Server

BOT_USER = "U0BOT"
# Shared, or a message would be taken for the repeat of an earlier test's.
_ids = itertools.count(1)
_SCOPES = {"chat.postMessage": "chat:write", "chat.update": "chat:write", "files.info": "files:read"}


class Refusal(Exception):
    def __init__(self, error, status=200, headers=None, **fields):
        self.response = Response(json.dumps({"ok": False, "error": error, **fields}), status, headers)
        self.response.content_type = "application/json"


def ratelimited(seconds):
    return Refusal("ratelimited", 429, {"Retry-After": str(seconds)})


def _is_on(value):
    return str(value).lower() in ("true", "1")


def _texts_in(part):
    """Every text object in a block, or in a list of them."""
    if isinstance(part, dict) and part.get("type") in ("plain_text", "mrkdwn"):
        yield part
    elif isinstance(part, dict | list):
        for child in part.values() if isinstance(part, dict) else part:
            yield from _texts_in(child)


def _laid_out(blocks):
    """Check blocks with the SDK's models. Return what they show, and what in them would be taken for markup."""
    blocks = json.loads(blocks) if isinstance(blocks, str) else blocks
    try:
        # The SDK drops what it does not know, and Slack refuses it.
        is_valid = len(blocks) <= 50 and [block and block.to_dict() for block in Block.parse_all(blocks)] == blocks
    except SlackObjectFormationError:
        is_valid = False
    texts, buttons = list(_texts_in(blocks)), [each for block in blocks for each in block.get("elements", ())]
    if not is_valid or not all(each["text"] for each in texts) or len({b["action_id"] for b in buttons}) < len(buttons):
        raise Refusal("invalid_blocks")
    markup = [each["text"] for each in texts if each["type"] == "mrkdwn" or each.get("emoji") or "<" in each["text"]]
    shown = "\n".join(_unescaped(block["text"]["text"]) for block in blocks if "text" in block)
    return {"shown": shown, "buttons": {each["text"]["text"]: each for each in buttons}, "block_markup": markup}


def _unescaped(text):
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


class FakeSlack:
    """One app. It is in the channels that have written to it, and those that a test has put in `channels`."""

    token, signing_secret = "xoxb-1-hush-hush", "hush-hush-0123456789abcdef"

    def __init__(self):
        self.channels, self.scopes = set(), {"chat:write", "files:read", "files:write"}
        self.sent, self.calls = [], []
        # Channels' ids by their #name, and the notes that only one user saw.
        self.names, self.ephemeral = {}, []
        self._responses = {}
        # For a method, "download" or "upload", what its next calls raise. None lets one pass.
        self.troubles = {}
        self._files, self._uploads = {}, {}
        self._server = Server(Request.application(self._answer))
        self.url, self.api_base, self.stop = self._server.url, f"{self._server.url}/api", self._server.stop

    def texts(self, channel):
        return [message["text"] for message in self.sent if message["channel"] == channel and "text" in message]

    def file(self, data, name="notes.txt", mimetype="text/plain"):
        """Store a file, and return it as an event names it."""
        file_id = f"F{next(_ids)}"
        file = {"id": file_id, "name": name, "mimetype": mimetype, "size": len(data), "mode": "hosted"}
        self._files[file_id] = file | {"url_private": f"{self.url}/files-pri/T1-{file_id}/file"}, data
        return self._files[file_id][0]

    def event(self, type="message", channel="C1", **fields):
        self.channels.add(channel)
        return {
            "type": "event_callback",
            "token": "hush-hush-verification",
            "team_id": "T1",
            "api_app_id": "A1",
            "event_id": f"Ev{next(_ids)}",
            "authorizations": [{"team_id": "T1", "user_id": BOT_USER, "is_bot": True}],
            "event": {"type": type, "channel": channel, "user": "U1", "text": "Hi", "ts": self._ts(), **fields},
        }

    def signed(self, body, secret=None, age=0, retry=0):
        """Return the arguments of a request as Slack would make it."""
        content, timestamp = body if isinstance(body, str) else json.dumps(body), str(int(time.time() - age))
        signature = SignatureVerifier(secret or self.signing_secret).generate_signature(
            timestamp=timestamp, body=content
        )
        headers = {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": signature}
        headers |= {"X-Slack-Retry-Num": str(retry), "X-Slack-Retry-Reason": "http_error"} if retry else {}
        return {"content": content, "headers": headers | {"Content-Type": "application/json"}}

    def click(self, message, label, user="U1", name="ann", **signing):
        """Return the arguments of the request that a click on one of a message's buttons makes."""
        self._responses[response := f"T1/{next(_ids)}"] = {"user": user, "message": message, "uses": 0}
        payload = {
            "type": "block_actions",
            "user": {"id": user, "username": name, "name": name, "team_id": "T1"},
            "team": {"id": "T1"},
            "container": {"type": "message", "channel_id": message["channel"], "message_ts": message["ts"]},
            "response_url": f"{self.url}/actions/{response}",
            "actions": [{name: value for name, value in message["buttons"][label].items() if name != "url"}],
        }
        request = self.signed(urlencode({"payload": json.dumps(payload)}), **signing)
        return request | {"headers": request["headers"] | {"Content-Type": "application/x-www-form-urlencoded"}}

    def _actions(self, request, response):
        """A click's response URL. It takes five answers, and replaces the message unless it is told not to."""
        if not (click := self._responses.get(response)) or click["uses"] == 5 or not request.is_json:
            raise Refusal("used_url", 404)
        click["uses"] += 1
        body, message = request.get_json(), click["message"]
        content = _laid_out(body.get("blocks", [])) | {"text": _unescaped(body["text"])}
        if body.get("replace_original", True):
            message.update(content)
        elif body.get("response_type") == "in_channel":
            self._post(message["channel"], None, **content)
        else:
            self.ephemeral.append({"user": click["user"], "channel": message["channel"], "ts": self._ts(), **content})
        return Response("ok")

    def _ts(self):
        return f"1700000000.{next(_ids):06}"

    def _answer(self, request):
        _, area, rest = request.path.split("/", 2)
        self.calls.append(method := {"files-pri": "download", "upload": "upload", "actions": "actions"}.get(area, rest))
        try:
            if self.troubles.get(method) and (trouble := self.troubles[method].pop(0)):
                raise trouble
            if area != "api":
                return getattr(self, f"_{method}")(request, rest)
            return Response(json.dumps({"ok": True, **self._call(request, method)}), content_type="application/json")
        except Refusal as refusal:
            return refusal.response

    def _call(self, request, method):
        if not (handler := getattr(self, "_" + method.replace(".", "_"), None)):
            raise Refusal("unknown_method")
        if (offered := request.headers.get("Authorization")) != f"Bearer {self.token}":
            raise Refusal("invalid_auth" if offered else "not_authed")
        if (needed := _SCOPES.get(method, "files:write")) not in self.scopes:
            raise Refusal("missing_scope", needed=needed)
        try:
            return handler(**(request.get_json() if request.is_json else request.values.to_dict()))
        except TypeError:
            raise Refusal("invalid_arguments") from None

    def _chat_postMessage(
        self, channel, text="", thread_ts=None, mrkdwn=True, parse=None, link_names=False, blocks=None, **unfurl
    ):
        channel, ts = self.names.get(channel, channel), self._ts()
        if not text.strip():
            raise Refusal("no_text")
        if len(text) > 4000:
            raise Refusal("msg_too_long")
        # What would notify someone, be a link with a label, or be formatted.
        markup = re.findall(r"<[^<>]+>", text)
        markup += re.findall(r"@\w+", text) if _is_on(link_names) or parse == "full" else []
        markup += re.findall(r"([*_~`]).+?\1", text) if _is_on(mrkdwn) else []
        previews = _is_on(unfurl.get("unfurl_links")) or _is_on(unfurl.get("unfurl_media", True))
        layout = _laid_out(blocks) | {"ts": ts} if blocks else {}
        self._post(channel, thread_ts, text=_unescaped(text), markup=markup, previews=previews, **layout)
        return {"channel": channel, "ts": ts}

    def _chat_update(self, channel, ts, text="", blocks=None, parse="client", link_names=False):
        # Unlike chat.postMessage, it takes no #name.
        if channel not in self.channels:
            raise Refusal("channel_not_found")
        if not (message := next((m for m in self.sent if (m["channel"], m.get("ts")) == (channel, ts)), None)):
            raise Refusal("message_not_found")
        if len(text) > 4000:
            raise Refusal("msg_too_long")
        message.update(text=_unescaped(text), **(_laid_out(blocks) if blocks else {}))
        return {"channel": channel, "ts": ts}

    def _post(self, channel, thread_ts, **content):
        if channel not in self.channels:
            raise Refusal("not_in_channel" if re.fullmatch(r"C[A-Z0-9]+", channel) else "channel_not_found")
        if thread_ts and not re.fullmatch(r"\d{10}\.\d{6}", thread_ts):
            raise Refusal("invalid_thread_ts")
        self.sent.append({"channel": channel, "thread_ts": thread_ts, **content})

    def _files_info(self, file):
        if file not in self._files:
            raise Refusal("file_not_found")
        return {"file": self._files[file][0]}

    def _download(self, request, path):
        if request.headers.get("Authorization") != f"Bearer {self.token}" or "files:read" not in self.scopes:
            return Response("<html>Sign in</html>", content_type="text/html")
        file, data = self._files.get(path.partition("/")[0].removeprefix("T1-"), (None, None))
        return Response(data, content_type=file["mimetype"]) if file else Response(status=404)

    def _files_getUploadURLExternal(self, filename, length):
        if not 0 < int(length) <= 2**30:
            raise Refusal("invalid_arguments")
        self._uploads[file_id := f"F{next(_ids)}"] = {"name": filename, "length": int(length)}
        return {"file_id": file_id, "upload_url": f"{self.url}/upload/{file_id}"}

    def _upload(self, request, file_id):
        if len(data := request.get_data()) != self._uploads[file_id]["length"]:
            return Response(status=400)
        self._uploads[file_id]["data"] = data
        return Response(f"OK - {len(data)}")

    def _files_completeUploadExternal(self, files, channel_id, thread_ts=None):
        for file in json.loads(files):
            # An upload is completed only once.
            if "data" not in (upload := self._uploads.pop(file["id"], {})):
                raise Refusal("file_not_found")
            self._post(channel_id, thread_ts, file=(upload["name"], upload["data"]))
        return {"files": json.loads(files)}
