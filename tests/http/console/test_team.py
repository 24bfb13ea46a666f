"""The console for people with roles."""

import re

import pytest
import yaml
from playwright.sync_api import expect
from tests.http.console.browsing import Console
from tests.http.identity_provider import identity_provider
from tests.support.app import eventually
from tests.support.projects import tool_agent

pytestmark = pytest.mark.slow

SHOP = {"tools/shop.py": "def refund(payload): return {'refunded': payload['cents']}"}
REFUNDS = tool_agent("refunds", "shop.refund", approval={"tools": ["shop.refund"]})
REQUEST = {"customer": "dora", "order": "A-17", "cents": 8000}
LABELS = {"labels": {"customer": "input.customer"}}


def tabs(console):
    return console.page.get_by_role("navigation", name="Main").get_by_role("link")


@pytest.fixture
def idp(app, stage):
    with identity_provider() as provider:
        client = provider.register(f"{stage}/console", f"{app.stack.url}/console")
        sign_in = {"issuer": provider.url, "client_id": client["client_id"], "client_secret": "${SIGN_IN_SECRET}"}
        settings = yaml.safe_dump({"sign_in": sign_in | {"groups": {"leads": "approver"}}, **LABELS})
        app.deploy(SHOP, REFUNDS, {"stretto.yaml": settings, ".env": f"SIGN_IN_SECRET={client['client_secret']}"})
        yield provider


def test_an_approver_signs_in_decides_a_refund_is_named_in_the_audit_log_and_can_open_no_run(console, app, idp):
    page, run_id = console.page, app.start("refunds", REQUEST)
    console.others.append(idp.url)
    idp.add("u-1", email="dana@example.com", email_verified=True, groups=["leads"])
    idp.add("u-2", groups=["guests"])

    def sign_in(subject):
        console.press("Continue with single sign-on")
        page.get_by_placeholder("sub").fill(subject)
        console.press("Authorize")

    page.goto(f"{console.url}/console?code=theirs&state=theirs")
    expect(page.get_by_role("alert")).to_contain_text("This tab did not begin that sign-in")
    console.open("approvals?status=pending")
    sign_in("u-2")
    expect(page.get_by_role("alert")).to_contain_text("none of your groups has a role here")
    console.look("provider")
    console.check_access("provider")
    sign_in("u-1")
    expect(page).to_have_url(f"{console.url}/console#/approvals?status=pending")
    expect(tabs(console)).to_have_text([re.compile("Approvals")])
    request = console.card("A-17")
    expect(request).to_contain_text(run_id[:8])
    expect(request.get_by_role("link")).to_have_count(0)
    console.press("Approve")
    expect(request).to_contain_text("By dana@example.com")
    console.look("approver")
    assert app.finished(run_id)["output"] == {"refunded": 8000}

    console.open(f"runs/{run_id}")
    expect(page.get_by_text("You may not open this page")).to_be_visible()
    console.look("not-allowed")
    credential = {"Authorization": f"Bearer {page.evaluate('sessionStorage.getItem(sessionStorage.key(0))')}"}
    assert app.http.get(f"/v1/runs/{run_id}", headers=credential).status_code == 403
    console.open("")
    expect(page).to_have_url(f"{console.url}/console#/approvals")
    with page.expect_response("**/v1/sign-out"):
        console.press("Sign out")
    assert app.http.get("/v1/me", headers=credential).status_code == 401

    console.sign_in("audit")
    page.get_by_label("Who").fill("dana@example.com")
    console.press("Filter")
    expect(page).to_have_url(re.compile("actor=dana"))
    actions = page.locator("td[data-label=Action]")
    expect(actions).to_have_text(["person.sign_out", "approval.approve", "person.sign_in"])
    console.look("audit")
    page.locator("td[data-label=Target] a").click()
    expect(console.card("A-17")).to_contain_text("By dana@example.com")
    console.follow(run_id[:8])
    expect(page.locator(".page > .facts")).to_contain_text(re.compile("Labelscustomer: dora.*Release"))
    eventually(lambda: not app.record(run_id).get("due_at"))
    console.press("Erase")
    console.look("erase")
    console.press("Erase run", page.get_by_role("dialog"))
    expect(page).to_have_url(f"{console.url}/console#/runs")
    assert app.api("GET", f"/v1/runs/{run_id}").status_code == 404

    # She signs in elsewhere, and is dismissed.
    begun = app.http.post("/v1/sign-in/begin", json={"redirect_uri": f"{app.stack.url}/console"}).json()
    answer = idp.authorize(begun["url"], "u-1") | {"ticket": begun["ticket"]}
    credential = {"x-api-key": app.http.post("/v1/sign-in/finish", json=answer).json()["credential"]}
    console.follow("Keys")
    console.press("Sign out dana@example.com")
    console.look("people")
    console.check_access("people")
    with page.expect_response("**/v1/people/*/sign-out"):
        console.press("Sign them out")
    assert app.http.get("/v1/me", headers=credential).status_code == 401


def test_a_key_is_shown_once_opens_what_its_role_allows_and_is_revoked(console, app):
    app.deploy(SHOP, REFUNDS)
    page, other = console.page, Console(console.page.context, console.url, None)

    def create(name, role):
        page.get_by_label("Name").fill(name)
        page.get_by_label("Role").select_option(role)
        console.press("Create key")
        other.key = page.locator(".secret").inner_text()
        console.look("new-key")
        console.press("Done")
        expect(page.get_by_role("row", name=name)).to_contain_text(role)
        assert other.key not in page.content()

    console.sign_in("keys")
    create("shop", "Caller")
    other.sign_in("")
    expect(tabs(other)).to_have_text(["Runs", "New run"])
    expect(other.page.get_by_text("No runs")).to_be_visible()
    other.follow("New run")
    other.page.get_by_role("textbox", name="Agent").fill("refunds")
    other.page.get_by_label("Payload").fill('{"order": "B-2"}')
    other.press("Start run")
    other.expect_status("Awaiting approval")
    expect(other.page.locator(".heading button, article")).to_have_count(0)
    run_id = other.page.url.rpartition("/")[2]

    console.press("Revoke shop")
    console.press("Revoke key")
    expect(page.get_by_role("row", name="shop")).to_contain_text("Revoked")
    console.look("keys")
    other.refresh()
    expect(other.page.get_by_role("alert")).to_have_text("The API no longer accepts your key.")

    create("wall", "Viewer")
    other.sign_in(f"runs/{run_id}")
    expect(other.card("B-2")).to_contain_text("Your role may not answer this.")
    expect(other.page.locator(".heading button, article form")).to_have_count(0)
    expect(tabs(other).filter(has_text=re.compile("Keys|Audit|New run"))).to_have_count(0)
    other.check_conduct()
