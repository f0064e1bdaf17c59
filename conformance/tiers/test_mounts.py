"""Folders and remote buckets as read-only buckets."""

import os
import uuid
from types import SimpleNamespace

import pytest
import requests

from harness.catalog import request_token
from harness.table_contents import append_by_reference, append_each, data_files, ids_of
from tiers.calls import archiving, enable_versioning, put, rule, set_archiving, set_rules
from tiers.expect import becomes, unavailable
from tiers.places import file_sizes, in_folder
from wire.expect import denied, refused
from wire.objects import MIB, Upload, keys, noise, read
from wire.policies import allow, arn, policy

LARGE = noise(2 * MIB + 1000)
# A walk of a folder by name would give these in another order: `/` sorts after `-` and `.`.
KEYS = ["a b+c%.txt", "d-1", "d.x", "d/s.x", "d/s/f", "d/s/g/h", "d/s1.x", "d/s2.x", "d0", "empty", "é"]
FETCH = r"GET [^?]*$"


def new_name():
    return f"mount-{uuid.uuid4().hex[:12]}"


def mount(server, url, options=None):
    name = new_name()
    flags = [f"--option={key}={value}" for key, value in (options or {}).items()]
    assert server.cli_json("mount", "add", name, url, *flags) == {"bucket": name, "url": url}
    return name


def refusal(server, *arguments):
    result = server.cli("mount", *arguments, check=False)
    assert result.returncode == 1, result.stdout
    return result.stderr


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "source"
    root.mkdir()

    def write(key, body):
        (root / key).parent.mkdir(parents=True, exist_ok=True)
        (root / key).write_bytes(body)

    return SimpleNamespace(
        root=root, url=f"file://{root}", options={}, write=write, sizes=lambda: file_sizes(root)
    )


@pytest.fixture
def cloud(minio, proxy):
    bucket = minio.new_bucket()
    minio.s3.put_object(Bucket=bucket, Key="shown-not", Body=b"outside the prefix")
    return SimpleNamespace(
        url=f"s3://{bucket}/shown",
        options=minio.options(proxy.port),
        write=lambda key, body: minio.s3.put_object(Bucket=bucket, Key=f"shown/{key}", Body=body),
        sizes=lambda: minio.sizes(bucket),
    )


@pytest.fixture(params=["folder", "cloud"])
def source(request):
    return request.getfixturevalue(request.param)


def test_objects_are_read_and_copied_in_place_and_follow_the_source(server, s3, bucket, source):
    source.write("dir/large", LARGE)
    mounted = mount(server, source.url, source.options)
    assert read(s3, mounted, "dir/large") == LARGE
    assert read(s3, mounted, "dir/large", Range=f"bytes={MIB - 5}-{MIB + 4}") == LARGE[MIB - 5 : MIB + 5]
    head = s3.head_object(Bucket=mounted, Key="dir/large")
    [listed] = s3.list_objects_v2(Bucket=mounted)["Contents"]
    assert (listed["ETag"], listed["Size"], head["ContentLength"]) == (head["ETag"], len(LARGE), len(LARGE))
    with refused(304):
        read(s3, mounted, "dir/large", IfNoneMatch=head["ETag"])
    for missing in ("dir", "dir/", "dir/other", "dir/large/below"):
        with refused(404, "NoSuchKey"):
            read(s3, mounted, missing)

    s3.copy_object(Bucket=bucket, Key="copy", CopySource=f"{mounted}/dir/large")
    source.write("dir/large", b"changed")
    assert read(s3, mounted, "dir/large") == b"changed"
    assert read(s3, bucket, "copy") == LARGE


