"""What a user does again and again on the console's pages."""

from playwright.sync_api import Locator, Page, expect


def press(place: Page | Locator, name: str) -> None:
    place.get_by_role("button", name=name, exact=True).click()


def follow(place: Page | Locator, name: str) -> None:
    place.get_by_role("link", name=name, exact=True).click()


def confirm(page: Page, verb: str) -> None:
    """Submits the open dialog, and waits until it has done its work."""
    button = page.get_by_role("dialog").get_by_role("button", name=verb, exact=True)
    button.click()
    expect(button).to_have_count(0)


def row(page: Page, text: str) -> Locator:
    return page.get_by_role("row").filter(has_text=text)


def card(page: Page, title: str) -> Locator:
    return page.locator("section").filter(has=page.get_by_role("heading", name=title, exact=True))
