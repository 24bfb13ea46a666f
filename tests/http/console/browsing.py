"""The console in Chromium, behind a stage prefix as on AWS."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright
from tests.support.app import eventually
from werkzeug.exceptions import NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from stretto_infra.local.servers import Server
from stretto_infra.local.services.gateway import Gateway

WIDE, NARROW = {"width": 1200, "height": 800}, {"width": 375, "height": 720}
# Only keeps a broken test from hanging.
PATIENCE_MS = 90_000


@contextmanager
def chromium(*flags):
    program = shutil.which("chromium")
    assert program, "These tests need `chromium` on PATH, such as Debian's"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic", *flags])


@contextmanager
def staged(stack):
    server = Server(DispatcherMiddleware(NotFound(), {"/main": Gateway(stack.functions)}))
    try:
        yield f"{server.url}/main"
    finally:
        server.stop()


class Console:
    def __init__(self, context, url, key):
        self.url, self.key = url, key
        self.requests, self.faults = [], []
        # Other servers that the browser may visit.
        self.others = []
        context.set_default_timeout(PATIENCE_MS)
        self.page = context.new_page()
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        self.page.on("console", self._note)

    def _note(self, message):
        """A breach of the content security policy is reported here. So is any 4xx, which is no fault."""
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def open(self, route):
        self.page.goto(f"{self.url}/console#/{route}")

    def sign_in(self, route):
        self.open(route)
        self.page.get_by_label("API key").fill(self.key)
        self.press("Sign in")
        expect(self.page.get_by_role("navigation", name="Main")).to_be_visible()

    def press(self, name, within=None):
        (within or self.page).get_by_role("button", name=name, exact=True).click()

    def follow(self, name):
        self.page.get_by_role("link", name=name).first.click()

    def refresh(self):
        """Makes the page ask the API at once, as it does when its tab is shown again."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def card(self, text):
        return self.page.get_by_role("article").filter(has=self.page.get_by_label("Arguments").get_by_text(text))

    def before_next_post(self, rival):
        """Lets someone else act after the page's next POST was made, and before it arrives."""

        def delay(route):
            if route.request.method == "POST" and waiting:
                waiting.pop()()
            route.continue_()

        waiting = [rival]
        self.page.route("**/v1/**", delay)

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def expect_status(self, words):
        expect(self.page.locator(".heading .badge")).to_have_text(words)

    def open_step(self, kind, name):
        step = self.page.locator(f".timeline > li[data-type={kind}]", has=self.page.get_by_title(name)).first
        step.locator("summary").first.click()
        return step

    def look(self, name):
        """Checks that the page fits a phone. With SCREENSHOTS set to a folder, also saves pictures and runs axe."""
        for size, scheme in ((NARROW, "dark"), (WIDE, "light")):
            self.page.set_viewport_size(size)
            eventually(lambda width=size["width"]: self.page.evaluate("innerWidth") == width)
            assert self.page.evaluate("document.documentElement.scrollWidth") <= size["width"], name
            if folder := os.environ.get("SCREENSHOTS"):
                self.page.emulate_media(color_scheme=scheme)
                self.page.screenshot(path=Path(folder, f"{name}-{size['width']}.png"), full_page=True)
                self.check_access(name)

    def check_access(self, name):
        """Checks that axe finds no serious or critical problem, in light and in dark."""
        if self.page.evaluate("typeof axe") == "undefined":
            self.page.evaluate(Axe().axe_script)
        # Only colours differ in the dark. Without `preload`, axe would fetch the stylesheets again.
        for scheme, rules in (("dark", {"runOnly": ["color-contrast", "link-in-text-block"]}), ("light", {})):
            self.page.emulate_media(color_scheme=scheme)
            options = {"resultTypes": ["violations"], "preload": False, **rules}
            found = self.page.evaluate("async (options) => (await axe.run(options)).violations", options)
            grave = [each for each in found if each["impact"] in ("serious", "critical")]
            said = [(each["id"], node["html"], node["failureSummary"]) for each in grave for node in each["nodes"]]
            assert said == [], f"{name}, {scheme}: {said}"

    def check_conduct(self):
        assert self.faults == []
        allowed = tuple(f"{url}/" for url in (self.url, *self.others))
        assert [url for url in self.requests if not url.startswith(allowed) or self.key in url] == []
        assert self.page.evaluate("localStorage.length") == 0
        assert self.page.context.cookies() == []
