import pytest
from playwright.sync_api import expect

from console.browser import CONSOLE, chromium, sign_in
from harness.server import Server

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """Apart from the shared one, whose many tables the console would list. Jobs run only on request."""
    with Server(tmp_path_factory.mktemp("server"), config='[maintenance]\nquiet = "1h"\n') as own:
        yield own


@pytest.fixture(scope="package")
def s3(server):
    return server.client("s3")


@pytest.fixture(scope="package")
def browser():
    """Playwright keeps an event loop running in this thread, which must not outlast these tests."""
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """A tab of a new profile. The test fails if a script throws, or if the page breaks its own policy."""
    faults = []
    with browser.new_context() as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: faults.append(error.stack))
        tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield tab
    assert faults == []


@pytest.fixture
def visit(page, server):
    """Opens an address of the console, and signs in there."""

    def open_at(address="", *, user=server, url=server.url):
        page.goto(f"{url}{CONSOLE}#/{address}")
        sign_in(page, user.access_key, user.secret_key)
        expect(page.get_by_role("navigation", name="Sections")).to_be_visible()

    return open_at
