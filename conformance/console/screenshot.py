"""Retakes the picture of the console that the README shows."""

import argparse
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from console.browser import CONSOLE, chromium, sign_in
from console.sample_lake import TABLE, fill
from harness.environment import isolate_this_process
from harness.server import Server
from harness.tools import REPOSITORY


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/screenshot", description=__doc__, epilog="Example: scripts/screenshot --theme dark"
    )
    parser.add_argument("--theme", choices=["light", "dark"], default="light")
    parser.add_argument("--output", type=Path, default=REPOSITORY / "docs/images/console.png")
    arguments = parser.parse_args()

    isolate_this_process()
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder), config='[maintenance]\nquiet = "1h"\n') as server,
        chromium() as browser,
    ):
        fill(server)
        page = browser.new_page(
            viewport={"width": 1360, "height": 1010}, device_scale_factor=1.5, color_scheme=arguments.theme
        )
        page.goto(f"{server.url}{CONSOLE}#/tables/{TABLE}")
        sign_in(page, server.access_key, server.secret_key)
        expect(page.locator(".chart text", has_text="Target")).to_be_visible(timeout=60_000)
        page.screenshot(path=arguments.output)


if __name__ == "__main__":
    main()