def test_listings_page_as_those_of_an_ordinary_bucket(server, s3, bucket, source):
    for key in KEYS:
        body = b"" if key == "empty" else key.encode()
        source.write(key, body)
        put(s3, bucket, key, Body=body)
    mounted = mount(server, source.url, source.options)
    assert keys(s3, mounted) == KEYS
    assert read(s3, mounted, KEYS[0]) == KEYS[0].encode()

    def pages(name, operation, size, **query):
        found = s3.get_paginator(operation).paginate(
            Bucket=name, PaginationConfig={"PageSize": size}, **query
        )
        return [
            (
                [(entry["Key"], entry["Size"]) for entry in page.get("Contents", [])],
                [entry["Prefix"] for entry in page.get("CommonPrefixes", [])],
            )
            for page in found
        ]

    queries = [{}, {"Delimiter": "/"}, {"Delimiter": "."}, {"Prefix": "d/s"}, {"Prefix": "none/"}]
    queries += [{"Prefix": prefix, "Delimiter": "/"} for prefix in ("d", "d/", "d/s")]
    for query in queries:
        for operation, size in [("list_objects", 2), ("list_objects_v2", 1), ("list_objects_v2", 1000)]:
            assert pages(mounted, operation, size, **query) == pages(bucket, operation, size, **query), query
    after = {"StartAfter": "d/s/f", "Delimiter": "/", "Prefix": "d/"}
    assert pages(mounted, "list_objects_v2", 2, **after) == pages(bucket, "list_objects_v2", 2, **after)


