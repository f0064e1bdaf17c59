import pytest
from playwright.sync_api import expect

from console.steps import confirm, follow, press, row
from harness.waiting import wait_until
from replication.bucket_pair import Pair, remote
from safekeeping.damage import files_in, flip


@pytest.mark.long
def test_a_check_names_what_is_damaged_and_replication_shows_its_state(page, visit, server, s3, new_server):
    source = new_server(config=remote("far", server.port, server.access_key, server.secret_key))
    pair = Pair.between(source, s3, "far").configure()
    pair.put("report.bin", bytes(200_000))
    wait_until(lambda: s3.list_objects_v2(Bucket=pair.target)["KeyCount"], "the copy", interval=0.05)
    visit("safety", user=source, url=source.url)
    expect(page.get_by_text("Not checked yet")).to_be_visible()
    expect(row(page, pair.source)).to_contain_text(f"far: {pair.target}")
    press(page, "Check now")
    confirm(page, "Check")
    expect(page.get_by_text("No damage was found")).to_be_visible()

    [body] = files_in(source.data_dir / "bodies")
    flip(body)
    press(page, "Check now")
    confirm(page, "Check")
    expect(row(page, "report.bin")).to_contain_text("Damaged")
    follow(page, "Overview")
    follow(page, "See them")
    follow(page, f"{pair.source}/report.bin")
    expect(page.get_by_role("heading", level=1)).to_have_text("report.bin")
