"""An approval's page, in Chromium."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from tests.connectors.approvals.desk import ANN
from tests.http.console.browsing import chromium
from tests.support.provider import calls, says

pytestmark = pytest.mark.slow


def test_a_person_decides_and_answers_on_a_phone(app, desk, provider):
    desk.deploy("mail")
    provider.script(calls(("ask_for_code", {})), says("Done."))
    with chromium() as browser, browser.new_context(viewport={"width": 320, "height": 640}) as context:
        page, complaints = context.new_page(), []
        page.on("console", lambda message: complaints.append(message.text))

        def check():
            assert [text for text in complaints if "Content Security Policy" in text] == []
            assert [fault["id"] for fault in Axe().run(page).response["violations"]] == []
            assert page.evaluate("document.documentElement.scrollWidth") <= 320

        approval = desk.ask(payload={"order": "A" * 200, "note": "<img src=x> café"})
        page.goto(desk.link(ANN))
        expect(page.locator("pre").first).to_contain_text("<img src=x> café")
        check()
        page.get_by_label("Reason").fill("Fine\nby me")
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_role("main")).to_contain_text(f"Approved by email:{ANN}")
        check()
        assert desk.closed(approval)["reason"] == "Fine\nby me"

        approval = desk.ask("bank", "Pay")
        page.emulate_media(color_scheme="dark")
        page.goto(desk.link(ANN))
        check()
        page.get_by_label("One-time <code>").fill("größe 48+15")
        page.keyboard.press("Enter")
        expect(page.get_by_role("main")).to_contain_text("Answered by")
        desk.closed(approval)
        assert provider.requests[-1].tool_results == ["größe 48+15"]
