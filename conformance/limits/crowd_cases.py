"""More work than one turn, batch or page takes. All of it is done, or what is left out is counted."""

import io
import json
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from harness.protocols import TABLES, object_at
from harness.waiting import wait_until
from harness.warehouse import Warehouse
from limits import bombs
from limits.peer_cases import pull_to_its_end
from limits.trial import BUCKET, Case, Trial
from maintenance.table import Table


def at_once(count: int, attempt: Callable[[int], str]) -> str:
    """How many got each status, and then the worst answer."""
    with ThreadPoolExecutor(count) as pool:
        answers = list(pool.map(attempt, range(count)))
    return f"{dict(Counter(answer[:3] for answer in answers))} {max(answers)}"


def parquet_of(**columns: list[int]) -> bytes:
    pq.write_table(pa.table(columns), sink := io.BytesIO())
    return sink.getvalue()


def commits_to_one_table(trial: Trial) -> str:
    trial.lake.create_table(name := f"t{uuid.uuid4().hex}")

    def commit(number: int) -> str:
        update = {"action": "set-properties", "updates": {f"crowd{number}": "a"}}
        return trial.rest(f"{TABLES}/{name}", {"requirements": [], "updates": [update]})

    outcome = at_once(100, commit)
    properties = trial.lake.rest.get(f"{TABLES}/{name}")["metadata"]["properties"]
    return f"{sum(key.startswith('crowd') for key in properties)} {outcome}"


def large_loads_into_one_table(trial: Trial) -> str:
    name, body = trial.new_name(), b'{"a": "%s"}\n' % (b"v" * 1024) * 1025
    outcome = at_once(4, lambda _: trial.own("POST", f"tables/{name}/rows", body))
    return f"{len(trial.lake.catalog.load_table(name.split('.', 1)[1]).snapshots())} {outcome}"


def previews(trial: Trial) -> str:
    key = trial.store(parquet_of(a=list(range(1000)))).rpartition("/")[2]
    return at_once(16, lambda _: trial.own("GET", f"preview?bucket={BUCKET}&key={key}"))


def partitioned_table(trial: Trial, partitions: int) -> str:
    name, rows = trial.new_name(), "\n".join(f'{{"a": {number}}}' for number in range(partitions))
    trial.fetch("POST", f"tables/{name}/rows?partition_by=a", rows.encode())
    return name


def listed_partitions(trial: Trial) -> str:
    survey = trial.fetch("GET", f"tables/{partitioned_table(trial, 501)}/files")
    return f"{len(survey['partitions'])} of {survey['partition_count']}"


def rejections(trial: Trial) -> str:
    files = {f"{number}.parquet": b"PAR1 damaged PAR1" for number in range(21)}
    summary = json.loads(trial.import_files(files, dry_run=True).removeprefix("200 "))
    return f"{len(summary['rejections'])} of {summary['rejected']}"


def vast_import(trial: Trial) -> str:
    name, file = trial.new_name(), parquet_of(a=[1])
    answer = trial.import_files({f"{number}.parquet": file for number in range(10_001)}, name)
    assert '"imported":10001' in answer, answer
    table = trial.lake.catalog.load_table(name.split(".", 1)[1])
    entries = sorted(each.added_files_count or 0 for each in table.snapshots()[-1].manifests(table.io))
    page = trial.fetch("GET", f"tables/{name}/imports?page_size=5000")["sources"]
    return f"{len(table.snapshots())} commits, {entries} entries, a page of {len(page)}"


def source_folders(trial: Trial) -> str:
    """The rows that a client with vended keys reads."""
    name = trial.new_name()
    for _ in range(17):
        assert '"imported":1' in trial.import_files({"a.parquet": parquet_of(a=[1])}, name)
    return str(len(trial.lake.catalog.load_table(name.split(".", 1)[1]).scan().to_arrow()))


def resend_an_old_swap(trial: Trial) -> str:
    """Whether the 64th swap from the end is recognised, and then the 65th."""
    lake, name = trial.lake, f"t{uuid.uuid4().hex}"
    table, swaps = lake.create_table(name), []
    token = lake.s3tables.get_table(**lake.address(name))["versionToken"]
    for number in range(65):
        location = f"{table.location()}/metadata/{number}.metadata.json"
        lake.s3.put_object(**object_at(location), Body=table.metadata.model_dump_json().encode())
        swaps.append(lake.address(name) | {"versionToken": token, "metadataLocation": location})
        token = lake.s3tables.update_table_metadata_location(**swaps[-1])["versionToken"]
    return " ".join(trial.aws("s3tables", "update_table_metadata_location", **swaps[n])[:3] for n in (1, 0))


