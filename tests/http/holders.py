"""Clients that hold a named key."""

import uuid


class Holder:
    """Creates a key, and speaks HTTP with it. Names are unique, since a file's tests share their table."""

    def __init__(self, app, role, *agents):
        self._http, self.name = app.http, f"{role}-{uuid.uuid4().hex[:8]}"
        answer = app.api("POST", "/v1/keys", json={"name": self.name, "role": role, "agents": list(agents) or None})
        assert answer.status_code == 201, answer.text
        self.id, self.key = answer.json()["id"], answer.json()["key"]
        self.headers = {"Authorization": f"Bearer {self.key}"}

    def request(self, method, path, body=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return self._http.request(method, path, json=body, headers=self.headers | headers)

    def status(self, method, path, body=None):
        return self.request(method, path, body).status_code

    def ok(self, method, path, body=None, **headers):
        answer = self.request(method, path, body, **headers)
        assert answer.is_success, answer.text
        return answer.json()

    def listed(self, path, field="id"):
        return [row[field] for row in self.ok("GET", path)["data"]]


def logged(app, holder):
    """The holder's entries in the audit log, oldest first."""
    entries = app.api("GET", "/v1/audit", params={"actor": holder.name}).json()["data"]
    return [(entry["action"], entry["target"]) for entry in reversed(entries)]
