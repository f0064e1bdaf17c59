import io
import re

import pyarrow as pa
import pyarrow.parquet as pq
from playwright.sync_api import expect

from console.steps import card, confirm, follow, press, row

MARKUP = "<b>bold</b>"


def append(table, *ids, **options):
    table.append(pa.table({"id": list(ids), "kind": [MARKUP] * len(ids)}), **options)
    return table.metadata.snapshots[-1].snapshot_id


def test_a_table_shows_its_files_and_its_plan_and_is_compacted_by_the_button(page, visit, lake):
    table = lake.create_table()
    with table.update_spec() as spec:
        spec.add_identity("kind")
    for number in range(5):
        append(table, number)
    visit("tables")
    expect(row(page, lake.full_name())).to_contain_text("Needs maintenance")
    follow(page, lake.full_name())
    expect(card(page, "File sizes").get_by_role("img")).to_have_accessible_name(re.compile(r"^5 files of"))

    follow(page, "Schema")
    expect(row(page, "kind")).to_contain_text("Partition")
    follow(page, "Files")
    expect(row(page, f"kind={MARKUP}").get_by_role("cell").nth(4)).to_have_text("5")
    follow(page, "Maintenance")
    expect(card(page, "What it will do")).to_contain_text("Would compact 5 small files")
    press(page, "Run maintenance")
    expect(card(page, "What it did")).to_contain_text("Compacted 5 files into 1")
    assert len(list(table.refresh().scan().plan_files())) == 1

    follow(page, "Rows")
    expect(page.get_by_role("cell")).to_have_text([text for n in range(5) for text in (str(n), MARKUP)])


def test_the_timeline_shows_refs_and_tags_and_rolls_back(page, visit, lake):
    table = lake.create_table()
    first, second = append(table, 1), append(table, 2)
    table.manage_snapshots().create_branch(first, "audit").commit()
    aside = append(table, 3, branch="audit")
    visit(f"tables/{lake.full_name()}/snapshots")
    entries = card(page, "Timeline").get_by_role("listitem")
    expect(entries).to_contain_text([str(aside), str(second), str(first)])
    expect(entries).to_contain_text(["audit", "main", "+1 row"])

    press(page, f"Tag {second}")
    page.get_by_label("Name").fill("before-0")
    confirm(page, "Tag")
    press(page, f"Roll back to {first}")
    confirm(page, "Roll back")
    expect(entries.last).to_contain_text("main")
    refs = {name: ref.snapshot_id for name, ref in table.refresh().refs().items()}
    assert refs == {"main": first, "audit": aside, "before-0": second}

    follow(page, f"Rows at {aside}")
    expect(page.locator("tbody td:first-child")).to_have_count(2)
    assert sorted(page.locator("tbody td:first-child").all_text_contents()) == ["1", "3"]


def test_an_import_is_watched_and_its_dead_letters_are_retried(page, visit, server, lake, s3, bucket):
    parquet = io.BytesIO()
    pq.write_table(pa.table({"id": [1, 2]}), parquet)
    s3.put_object(Bucket=bucket, Key="in/a.parquet", Body=parquet.getvalue())
    s3.put_object(Bucket=bucket, Key="in/b.parquet", Body=parquet.getvalue()[:-9])
    visit("imports")
    press(page, "Import files")
    page.get_by_label("Source").fill(f"s3://{bucket}/in/")
    page.get_by_label("Table", exact=True).fill(lake.full_name("landed"))
    page.get_by_label("Keep watching").check()
    page.get_by_label("Secret key").fill(server.secret_key)
    confirm(page, "Import")
    expect(card(page, "Dead letters").get_by_role("row").last).to_contain_text("b.parquetDamaged")

    follow(page.get_by_role("navigation", name="Sections"), "Imports")
    expect(row(page, lake.full_name("landed"))).to_contain_text("Watching1 rejected")
    follow(page, lake.full_name("landed"))
    press(page, "Stop watching")
    confirm(page, "Stop")
    s3.put_object(Bucket=bucket, Key="in/b.parquet", Body=parquet.getvalue())
    press(page, "Retry")
    confirm(page, "Retry")
    expect(card(page, "Dead letters")).to_contain_text("No file was rejected")
    assert lake.catalog.load_table("sales.landed").scan().to_arrow().num_rows == 4


def test_the_connect_page_shows_what_the_command_prints(page, visit, server, lake):
    visit(f"connect?warehouse={lake.name}")
    for client in ["aws-cli", "pyiceberg", "duckdb", "spark", "trino"]:
        printed = server.cli_json("connect", client, "--warehouse", lake.name)
        follow(page, printed["title"])
        expect(page.get_by_role("group", name="Settings")).to_have_js_property("textContent", printed["text"])
