import io
import random
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import requests
from playwright.sync_api import expect

from console.steps import card, confirm, follow, press, row

MARKUP = "<img src=x onerror=alert(1)>"


def choose_files(page, files):
    with page.expect_file_chooser() as chooser:
        press(page, "Upload")
    chooser.value.set_files(files)


def content(s3, bucket, key):
    return s3.get_object(Bucket=bucket, Key=key)["Body"].read()


def test_files_go_up_whole_or_in_parts_and_come_back_by_download_and_link(
    page, visit, server, s3, bucket, tmp_path
):
    small, large = tmp_path / "größe 100%+.csv", tmp_path / "large.bin"
    small.write_text("a,b\n1,2\n")
    large.write_bytes(random.Random(1).randbytes((8 << 20) + 5))
    s3.put_object(Bucket=bucket, Key=f"in/{small.name}", Body=b"earlier")
    visit(f"buckets/{bucket}?prefix=in/")
    choose_files(page, [small, large])
    expect(page.get_by_text("1 file uploaded, 1 not")).to_be_visible()
    assert content(s3, bucket, f"in/{small.name}") == b"earlier"
    press(page, "Replace")
    expect(page.get_by_text("2 files uploaded")).to_be_visible()
    press(page, "Close uploads")
    assert content(s3, bucket, "in/large.bin") == large.read_bytes()
    assert s3.head_object(Bucket=bucket, Key="in/large.bin", PartNumber=1)["PartsCount"] == 2

    with page.expect_download() as download:
        press(page, f"Download {small.name}")
    assert (download.value.suggested_filename, download.value.path().read_text()) == (
        small.name,
        small.read_text(),
    )

    for lifetime, seconds in [("15 minutes", "900"), ("7 days", "604800")]:
        press(page, f"Share {small.name}")
        page.get_by_label("Expires after").select_option(label=lifetime)
        outlasts_session = lifetime == "7 days"
        if outlasts_session:
            page.get_by_label("Secret key").fill(server.secret_key)
        confirm(page, "Create link")
        link = page.get_by_label("Link", exact=True).input_value()
        query = parse_qs(urlsplit(link).query)
        assert (query["X-Amz-Expires"], "X-Amz-Security-Token" in query) == ([seconds], not outlasts_session)
        assert requests.get(link, timeout=60).content == small.read_bytes()
        press(page, "Done")


@pytest.mark.long
def test_a_dropped_folder_goes_up_with_its_paths(page, visit, s3, bucket, tmp_path):
    paths = ["trip/a.txt", "trip/day 2/b.txt", "z.txt"]
    (tmp_path / "trip/day 2").mkdir(parents=True)
    for path in paths:
        (tmp_path / path).write_text(path)
    visit(f"buckets/{bucket}?prefix=in/")
    box, mouse = page.get_by_text("Nothing here yet").bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(tmp_path / "trip"), str(tmp_path / "z.txt")], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        mouse.send("Input.dispatchDragEvent", {"type": step, "x": box["x"], "y": box["y"], "data": data})
    expect(page.locator("tbody a")).to_have_text(["trip/", "z.txt"])
    assert [content(s3, bucket, f"in/{path}").decode() for path in paths] == paths


def test_awkward_names_stay_text_and_address_their_own_object(page, visit, s3, bucket):
    for key in [MARKUP, "a b+c%20#?.txt", "victim", "up/../victim"]:
        s3.put_object(Bucket=bucket, Key=key, Body=f"in {key}")
    visit(f"buckets/{bucket}")
    for name in [MARKUP, "a b+c%20#?.txt"]:
        follow(page, name)
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
        expect(page.get_by_role("group", name="Content")).to_have_text(f"in {name}")
        page.go_back()

    follow(page, "up/")
    follow(page, "../")
    press(page, "Delete victim")
    confirm(page, "Delete")
    left = [item["Key"] for item in s3.list_objects_v2(Bucket=bucket)["Contents"]]
    assert left == [MARKUP, "a b+c%20#?.txt", "victim"]


@pytest.mark.parametrize("keys", [105, pytest.param(20_000, marks=pytest.mark.long)])
def test_a_bucket_opens_with_one_page_whatever_its_size(page, visit, s3, bucket, keys):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: s3.put_object(Bucket=bucket, Key=f"k{n:06}"), range(keys)))
    asked = []
    page.on(
        "request", lambda request: f"/{bucket}" in urlsplit(request.url).path and asked.append(request.url)
    )
    visit(f"buckets/{bucket}")
    names = page.locator("tbody a")
    expect(names).to_have_text([f"k{n:06}" for n in range(100)])
    assert len(asked) == 1 and "max-keys=100" in asked[0]

    press(page, "Next page")
    expect(names.first).to_have_text("k000100")
    page.get_by_label("Search by prefix").fill("k00004")
    expect(names).to_have_text([f"k{n:06}" for n in range(40, 50)])


def test_an_older_version_is_shown_and_made_current(page, visit, s3, bucket):
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    first = s3.put_object(Bucket=bucket, Key="notes", Body=b"first", ServerSideEncryption="AES256")[
        "VersionId"
    ]
    s3.put_object(Bucket=bucket, Key="notes", Body=b"second")
    visit(f"buckets/{bucket}/object?key=notes")
    follow(page, first)
    expect(page.get_by_role("group", name="Content")).to_have_text("first")
    press(row(page, first), "Make this version current")
    expect(card(page, "Versions").locator("tbody tr")).to_have_count(3)
    current = s3.get_object(Bucket=bucket, Key="notes")
    assert (current["Body"].read(), current["ServerSideEncryption"]) == (b"first", "AES256")


def test_an_object_is_archived_and_restored_and_the_tiers_show_it(page, visit, s3, bucket):
    s3.put_object(Bucket=bucket, Key="old.txt", Body=b"cold words")
    visit(f"buckets/{bucket}/object?key=old.txt")
    press(page, "Change class")
    page.get_by_role("combobox", name="Storage class").select_option("DEEP_ARCHIVE")
    confirm(page, "Change")
    expect(page.get_by_text("This object is archived")).to_be_visible()
    expect(page.get_by_role("button", name="Download", exact=True)).to_be_disabled()

    follow(page, "Tiers")
    expect(row(page, bucket).get_by_role("img")).to_have_accessible_name("Deep archive: 10 B")
    page.go_back()
    press(page, "Restore")
    confirm(page, "Restore")
    expect(page.get_by_role("group", name="Content")).to_have_text("cold words")


def test_parquet_and_images_are_previewed(page, visit, s3, bucket):
    parquet = io.BytesIO()
    pq.write_table(pa.table({MARKUP: [MARKUP, None], "n": [2**62 + 1, 2]}), parquet)
    s3.put_object(Bucket=bucket, Key="rows.parquet", Body=parquet.getvalue())
    s3.put_object(
        Bucket=bucket, Key="dot.svg", Body='<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"/>'
    )
    visit(f"buckets/{bucket}/object?key=rows.parquet")
    rows = page.get_by_role("group", name="Rows")
    expect(rows.get_by_role("cell")).to_have_text([MARKUP, str(2**62 + 1), "null", "2"])
    expect(rows.get_by_role("columnheader").first).to_have_text(re.compile(re.escape(MARKUP)))

    follow(page, bucket)
    follow(page, "dot.svg")
    expect(page.get_by_role("img", name="dot.svg")).to_have_js_property("naturalWidth", 7)
