import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.console.pages import FLAGS
from tests.server.harness import lacking

expect.set_options(timeout=20_000)
# The pages poll every few seconds, and the tests would spend their time waiting for that.
HURRY = """{
  const wait = setTimeout;
  window.setTimeout = (work, ms) => wait(work, [2000, 3000, 4000].includes(ms) ? ms / 4 : ms);
}"""


@pytest.fixture(scope="package")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        lacking("chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def visit(browser):
    """Open a page. A script's error, a breach of the CSP or another origin fails the test."""
    contexts, faults = [], []

    def open_page(client, path="/", cookies=(), **options):
        contexts.append(
            browser.new_context(**{"viewport": {"width": 1400, "height": 860}, **options})
        )
        contexts[-1].add_init_script(HURRY)
        contexts[-1].add_cookies(list(cookies))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda m: m.text.startswith("Failed to load") or faults.append(m.text))
        page.on(
            "request", lambda r: client.url in r.url[: len(client.url) + 5] or faults.append(r.url)
        )
        path, _, route = path.partition("#")
        page.goto(client.url + path + (f"#token={client.token}" if client.token else ""))
        if route:
            page.locator(".sidebar").wait_for(state="attached")
            page.goto(f"{client.url}{path}#{route}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
