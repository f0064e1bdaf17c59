"""Pulls, replicas, backups and mounts that go beyond a limit."""

import json
import uuid
from typing import Any

from harness.protocols import ACCOUNT
from harness.waiting import wait_until
from harness.warehouse import NAMESPACE
from limits.bombs import objects
from limits.caps import MIB
from limits.peers import repeating_peer, silent_peer
from limits.request_cases import document, numbered
from limits.trial import BUCKET, REMOTE, Case, Trial

RULE = (
    "<Rule><ID>{0}</ID><Prefix>{0}/</Prefix><Status>Enabled</Status>"
    "<Destination><Bucket>arn:aws:s3:::copy</Bucket></Destination></Rule>"
)


def pull_from(trial: Trial, endpoint: str) -> dict[str, Any]:
    return {"catalog": "rest", "endpoint": endpoint, "region": "us-east-1", "bucket": trial.lake.name}


def pull_to_its_end(trial: Trial, endpoint: str, **members: Any) -> str:
    """Gives the path of its report."""
    path = f"pulls/{trial.fetch('POST', 'pulls', pull_from(trial, endpoint) | members)['id']}"
    wait_until(lambda: trial.fetch("GET", path)["finished"], "the pull", timeout=280, interval=0)
    return path


def pull_answered_with(trial: Trial, *pieces: bytes) -> str:
    with repeating_peer(pieces) as url:
        return trial.own("GET", pull_to_its_end(trial, url))


def five_pulls(trial: Trial) -> str:
    with silent_peer() as url:
        running = [trial.fetch("POST", "pulls", pull_from(trial, url))["id"] for _ in range(4)]
        answer = trial.own("POST", "pulls", pull_from(trial, url))
        for each in running:
            trial.fetch("DELETE", f"pulls/{each}")
    return answer


def oldest_of_33_reports(trial: Trial) -> str:
    with repeating_peer([b"{}"], 404) as url:
        paths = [pull_to_its_end(trial, url) for _ in range(33)]
    trial.fetch("GET", paths[1])
    return trial.own("GET", paths[0])


def opening(trial: Trial) -> dict[str, Any]:
    source = str(uuid.uuid4())
    return {
        "bucket": trial.lake.arn,
        "namespace": [NAMESPACE],
        "name": f"replica{source[:8]}",
        "source_id": source,
        "source_arn": f"{trial.lake.arn}/table/{source}",
        "source_location": "s3://elsewhere/table",
        "serial": 1,
    }


def to_new_replica(trial: Trial, method: str, subject: str, body: Any) -> str:
    return trial.own(
        method, f"replicas/{trial.fetch('POST', 'replicas', opening(trial))['id']}/{subject}", body
    )


def heavy_outline(trial: Trial) -> str:
    outline = f'{{"extra": {objects(2_000_000)}}}'
    landing = {"token": "a", "serial": 1, "outline": outline, "snapshot_ids": [], "logged_files": 0}
    return to_new_replica(trial, "PUT", "state", landing)


def vast_file(trial: Trial) -> str:
    replica = trial.fetch("POST", "replicas", opening(trial))
    query = f"path={replica['location']}/data/a&size={(5 << 40) + 1}&encrypted=false"
    return trial.own("PUT", f"replicas/{replica['id']}/file?{query}")


def replication_rules(trial: Trial, rules: str) -> str:
    role = f"<Role>arn:aws:iam::{ACCOUNT}:role/{REMOTE}</Role>"
    return document(trial, "?replication", "ReplicationConfiguration", role + rules)


def backup_step(trial: Trial, step: str, **members: Any) -> str:
    return trial.own("POST", "backup", {"step": step} | members)


def begin_backup(trial: Trial, destination: str) -> str:
    return backup_step(trial, "begin", destination=destination, replaces=False, with_keys=False)


def hold_of(answer: str) -> Any:
    return json.loads(answer.removeprefix("200 "))["hold"]


def nine_backups(trial: Trial) -> str:
    *begun, refusal = [begin_backup(trial, f"place{number}") for number in range(9)]
    for answer in begun:
        backup_step(trial, "end", hold=hold_of(answer))
    return refusal


def too_many_pieces(trial: Trial) -> str:
    hold = hold_of(begin_backup(trial, "pieces"))
    body = trial.fetch("POST", "backup", {"step": "bodies", "hold": hold, "after": ""})["bodies"][0]
    answer = backup_step(trial, "pieces", hold=hold, pieces=[[body, 0]] * 16_385)
    backup_step(trial, "end", hold=hold)
    return answer


def copy_from_a_mount(trial: Trial) -> str:
    """The file is all holes, and takes no space."""
    folder = trial.server.root / "mounted"
    folder.mkdir()
    with (folder / "vast").open("wb") as file:
        file.truncate(5 * 1024 * MIB + 1)
    trial.fetch("PUT", "mounts/mounted", {"url": folder.as_uri(), "options": {}})
    return trial.aws("s3", "copy_object", Bucket=BUCKET, Key="copy", CopySource="mounted/vast")


PULLED = "A pulled reply, metadata file, list, manifest or position delete file"
SENT = "A manifest list, manifest or position delete file; the metadata that a pass sends"
ASKED = "A source's request to open a replica; its question about held files"
ENDLESS_PAGE = b'{"namespaces": [], "next-page-token": "more"}'

CASES = [
    Case(
        PULLED, "200.*over 256 MiB", lambda t: pull_answered_with(t, *[b" " * MIB] * 4096), 800, is_long=True
    ),
    Case(PULLED, "200.*too many values", lambda t: pull_answered_with(t, objects(2_000_000).encode())),
    Case(
        "A listing of the source's catalog",
        "200.*over 10000 pages",
        lambda t: pull_answered_with(t, ENDLESS_PAGE),
        is_long=True,
    ),
    Case("Running pulls; remembered reports", "409.*4 pulls", five_pulls),
    Case("Running pulls; remembered reports", "404", oldest_of_33_reports),
    Case(SENT, "400.*too many values", heavy_outline, 128),
    Case(
        SENT,
        "400.*268435456",
        lambda t: to_new_replica(t, "PUT", "state", bytes(256 * MIB + 1)),
        is_long=True,
    ),
    Case(ASKED, "400.*32768", lambda t: t.own("POST", "replicas", opening(t) | {"name": "a" * 32_768})),
    Case(ASKED, "400.*1000 files", lambda t: to_new_replica(t, "POST", "held", ["a"] * 1001)),
    Case("A file that is sent", "400.*TiB", vast_file),
    Case(
        "Replication rules", "400.*MalformedXML.*1000", lambda t: replication_rules(t, numbered(RULE, 1001))
    ),
    Case(
        "Replication rules",
        "400.*InvalidArgument.*255",
        lambda t: replication_rules(t, RULE.format("a" * 256)),
    ),
    Case("Backups that read rows at once", "409.*8 backups", nine_backups),
    Case("One answer to a backup command", "400.*16384 pieces", too_many_pieces, 128),
    Case("One copy or part copy", "400.*InvalidRequest", copy_from_a_mount),
]
