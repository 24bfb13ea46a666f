"""A user's view of the embedded stack: deploy a project, then speak HTTP to it."""

import itertools
import os
import time

import httpx

from tests.support.inspection import Inspection
from tests.support.projects import PROBE, write_project

_MACHINE_VARIABLES = ("PATH", "HOME", "LANG", "TMPDIR", "STRETTO_CALL_LOG")
# Only keeps a broken test from hanging.
PATIENCE_SECONDS = 300


def bare_environment():
    """Without the developer's keys, no test can reach a real provider or account."""
    kept = {name: os.environ[name] for name in os.environ if name in _MACHINE_VARIABLES or name.startswith("HF_HUB_")}
    return kept | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_CONFIG_FILE": os.devnull,
    }


def eventually(check, seconds=PATIENCE_SECONDS):
    """The first truthy result."""
    deadline, pause = time.monotonic() + seconds, 0
    while not (result := check()):
        assert time.monotonic() < deadline, "The condition never came true"
        # Asking takes the processor from what is awaited.
        time.sleep(pause := min(pause + 0.1, 0.5))
    return result


class App(Inspection):
    def __init__(self, stack, folder):
        super().__init__(stack)
        self.folder = folder
        self.http = httpx.Client(base_url=stack.url, trust_env=False, timeout=PATIENCE_SECONDS, verify=False)
        self._versions = itertools.count()

    def __enter__(self):
        self._logged = self.stack.log.stat().st_size
        concurrency = self.stack.concurrency
        self._lambda_limit, concurrency.peak = concurrency.limit, 0
        concurrency.throttles.clear()
        concurrency.tenant_instances.clear()
        return self

    def __exit__(self, *_):
        """A run that went on would take the next test's slot, key or scripted answer, and add to its counts."""
        # Shown only if the test fails.
        print(self.stack.log.read_bytes()[self._logged :].decode()[-8000:])
        self.stack.concurrency.limit = self._lambda_limit
        self.release("go")
        cancelled, due = set(), True
        # A run can start another as it ends.
        while due:
            due = set(self.due_runs()) - cancelled
            for run_id in due:
                self.api("POST", f"/v1/runs/{run_id}/cancel")
            cancelled |= due
            eventually(lambda: not any(self.stack.functions[name].busy for name in ("gate", "worker", "reaper")))
        self.http.close()

    def forget_runs(self):
        super().forget_runs()
        # An abandoned stream ends when it finds its session gone.
        eventually(lambda: not self.stack.functions["stream"].busy)

    def forget_deliveries(self):
        # An attempt that is under way may still postpone its message.
        eventually(lambda: not self.stack.functions["deliver"].busy)
        super().forget_deliveries()

    def deploy(self, *file_groups):
        root = self.folder / f"project-{next(self._versions)}"
        write_project(root, {"probe.py": PROBE.format(folder=str(self.folder))}, *file_groups)
        self.stack.deploy(build := self.stack.build(root))
        return build

    def webhook(self, name, method="POST", headers=(), **request):
        headers = {"Authorization": f"Bearer {self.stack.webhook_secret}", **dict(headers)}
        return self.http.request(method, f"/webhooks/{name}", headers=headers, **request)

    def api(self, method, path, **request):
        return self.http.request(method, path, headers={"x-api-key": self.stack.api_key}, **request)

    def start(self, name="helper", payload="Hello", **request):
        return self.accepted(self.webhook(name, json=payload, **request))

    def accepted(self, response):
        assert response.status_code == 202, response.text
        return response.json()["run_ids"][0]

    def get(self, run_id):
        response = self.api("GET", f"/v1/runs/{run_id}")
        assert response.status_code == 200, response.text
        return response.json()

    def finished(self, run_id, seconds=PATIENCE_SECONDS):
        # The whole view costs several times as much as a look at the record.
        eventually(lambda: not self.is_under_way(run_id), seconds)
        return eventually(lambda: (run := self.get(run_id))["ended_at"] and run, seconds)

    def released(self, run_id):
        """A run shows as ended before it is counted, its messages are queued and its conversation is free."""
        run = self.finished(run_id)
        eventually(lambda: "due_at" not in self.record(run_id))
        return run

    def all_states(self, run_id):
        """An execution goes on for a moment after its run has ended."""
        return eventually(lambda: (states := self.states(run_id))[-1:] == ["Done"] and states)

    def run(self, name="helper", payload="Hello"):
        return self.finished(self.start(name, payload))

    def runs(self, **query):
        found, page = [], {}
        while True:
            answer = self.api("GET", "/v1/runs", params={"limit": 100, **query, **page}).json()
            found += answer["data"]
            if not answer["next_page"]:
                return found
            page = {"page": answer["next_page"]}

    def marks(self):
        path = self.folder / "marks"
        return path.read_text().splitlines() if path.exists() else []

    def release(self, name):
        """Ends a `probe.wait_for(name)`."""
        (self.folder / name).touch()

    def pending(self, count):
        """The pending approvals, once there are that many."""
        path = "/v1/approvals?status=pending"
        return eventually(lambda: len((page := self.api("GET", path).json())["data"]) == count and page)["data"]

    def decide(self, approval, decision, **fields):
        return self.api("POST", f"/v1/approvals/{approval['id']}", json={"decision": decision, **fields})


def spans(run, kind):
    return [span for span in run["traces"] if span["type"] == kind]
