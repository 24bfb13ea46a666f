"""The overview, the agents' pages, search, and the views of the database and of retrieval."""

import hashlib
import re

import pytest
from playwright.sync_api import expect
from tests.aws.programs import ROOT
from tests.connectors.helpers import connector
from tests.http.console.browsing import NARROW, WIDE
from tests.support.app import eventually
from tests.support.projects import llm_agent, tool_agent
from tests.support.provider import calls, says
from tests.support.retrieval import CALLER, SETTINGS, call, embeddings, store
from tests.support.sdk import Sdk

from stretto.connectors import health

MARKUP = "<img src=x onerror=alert(1)>"
SHOP = {
    "tools/shop.py": f'''
        def refund(amount: int):
            """Pays money back."""

        def check(payload):
            if payload["amount"] > 100:
                raise ValueError("{MARKUP}")
    '''
}
# A limit of nothing is used up in any day and month.
BUDGETS = {
    "stretto.yaml": """
        budgets:
          - {per: day, usd: 0, action: hold, agents: [paused], name: Paused}
          - {per: day, usd: 25}
    """
}
# Of the files in npm's uplot 1.6.32.
UPLOT = {
    "uPlot.iife.min.js": "19c8d4c6ad88929a79f4ae49d6f7161566dfd0ba3d15cc495e974f787eb78f1f",
    "uPlot.min.css": "df630c6a8d6f8eeaff264b50f73ce5b114f646ffd9a0bb74f049b0a00135fa04",
    "uPlot.LICENSE.txt": "8f989229699b4fe2f1a0432d0e9edc338a8a911e250e2d1b01ecd770a5f5b1bd",
}
COLORS = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return [...new Set(new Uint32Array(data.buffer))].map((pixel) => pixel.toString(16));
}"""


def checker(name):
    return tool_agent(name, "shop.check", retry_options={"attempts": 1})


def test_the_chart_library_is_served_as_it_was_published():
    folder = ROOT / "layers/runtime/stretto/http/console/static/vendor"

    assert {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()} == UPLOT


@pytest.mark.slow
def test_the_overview_says_what_needs_a_person_and_leads_to_an_agents_charts(console, app, provider):
    approval = {"tools": [{"shop.refund": "param.amount > 100"}]}
    desk = llm_agent("desk", tools=["shop.refund"], approval=approval, system_prompt=MARKUP)
    hooks = (connector(name, "webhook", agents=[name]) for name in ("checker", "desk", "paused"))
    app.deploy(SHOP, BUDGETS, checker("checker"), desk, llm_agent("paused"), *hooks)
    provider.script(calls(("refund", {"amount": 500})))
    held, page = app.start("paused"), console.page
    app.start("desk")
    for amount in (5, 500):
        app.run("checker", {"amount": amount})
    with app.stack.operated():
        health.set_aside("checker", "lost", "Cut off")
    app.pending(1)
    eventually(lambda: (app.get(held)["waiting_for"] or {}).get("type") == "budget")
    eventually(lambda: all(app.record(run["run_id"]).get("counted") for run in app.runs(agent="checker")))

    console.sign_in("")
    expect(console.region("Pending approvals")).to_contain_text("refund of desk")
    expect(console.region("Budgets used up")).to_contain_text("Paused")
    expect(console.region("Held by a budget")).to_contain_text(held[:8])
    expect(console.region("Failed in 24 hours")).to_contain_text(MARKUP)
    expect(console.region("Connector problems")).to_contain_text("checker has set 1 aside")
    expect(console.region("Cost").get_by_role("img")).to_have_accessible_name(re.compile(r"Budget of \$25"))
    expect(page.get_by_role("table", name="Usage by agent")).to_contain_text("checker21 (50%)")
    console.look("overview")

    # A part that fails leaves the others, and keeps what it had.
    page.route("**/v1/budgets", lambda route: route.abort())
    console.refresh()
    expect(page.get_by_role("alert")).to_contain_text("Budgets may be out of date")
    expect(console.region("Budgets")).to_contain_text("Used up")
    page.unroute("**/v1/budgets")

    page.get_by_label("Period").select_option("Last 7 days")
    expect(page.locator("tbody a", has_text="checker")).to_have_attribute("href", "#/agents/checker?period=7")
    page.locator("tbody a", has_text="checker").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("checker")
    expect(console.region("Failures")).to_contain_text("1 50% of runs")
    expect(console.region("Budgets")).not_to_contain_text("Paused")
    canvas = console.region("Runs").locator("canvas")
    # The accent colour of each scheme, as ABGR.
    for scheme, color in (("light", "ffe5464f"), ("dark", "ffffa8a5")):
        page.emulate_media(color_scheme=scheme)
        eventually(lambda color=color: color in canvas.evaluate(COLORS))
    for size, fits in ((NARROW, range(250, 375)), (WIDE, range(450, 600))):
        page.set_viewport_size(size)
        eventually(lambda fits=fits: canvas.evaluate("canvas => canvas.width") in fits)
    console.region("Runs").locator(".u-over").hover()
    expect(console.region("Runs").locator(".legend strong")).to_have_text("0")
    page.get_by_text("The charts as a table").click()
    expect(page.get_by_role("table", name="Usage by day").locator("tbody tr")).to_have_count(7)

    console.follow("Agents")
    page.locator("tbody a", has_text="desk").click()
    expect(console.region("Tools")).to_contain_text("Needs approval if param.amount > 100")
    expect(page.get_by_label("System prompt", exact=True)).to_have_text(MARKUP)
    expect(page.get_by_text("No runs in this period")).to_be_visible()
    console.look("agent")
    console.follow("Start a run")
    expect(page.get_by_role("combobox", name="Agent")).to_have_value("desk")

    console.press("Sign out")
    console.key = app.api(
        "POST", "/v1/keys", json={"name": "checker-only", "role": "viewer", "agents": ["checker"]}
    ).json()["key"]
    console.sign_in("")
    expect(page.get_by_role("table", name="Usage by agent").locator("tbody a")).to_have_text(["checker"])
    expect(page.locator(".concern h3")).to_have_text(["Failed in 24 hours 1", "Connector problems 1"])
    expect(page.get_by_role("alert").or_(console.region("Budgets"))).to_have_count(0)


@pytest.mark.slow
def test_a_search_stays_in_the_address_and_goes_on_from_where_it_stopped(console, app, provider):
    labels = {"stretto.yaml": "labels: {buyer: input.buyer}"}
    app.deploy(SHOP, labels, checker("till"), llm_agent("talker", session={"key": "input.buyer"}))
    provider.script(lambda seen: says("Fine"))
    small, large = (app.run("till", {"buyer": MARKUP, "amount": amount})["run_id"][:8] for amount in (5, 500))
    for buyer in ("emil", "ines"):
        run_id = app.run("talker", {"buyer": buyer})["run_id"]
    eventually(lambda: not app.record(run_id).get("due_at"))
    sdk, page = Sdk(app.stack.url, app.stack.api_key), console.page
    first, second = (sdk.session(sdk.agent(name)).id for name in ("sought", "other"))
    found = page.locator("tbody a code")

    def search(label, text):
        page.get_by_label(label, exact=True).fill(text)
        page.keyboard.press("Enter")

    console.sign_in("runs")
    console.follow(f"buyer: {MARKUP}")
    expect(found).to_have_text([large, small])
    expect(page.get_by_label("buyer", exact=True)).to_have_value(MARKUP)
    page.get_by_label("A tool failed").select_option("Yes")
    console.press("Search")
    expect(found).to_have_text([large])
    page.go_back()
    expect(found).to_have_text([large, small])
    expect(page.get_by_label("A tool failed")).to_have_value("")

    search("Condition", "input.amount >")
    expect(page.get_by_label("Condition")).to_have_accessible_description(re.compile("not a usable condition"))
    # With pages of one run, two runs are enough to make it stop.
    page.route("**/v1/runs?*", lambda route: route.continue_(url=route.request.url.replace("limit=25", "limit=1")))
    search("Condition", "input.amount > 1")
    expect(found).to_have_text([large])
    expect(page.get_by_text("Searched 1 run, back to")).to_be_visible()
    console.look("search")
    console.follow("Search older runs")
    expect(found).to_have_text([small])
    search("Until", "2020-01-01T00:00")
    expect(page.get_by_text("No runs match")).to_be_visible()
    page.reload()
    expect(page.get_by_label("Until")).to_have_value("2020-01-01T00:00")
    expect(page.get_by_label("Condition")).to_have_value("input.amount > 1")

    console.follow("Sessions")
    page.get_by_role("combobox", name="Agent").select_option("sought")
    console.press("Search")
    expect(found).to_have_text([first])
    search("From", "2999-01-01T00:00")
    expect(page.get_by_text("No sessions match")).to_be_visible()
    search("Id", second)
    expect(found).to_have_text([second])
    console.follow("Conversations")
    search("Key", "emil")
    expect(page.locator("tbody a")).to_have_text(["emil"])
    console.follow("Clear")
    expect(page.locator("tbody a", has_text="ines")).to_be_visible()
    search("buyer", "ines")
    expect(page.locator("tbody a")).to_have_text(["ines"])


@pytest.mark.slow
def test_documents_and_entries_are_found_and_shown_as_text(console, app, provider):
    app.deploy(SETTINGS, CALLER, tool_agent("open", "t.call"))
    provider.script(embeddings)
    documents = [{"_id": "a", "note": MARKUP, "card": 2**63 + 1}, {"_id": "b", "note": "Plain"}]
    entries = (store(MARKUP, name, "viewed.help", lang="en") for name in ("faq/a&b?.md", "terms.md"))
    call(app, ("db_insert", {"collection": "viewed", "documents": documents}), *entries)
    page = console.page

    console.sign_in("database")
    page.get_by_role("link", name="viewed", exact=True).click()
    page.get_by_label("Filter").fill('{"note": {"$like": 1}}')
    console.press("Search")
    expect(page.get_by_label("Filter")).to_have_accessible_description(re.compile(r"Unknown operator \$like"))
    page.get_by_label("Filter").fill('{"note": {"$contains": "img"}}')
    console.press("Search")
    expect(page.locator("summary code")).to_have_text(["a"])
    page.locator("summary").click()
    expect(page.get_by_label("Document a", exact=True)).to_contain_text(f'"{MARKUP}", "card": {2**63 + 1}')
    console.look("documents")

    console.open("retrieval?prefix=viewed")
    console.follow("viewed.help")
    page.get_by_label("Id starts with").fill("faq/")
    console.press("Search")
    expect(page.locator("tbody a")).to_have_text(["faq/a&b?.md"])
    console.follow("faq/a&b?.md")
    expect(page.get_by_label("The entry's text", exact=True)).to_have_text(MARKUP)
    console.look("entry")
