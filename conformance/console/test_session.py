"""Signing in, rights, the keyboard, and what keeps uploaded content from acting as the console."""

import re

import pytest
from playwright.sync_api import expect

from console.browser import CONSOLE, UNTRUSTED_HOST, sign_in
from console.steps import confirm, follow, press, row
from wire.policies import allow, arn, policy

PROBE = "document.documentElement.setAttribute('data-ran', sessionStorage.length)"
ACTIVE = {
    "page.html": ("text/html", f"<p>plain</p><script>{PROBE}</script>"),
    "picture.svg": (
        "image/svg+xml",
        f'<svg xmlns="http://www.w3.org/2000/svg"><script>{PROBE}</script></svg>',
    ),
}


def test_signing_in_on_plain_http_neither_sends_nor_keeps_the_secret(page, server):
    sent = []
    page.on("request", lambda request: sent.append(f"{request.url} {request.headers} {request.post_data}"))
    page.goto(f"http://{UNTRUSTED_HOST}:{server.port}{CONSOLE}")
    assert page.evaluate("crypto.subtle") is None
    sign_in(page, server.access_key, "wrong" * 20)
    expect(page.get_by_role("alert")).to_have_text("The server does not know this key pair.")

    sign_in(page, server.access_key, server.secret_key)
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    page.reload()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    stored = page.evaluate("JSON.stringify([sessionStorage, localStorage, document.cookie])")
    assert "token" in stored
    assert [text for text in [stored, *sent] if server.secret_key in text] == []
    assert all(text.startswith(f"http://{UNTRUSTED_HOST}:") for text in sent)

    press(page, "Sign out")
    expect(page.get_by_label("Secret key")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_a_user_has_only_their_rights_and_loses_the_session_with_the_key(
    page, visit, server, s3, bucket, add_user
):
    s3.put_object(Bucket=bucket, Key="kept.txt", Body=b"kept")
    user = add_user(allow(["s3:ListBucket", "s3:GetObject"], [arn(bucket), arn(f"{bucket}/*")]))
    visit(f"buckets/{bucket}", user=user)
    expect(page.get_by_role("link", name="Users")).to_have_count(0)
    press(page, "Delete kept.txt")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_role("alert")).to_contain_text("not allowed s3:DeleteObject")
    page.keyboard.press("Escape")
    page.evaluate("location.hash = '#/users'")
    expect(page.get_by_role("alert")).to_contain_text("not allowed nunatak:Administer")

    server.cli("user", "remove", user.name)
    follow(page, "Buckets")
    expect(page.get_by_text("Your session has ended")).to_be_visible()


def test_uploaded_pages_run_nothing_when_opened_in_the_consoles_tab(page, visit, server, s3, bucket):
    s3.put_bucket_policy(
        Bucket=bucket, Policy=policy(allow("s3:GetObject", arn(f"{bucket}/*"), Principal="*"))
    )
    for key, (kind, text) in ACTIVE.items():
        s3.put_object(Bucket=bucket, Key=key, Body=text, ContentType=kind)
    s3.put_object(Bucket=bucket, Key="disguised.png", Body=ACTIVE["page.html"][1], ContentType="image/png")
    as_page = {"Bucket": bucket, "Key": "disguised.png", "ResponseContentType": "text/html"}

    visit(f"buckets/{bucket}/object?key=page.html")
    expect(page.get_by_role("group", name="Content")).to_have_text(ACTIVE["page.html"][1])
    for url in [
        *(f"{server.url}/{bucket}/{key}" for key in ACTIVE),
        s3.generate_presigned_url("get_object", as_page),
    ]:
        page.goto(url)
        assert page.locator("script").count() == 1
        assert page.evaluate("[origin, document.documentElement.getAttribute('data-ran')]") == ["null", None]


def test_a_bucket_is_made_and_found_by_keyboard_alone(page, visit, s3):
    def tab_to(name):
        target = page.get_by_role("button", name=name)
        for _ in range(10):
            page.keyboard.press("Tab")
            if target.evaluate("button => button === document.activeElement"):
                return page.keyboard.press("Enter")
        pytest.fail(f"Tab does not reach {name}")

    visit("buckets")
    tab_to("Create a bucket")
    page.keyboard.type("by-keyboard\n")
    expect(page.get_by_role("heading", name="Nothing here yet")).to_be_visible()
    s3.head_bucket(Bucket="by-keyboard")
    page.keyboard.press("/")
    expect(page.get_by_label("Search by prefix")).to_be_focused()

    for typed, title in [("tiers", "Tiers"), ("by-key", "by-keyboard")]:
        page.keyboard.press("Control+k")
        page.keyboard.type(typed)
        expect(page.get_by_role("option").first).to_have_text(title)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text(title)


def test_a_new_users_keys_are_shown_once_and_work_until_removed(page, visit, server):
    visit("users")
    press(page, "Add a user")
    page.get_by_label("Name").fill("analyst")
    page.get_by_label("Start from").select_option("Read everything")
    confirm(page, "Add")
    access_key, secret_key = page.get_by_role("dialog").locator("code").all_text_contents()
    press(page, "Done")
    reader = server.client("s3", access_key=access_key, secret_key=secret_key)
    reader.list_buckets()
    with pytest.raises(reader.exceptions.ClientError, match="AccessDenied"):
        reader.create_bucket(Bucket="by-analyst")

    follow(row(page, "analyst"), "analyst")
    press(page, f"Remove {access_key}")
    confirm(page, "Remove")
    with pytest.raises(reader.exceptions.ClientError, match="InvalidAccessKeyId"):
        reader.list_buckets()


def test_a_plugin_is_tried_on_its_page_which_leads_to_its_keyed_table(page, visit, server, lake, tmp_path):
    (points := tmp_path / "points.csv").write_text("lat,lon\n57.64911,10.40744\n")
    server.cli("ingest", points, lake.full_name())
    server.cli("table", "partition-by", lake.full_name(), "cell = geohash(lat, lon, 4)")
    lake.maintain()
    visit("plugins")
    page.get_by_role("link", name=re.compile(r"^geohash")).click()
    for place, value in enumerate(["57.64911", "10.40744", "5"]):
        page.get_by_role("textbox").nth(place).fill(value)
    press(page, "Run")
    expect(page.get_by_label("Result")).to_have_text("u4pru")

    follow(page, lake.full_name())
    follow(page, f"{lake.full_name()}__keyed")
    expect(page.get_by_role("cell")).to_have_text(["57.64911", "10.40744", "u4pr"])
    expect(page.get_by_role("button", name="Run maintenance")).to_have_count(0)


@pytest.mark.long
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_section_fits_a_phone_in_both_themes(page, visit, lake, scheme):
    lake.create_table()
    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme=scheme)
    visit()
    tabs = ["", "rows", "schema", "snapshots", "files", "maintenance", "imports"]
    sections = ["buckets", "tables", "imports", "tiers", "safety", "plugins", "users", "connect", ""]
    for address in [*sections, *(f"tables/{lake.full_name()}/{tab}" for tab in tabs)]:
        page.evaluate(
            "to => new Promise(done => { onhashchange = done; location.hash = to })", f"#/{address}"
        )
        expect(page.locator("[aria-busy]")).to_have_count(0)
        expect(page.get_by_role("alert")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 375, address

    def is_dark():
        return page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128")

    assert is_dark() == (scheme == "dark")
    press(page, "Switch between light and dark")
    page.reload()
    assert is_dark() != (scheme == "dark")