def test_nothing_writes_to_a_mount_and_removing_it_deletes_nothing(server, s3, source):
    source.write("key", b"kept")
    before, mounted = source.sizes(), mount(server, source.url, source.options)
    names = {"Bucket": mounted, "Key": "key"}
    encryption = {"Rules": [{"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}]}
    writes = [
        lambda: put(s3, mounted, "new", Body=b"x"),
        lambda: s3.copy_object(Bucket=mounted, Key="new", CopySource=names),
        lambda: Upload(s3, mounted, "new"),
        lambda: s3.delete_object(**names),
        lambda: s3.put_object_tagging(**names, Tagging={"TagSet": []}),
        lambda: s3.delete_bucket(Bucket=mounted),
        lambda: enable_versioning(s3, mounted),
        lambda: set_rules(s3, mounted, rule(Expiration={"Days": 1})),
        lambda: set_archiving(s3, mounted, archiving()),
        lambda: s3.put_bucket_encryption(Bucket=mounted, ServerSideEncryptionConfiguration=encryption),
    ]
    for write in writes:
        with pytest.raises(s3.exceptions.ClientError, match=r"\(AccessDenied\).*read-only"):
            write()
    assert {"bucket": mounted, "url": source.url} in server.cli_json("mount", "list")
    assert mounted not in [each["name"] for each in server.report()["buckets"]]
    assert server.cli_json("mount", "remove", mounted) == {"bucket": mounted}
    with refused(404, "NoSuchBucket"):
        keys(s3, mounted)
    assert source.sizes() == before


def test_a_remote_mount_is_cached_by_the_chunk_until_a_restart(start, cloud, proxy):
    server = start()
    cloud.write("large", LARGE)
    mounted = mount(server, cloud.url, cloud.options)
    assert read(server.s3, mounted, "large", Range="bytes=10-19") == LARGE[10:20]
    assert proxy.replies(FETCH) == [MIB]
    for _ in range(2):
        assert read(server.s3, mounted, "large") == LARGE
    assert sum(proxy.replies(FETCH)) == len(LARGE)
    assert len(proxy.replies("HEAD")) == 3

    server.restart()
    assert file_sizes(server.data_dir / "mount-cache") == {}
    assert read(server.s3, mounted, "large") == LARGE
    secret = cloud.options["secret_access_key"]
    assert secret not in server.cli("mount", "list", "--json").stdout + server.log_text()
    server.stop()
    assert not any(
        secret.encode() in path.read_bytes() for path in server.data_dir.rglob("*") if path.is_file()
    )


@pytest.mark.parametrize("limit", [0, 3 * MIB])
def test_the_cache_keeps_to_its_size(start, cloud, limit):
    server, body = start(tiers={"mount_cache": limit}), noise(8 * MIB)
    cloud.write("large", body)
    assert read(server.s3, mount(server, cloud.url, cloud.options), "large") == body
    becomes(lambda: sum(file_sizes(server.data_dir / "mount-cache").values()) <= limit, True)


def test_a_remote_mount_hides_folder_markers_and_gives_503_while_it_is_down(server, s3, cloud, proxy):
    cloud.write("marker/", b"")
    cloud.write("key", b"x")
    mounted = mount(server, cloud.url, cloud.options)
    assert keys(s3, mounted) == ["key"]
    proxy.go_down()
    with unavailable(mounted):
        read(s3, mounted, "key")
    with unavailable(mounted):
        keys(s3, mounted)
    flags = [f"--option={key}={value}" for key, value in cloud.options.items()]
    assert "cannot be listed" in refusal(server, "add", new_name(), cloud.url, *flags)
    proxy.come_up()
    assert read(s3, mounted, "key") == b"x"


def test_a_folder_shows_only_its_own_regular_files(server, s3, folder, tmp_path):
    (tmp_path / "outside").write_bytes(b"private")
    folder.write("inside", b"public")
    (folder.root / "file-link").symlink_to(tmp_path / "outside")
    (folder.root / "folder-link").symlink_to(tmp_path)
    (folder.root / "inner-link").symlink_to("inside")
    os.mkfifo(folder.root / "pipe")
    mounted = mount(server, folder.url)
    assert keys(s3, mounted) == ["inside"]
    for key in (
        "file-link",
        "folder-link/outside",
        "inner-link",
        "pipe",
        "../outside",
        f"{tmp_path}/outside",
    ):
        with refused(404, "NoSuchKey"):
            read(s3, mounted, key)
    for prefix in ("folder-link/", "../", f"{tmp_path}/"):
        assert s3.list_objects_v2(Bucket=mounted, Prefix=prefix)["KeyCount"] == 0


def test_the_servers_own_folders_and_taken_names_are_refused(start, folder, tmp_path):
    disk = tmp_path / "disk"
    server = start(tiers={"infrequent": in_folder(disk).settings})
    (tmp_path / "link").symlink_to(server.data_dir)
    for path in (
        server.data_dir,
        server.data_dir / "meta",
        server.root,
        disk,
        tmp_path / "link",
        tmp_path / "no",
    ):
        assert refusal(server, "add", "mounted", f"file://{path}")
    assert refusal(server, "add", server.new_bucket(), folder.url)
    assert refusal(server, "remove", "data")
    assert server.cli_json("mount", "list") == []
    assert [each["Name"] for each in server.s3.list_buckets()["Buckets"]] == ["data"]


def test_only_an_administrator_mounts_and_a_policy_shares_the_mount(server, s3, folder, add_user):
    folder.write("key", b"shared")
    mounted = mount(server, folder.url)
    guest = add_user(flags=["--own-account"])
    calls = [("GET", "tiers"), ("GET", "mounts"), ("PUT", "mounts/mine"), ("DELETE", f"mounts/{mounted}")]
    for user in (guest, add_user(allow("s3:*"))):
        token = request_token(server, client_id=user.access_key, client_secret=user.secret_key).json()
        headers = {"Authorization": f"Bearer {token['access_token']}"}
        for method, path in calls:
            url = f"{server.url}/_nunatak/v1/{path}"
            reply = requests.request(method, url, json={"url": folder.url}, headers=headers, timeout=60)
            assert reply.status_code == 403, (method, path)
    with denied():
        read(guest.s3, mounted, "key")
    statement = allow("s3:GetObject", arn(f"{mounted}/*"), Principal={"AWS": guest.arn})
    s3.put_bucket_policy(Bucket=mounted, Policy=policy(statement))
    assert read(guest.s3, mounted, "key") == b"shared"


def test_a_table_names_a_mounted_file_and_so_holds_the_mount(server, s3, lake, folder):
    table = lake.create_table()
    append_each(table, [1])
    [original] = data_files(table)
    folder.write("twin.parquet", read(s3, lake.name, lake.key_of(original)))
    mounted = mount(server, folder.url)
    append_by_reference(table, f"s3://{mounted}/twin.parquet")
    assert ids_of(table) == [1, 1]
    assert "table" in refusal(server, "remove", mounted)
    lake.catalog.drop_table(table.name())
    server.cli("mount", "remove", mounted)
    assert list(folder.sizes()) == ["twin.parquet"]
