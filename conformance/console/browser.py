"""A headless Chromium that can reach nothing but this machine's loopback address."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page, sync_playwright

from harness.tools import TOOLS, search_path

NAMES = ("chromium", "chromium-browser", "google-chrome")
# A name for the loopback address. Browsers do not trust it, so pages there lack WebCrypto and the clipboard.
UNTRUSTED_HOST = "lake.test"
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {UNTRUSTED_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
CONSOLE = "/_nunatak/ui/"


@contextmanager
def chromium() -> Iterator[Browser]:
    """The one on PATH, or else the one that scripts/setup-clients had Playwright install."""
    installed = next(filter(None, (shutil.which(name, path=search_path()) for name in NAMES)), None)
    os.environ["PLAYWRIGHT_BROWSERS_PATH"] = str(TOOLS / "browsers")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=installed, args=FLAGS)


def sign_in(page: Page, access_key: str, secret_key: str) -> None:
    page.get_by_label("Access key").fill(access_key)
    page.get_by_label("Secret key").fill(secret_key)
    page.keyboard.press("Enter")
