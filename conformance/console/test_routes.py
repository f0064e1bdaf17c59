"""What the server does for the console, without a browser."""

import io
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import requests
from pyiceberg.transforms import DayTransform

from console.browser import CONSOLE
from harness.catalog import error_of, request_token
from harness.tools import REPOSITORY
from wire.policies import allow, arn, deny

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)
VALUES = pa.table(
    {
        "at": pa.array([NOON], pa.timestamp("us", "UTC")),
        "day": [date(2024, 3, 1)],
        "clock": [time(1, 2, 3)],
        "price": pa.array([Decimal("1.50")], pa.decimal128(5, 2)),
        "nested": pa.array(
            [{"times": [NOON, None]}], pa.struct({"times": pa.list_(pa.timestamp("us", "UTC"))})
        ),
        "pairs": pa.array([[("k", NOON)]], pa.map_(pa.string(), pa.timestamp("us", "UTC"))),
        "nothing": pa.array([None], pa.string()),
        "long": ["é" * 9000],
    }
)
TEXTS = [
    "2024-03-01T12:00:00Z",
    "2024-03-01",
    "01:02:03",
    "1.50",
    "{times: [2024-03-01T12:00:00Z, null]}",
    "{k: 2024-03-01T12:00:00Z}",
    None,
    "é" * 250 + "…",
]


@pytest.fixture
def get(server):
    def ask(path, user=server, **query):
        token = request_token(server, client_id=user.access_key, client_secret=user.secret_key).json()
        headers = {"Authorization": f"Bearer {token['access_token']}"}
        return requests.get(f"{server.url}/_nunatak/v1/{path}", params=query, headers=headers, timeout=60)

    return ask


def parquet(table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def test_every_file_of_the_console_is_built_in(server):
    folder = REPOSITORY / "console"
    for file in (file for file in folder.rglob("*") if file.suffix in (".js", ".css", ".svg")):
        reply = requests.get(f"{server.url}{CONSOLE}{file.relative_to(folder)}", timeout=60)
        assert reply.content == file.read_bytes(), file
    assert (
        requests.get(reply.url, headers={"If-None-Match": reply.headers["etag"]}, timeout=60).status_code
        == 304
    )
    assert error_of(requests.get(f"{server.url}{CONSOLE}absent.js", timeout=60))[0] == 404


def test_the_page_admits_scripts_by_a_fresh_nonce_alone(server):
    replies = [requests.get(server.url + path, timeout=60) for path in (CONSOLE, CONSOLE.rstrip("/"))]
    nonces = [
        re.findall(r"script-src 'nonce-(\w{32})';", reply.headers["content-security-policy"])
        for reply in replies
    ]
    assert nonces[0] != nonces[1]
    assert all(f'nonce="{nonce}"' in reply.text for (nonce,), reply in zip(nonces, replies, strict=True))


@pytest.mark.parametrize(
    ("kind", "is_confined"),
    [
        ("text/html", True),
        ("application/xhtml+xml", True),
        ("unknown/unknown", True),
        ("image/png; a=b, text/html", True),
        ("image/png", False),
        ("application/octet-stream", False),
    ],
)
def test_objects_that_a_browser_might_run_are_confined(s3, bucket, kind, is_confined):
    s3.put_object(Bucket=bucket, Key="a", Body=b"a", ContentType=kind)
    link = s3.generate_presigned_url("get_object", {"Bucket": bucket, "Key": "a"})
    headers = requests.get(link, timeout=60).headers
    found = (headers.get("content-security-policy"), headers.get("x-content-type-options"))
    assert found == (("sandbox", "nosniff") if is_confined else (None, None))
    assert requests.get(link, headers={"Service-Worker": "script"}, timeout=60).status_code == 403


def test_values_read_alike_in_a_file_and_in_a_table(get, lake, s3, bucket):
    s3.put_object(Bucket=bucket, Key="a", Body=parquet(VALUES))
    table = lake.create_table(schema=VALUES.schema)
    assert get(f"tables/{lake.full_name()}/sample").json()["rows"] == []
    with table.update_spec() as spec:
        spec.add_field("at", DayTransform(), "at_day")
    table.append(VALUES)
    assert get("preview", bucket=bucket, key="a").json()["rows"] == [TEXTS]
    assert get(f"tables/{lake.full_name()}/sample").json()["rows"] == [TEXTS]

    (size,) = (task.file.file_size_in_bytes for task in table.scan().plan_files())
    spread = get(f"tables/{lake.full_name()}/files").json()
    assert [(bin["from_bytes"], bin["bytes"]) for bin in spread["sizes"]] == [
        (1 << size.bit_length() - 1, size)
    ]
    assert spread["partitions"][0]["fields"] == [
        {"name": "at_day", "transform": "day", "value": "2024-03-01"}
    ]


def test_a_preview_is_bounded_and_says_what_it_left_out(get, s3, bucket):
    wide = pa.table({f"c{n}": range(150) for n in range(203)})
    s3.put_object(Bucket=bucket, Key="wide", Body=parquet(wide, row_group_size=60))
    reply = get("preview", bucket=bucket, key="wide").json()
    assert [cells[0] for cells in reply["rows"]] == [str(n) for n in range(100)]
    assert [reply[name] for name in ("omitted_columns", "total_rows", "row_groups")] == [3, 150, 3]

    s3.put_object(Bucket=bucket, Key="cut", Body=parquet(VALUES)[:-1])
    s3.put_object(Bucket=bucket, Key="cold", Body=parquet(VALUES), StorageClass="GLACIER")
    cases = [{"key": "wide", "rows": 101}, {"key": "cut"}, {}, {"key": "absent"}, {"key": "cold"}]
    assert [error_of(get("preview", bucket=bucket, **case))[0] for case in cases] == [400, 400, 400, 404, 403]


def test_a_sample_leaves_out_deleted_rows(get, server, lake, tmp_path):
    for name, lines in [("first", "1,old\n2,old\n3,old\n"), ("second", "2,new\n")]:
        (file := tmp_path / f"{name}.csv").write_text("id,kind\n" + lines)
        server.cli("ingest", file, lake.full_name(), "--key", "id")
    assert get(f"tables/{lake.full_name()}").json()["delete_files"] == 1
    sample = f"tables/{lake.full_name()}/sample"
    assert sorted(get(sample).json()["rows"]) == [["1", "old"], ["2", "new"], ["3", "old"]]
    assert len(get(sample, rows=2).json()["rows"]) == 2
    assert error_of(get(sample, snapshot_id=1))[0] == 400


def test_previews_give_nothing_that_s3_would_refuse(get, lake, s3, bucket, add_user):
    lake.create_table().append(pa.table({"id": [1], "kind": ["a"]}))
    for key in ("open", "closed"):
        s3.put_object(Bucket=bucket, Key=key, Body=parquet(VALUES))
    of_file = add_user(allow("s3:GetObject", arn(f"{bucket}/open")))
    of_tables = add_user(allow("s3tables:Get*"))
    denied = add_user(allow("s3tables:Get*"), deny("s3:GetObject"))

    assert [get("preview", of_file, bucket=bucket, key=key).status_code for key in ("open", "closed")] == [
        200,
        403,
    ]
    table = f"tables/{lake.full_name()}"
    assert [get(f"{table}/sample", user).status_code for user in (of_tables, of_file, denied)] == [
        200,
        403,
        403,
    ]
    assert [get(f"{table}/{route}", of_file).status_code for route in ("files", "definition")] == [403, 403]
