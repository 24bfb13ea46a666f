"""The project that the tests of labels and search share, and ways to ask it."""

from tests.support.projects import llm_agent, pipeline, tool_agent

from stretto.cloud import dynamo
from stretto.runs import labels
from stretto.runs.records import Run

SETTINGS = """
    labels:
      customer: input.customer
      account: context.account
      user: context.user.sub
      agent: context.agent_name
      shop: context.session.metadata.shop
"""
TOOLS = """
    import probe
    from stretto.tools import trigger_agent, trigger_agent_at

    def echo(payload):
        if isinstance(payload, dict) and payload.get("fail"):
            raise ValueError("No such order")
        return payload

    def look_up(account: str, context: dict):
        "Say whose account it is."
        context["account"] = account
        return "found"

    def refund(cents: int):
        "Refund."
        return 100 // cents

    def crash():
        "Kill the worker."
        probe.die_once()

    def hold(payload):
        probe.wait_for("go")

    async def delegate(payload):
        if payload.get("deeper"):
            return await trigger_agent("delegate", {"customer": "someone else"})
        return await trigger_agent_at("echo", {}, delay={"h": 1})
"""
BEFORE = """
    def before(content, context):
        if isinstance(context["payload"], dict) and "account" in context["payload"]:
            context["account"] = context["payload"]["account"]
        return content
"""
APPROVAL = {
    "tools": ["shop.refund"],
    "on_rejection": "continue",
    "inputs": [{"get_code": {"prompt": "Ask for the code.", "label": "Code", "sensitive": True}}],
}
PROJECT = {
    "stretto.yaml": SETTINGS,
    "tools/shop.py": TOOLS,
    "middleware/helper.py": BEFORE,
    **llm_agent(tools=["shop.look_up", "shop.refund", "shop.crash", "trigger_agent"], approval=APPROVAL),
    **llm_agent("desk", session={"key": "input.ticket"}),
    **llm_agent("private", guardrails={"input": [{"type": "pii", "mode": "redact"}]}),
    **tool_agent("echo", "shop.echo", retry_options={"attempts": 1}),
    **tool_agent("delegate", "shop.delegate"),
    **tool_agent("single", "shop.hold", concurrency={"key": "customer", "on_conflict": "drop"}),
    **pipeline("line", ["helper"]),
}


def ask(app, key=None, path="/v1/runs", **query):
    """A keyword such as `label_customer` stands for `label.customer`."""
    params = {name.replace("label_", "label."): value for name, value in query.items()}
    return app.http.get(path, params=params, headers={"x-api-key": key or app.stack.api_key})


def pages(app, key=None, **query):
    page = {}
    while page is not None:
        answer = ask(app, key, **query, **page)
        assert answer.status_code == 200, answer.text
        yield answer.json()
        page = {"page": answer.json()["next_page"]} if answer.json()["next_page"] else None


def rows(app, key=None, **query):
    return [row for page in pages(app, key, **query) for row in page["data"]]


def ids(app, key=None, **query):
    return [row["run_id"] for row in rows(app, key, **query)]


def new_key(app, name, role, **fields):
    return app.api("POST", "/v1/keys", json={"name": name, "role": role, **fields}).json()


def ended_run(run_id, created_at, agent="echo", status="completed", label=(), **fields):
    own = {name: labels.Label(labels.hash_of(name, value), value) for name, value in dict(label).items()}
    times = {"created_at": created_at, "ended_at": created_at}
    return Run(run_id, agent, "{}", status, labels=labels.as_stored(own), **times, **fields)


def store(app, runs):
    with app.stack.operated():
        writes = [write for run in runs for write in (run.insert({}), *labels.entries(run))]
        for start in range(0, len(writes), 100):
            dynamo.apply(*writes[start : start + 100])