def check_tables_without_their_files(trial: Trial, tables: int) -> str:
    for _ in range(tables):
        name = partitioned_table(trial, 101).split(".", 1)[1]
        for task in trial.lake.catalog.load_table(name).scan().plan_files():
            trial.fetch("POST", "force-delete", {"path": task.file.file_path})
    number = trial.fetch("POST", "check")["number"]
    wait_until(lambda: (trial.fetch("GET", "check")["last"] or {}).get("number") == number, "the check")
    report = trial.fetch("GET", "check")["last"]
    return f"{len(report['findings'])} of {report['damaged'] + report['unreadable']}"


def target_size(trial: Trial, wanted: int) -> str:
    table = Table.create(trial.lake, f"t{uuid.uuid4().hex}")
    table.set_properties({"write.target-file-size-bytes": str(wanted)})
    return str(trial.fetch("GET", f"tables/{table.full_name}/files")["target_bytes"])


def job_history(trial: Trial) -> str:
    table = Table.create(trial.lake, f"t{uuid.uuid4().hex}")
    for number in range(101):
        table.append_each([number, number])
        trial.fetch("POST", f"tables/{table.full_name}/maintain", {})
    return str(len(trial.fetch("GET", f"tables/{table.full_name}/jobs")["history"]))


def expire_many_snapshots(trial: Trial) -> str:
    name = trial.new_name()
    for _ in range(1003):
        trial.fetch("POST", f"tables/{name}/rows?mode=overwrite", b'{"a": 1}')
    table = Table(trial.lake, name.rpartition(".")[2])
    table.set_properties({"history.expire.max-snapshot-age-ms": "1"})
    trial.fetch("POST", f"tables/{name}/maintain", {})
    return str(len(table.load().snapshots))


def pull_many_files(trial: Trial) -> str:
    name, copy = partitioned_table(trial, 40).split(".", 1)[1], Warehouse(trial.server)
    token = trial.lake.rest.headers["Authorization"].removeprefix("Bearer ")
    source = {"warehouse": trial.lake.name, "token": token, "tables": [name], "s3_endpoint": trial.server.url}
    pull_to_its_end(trial, f"{trial.server.url}/iceberg", **source, bucket=copy.name)
    return str(len(copy.catalog.load_table(name).scan().to_arrow()))


def many_buckets(trial: Trial) -> str:
    names = [f"/many-{number}" for number in range(1100)]
    answers = [trial.raw.call(method, name).status for method in ("PUT", "HEAD") for name in names]
    return " ".join(map(str, set(answers)))


Long = partial(Case, is_long=True)

CASES = [
    Case("Commits to a table that share a metadata file", "100 {'200': 100}", commits_to_one_table),
    Case(
        "Table files being parsed",
        "400.*take no bytes",
        lambda t: t.commit_lists_at_once(bombs.list_of_nulls(), 12),
    ),
    Case("Loads at work", "{'200': 12}", lambda t: at_once(12, lambda _: t.load(b'{"a": 1}')), 128),
    Case("Input that can share a commit", "4 {'200': 4}", large_loads_into_one_table, 128),
    Case("Previews, samples and surveys of tables at once", "{'200': 16}", previews),
    Case(
        "Dry runs and health checks",
        "{'200': 8}",
        lambda t: at_once(
            8, lambda _: t.own("POST", f"tables/{t.lake.full_name()}/maintain", {"dry_run": True})
        ),
    ),
    Case(
        "Calls of `eval` at once",
        "{'200': 8}",
        lambda t: at_once(8, lambda _: t.own("POST", "plugins/geohash/eval", {"arguments": [1, 2, 3]})),
        128,
    ),
    Case("Page of an import's list; rejections in its summary", "20 of 21$", rejections),
    Long("Partitions listed", "500 of 501$", listed_partitions, 400),
    Long(
        "Files in an import's commit",
        r"2 commits, \[1, 5000, 5000\] entries, a page of 1000$",
        vast_import,
        400,
        also=(
            "Entries in a written manifest",
            "Footers being read",
            "Files sampled for a new table",
            "Pins of one commit, deletes of one clean-up",
        ),
    ),
    Long("Source folders named with vended keys", "17$", source_folders),
    Long("Pointer swaps remembered for resends", "200 409$", resend_an_old_swap),
    Long("Faults of one table", "100 of 100$", lambda t: check_tables_without_their_files(t, 1), 200),
    Long("Findings of a check", "1000 of 1100$", lambda t: check_tables_without_their_files(t, 11), 200),
    Case("Target file size from a table property", "1024$", lambda t: target_size(t, 1)),
    Case("Target file size from a table property", f"{4 << 30}$", lambda t: target_size(t, 1 << 50)),
    Long("Runs in a table's history of jobs", "100$", job_history, 200),
    Long("Snapshots expired in one commit", "1$", expire_many_snapshots, 400),
    Case("Pulled files in flight", "40$", pull_many_files, 128),
    Long("Parsed records", "200$", many_buckets),
]
