"""What rules do to current versions and uploads.

What must stay is written before what must go, so that its turn has come when the other is gone.
"""

import time
from datetime import UTC, datetime

from tiers.calls import BODY, FOREVER, classes, put, rule, set_rules, transition
from tiers.expect import becomes
from wire.objects import Upload, keys, read

SOON = {"Days": 1}


def test_every_kind_of_filter_selects_what_expires(server, s3, bucket):
    red, round_ = {"Key": "colour", "Value": "red"}, {"Key": "shape", "Value": "round"}
    both = "colour=red&shape=round"
    sizes = {"ObjectSizeGreaterThan": 10, "ObjectSizeLessThan": 20}
    filters = [
        {"Prefix": "prefix/"},
        {"Tag": {"Key": "state", "Value": "done"}},
        {"ObjectSizeGreaterThan": 100},
        {"ObjectSizeLessThan": 2},
        {"And": {"Prefix": "all/", "Tags": [red, round_], **sizes}},
    ]
    stay = {
        "prefix": (5, ""),
        "disabled/a": (5, ""),
        "other tag": (5, "state=open"),
        "not greater": (100, ""),
        "not less": (2, ""),
        "all/one tag": (15, "colour=red"),
        "all/too small": (10, both),
        "all/too large": (20, both),
        "outside all": (15, both),
    }
    go = {
        "prefix/a": (5, ""),
        "older/a": (5, ""),
        "tag": (5, "state=done&more=1"),
        "greater": (101, ""),
        "less": (1, ""),
        "all/a": (15, both),
    }
    set_rules(
        s3,
        bucket,
        *(rule(Filter=each, Expiration=SOON) for each in filters),
        rule("disabled/", Status="Disabled", Expiration=SOON),
        {"Status": "Enabled", "Prefix": "older/", "Expiration": SOON},
    )
    for key, (size, tags) in (stay | go).items():
        put(s3, bucket, key, Body=bytes(size), Tagging=tags)
    becomes(lambda: keys(s3, bucket), sorted(stay))

    done = {"TagSet": [{"Key": "state", "Value": "done"}]}
    s3.put_object_tagging(Bucket=bucket, Key="other tag", Tagging=done)
    becomes(lambda: keys(s3, bucket), sorted(stay.keys() - {"other tag"}))


def test_new_rules_reach_old_objects_and_dates_are_real_time(s3, bucket):
    for key in ("future", "past", "past-too"):
        put(s3, bucket, key)
    set_rules(
        s3,
        bucket,
        rule("future", Expiration={"Date": datetime(2100, 1, 1, tzinfo=UTC)}),
        rule("past", Expiration={"Date": datetime(2020, 1, 1, tzinfo=UTC)}),
    )
    becomes(lambda: keys(s3, bucket), ["future"])


def test_a_rule_waits_for_its_days_and_survives_a_crash(start):
    server = start(day="100ms")
    s3, bucket = server.s3, server.new_bucket()
    set_rules(s3, bucket, transition("STANDARD_IA", 1, Expiration={"Days": 15}))
    written = time.time()
    put(s3, bucket, "key")
    server.kill()
    server.start()
    becomes(lambda: keys(s3, bucket), [])
    assert time.time() - written >= 1.5
    server.wait_for_no_copies()


def test_deleted_rules_do_nothing_more(start):
    server = start()
    s3, spared, ruled = server.s3, server.new_bucket("spared"), server.new_bucket("ruled")
    for bucket in (spared, ruled):
        set_rules(s3, bucket, rule(Expiration=SOON))
        put(s3, bucket, "key")
    s3.delete_bucket_lifecycle(Bucket=spared)
    server.set_day("10ms")
    becomes(lambda: keys(s3, ruled), [])
    server.settle()
    assert keys(s3, spared) == ["key"]


def test_transitions_only_go_down_the_coldest_wins_and_expiry_beats_them(server, s3, bucket):
    put(s3, bucket, "up", "GLACIER_IR")
    before = put(s3, bucket, "down", Metadata={"kept": "yes"})
    modified = s3.head_object(Bucket=bucket, Key="down")["LastModified"]
    for key in ("coldest", "expired"):
        put(s3, bucket, key)
    set_rules(
        s3,
        bucket,
        transition("STANDARD_IA", 0),
        transition("DEEP_ARCHIVE", prefix="coldest"),
        transition("GLACIER", prefix="coldest"),
        transition("GLACIER", 1, prefix="expired", Expiration=SOON),
    )
    becomes(
        lambda: classes(s3, bucket), {"up": "GLACIER_IR", "down": "STANDARD_IA", "coldest": "DEEP_ARCHIVE"}
    )
    server.wait_for_spread(bucket, infrequent=1, archive_instant=1, deep_archive=1)
    head = s3.head_object(Bucket=bucket, Key="down")
    assert (head["ETag"], head["LastModified"], head["Metadata"]) == (
        before["ETag"],
        modified,
        {"kept": "yes"},
    )
    assert read(s3, bucket, "down") == BODY


def test_small_objects_transition_only_when_asked(s3, bucket):
    for key in ("archive", "infrequent", "sized"):
        put(s3, bucket, key, Body=b"small")
    sized = {"And": {"Prefix": "sized", "ObjectSizeGreaterThan": 1}}
    rules = [
        transition("GLACIER", prefix="archive"),
        transition("STANDARD_IA", prefix="infrequent"),
        transition("STANDARD_IA", Filter=sized),
    ]
    set_rules(s3, bucket, *rules)
    expected = {"archive": "STANDARD", "infrequent": "STANDARD", "sized": "STANDARD_IA"}
    becomes(lambda: classes(s3, bucket), expected)
    set_rules(s3, bucket, *rules, TransitionDefaultMinimumObjectSize="varies_by_storage_class")
    becomes(lambda: classes(s3, bucket), expected | {"archive": "GLACIER"})
    stored = s3.get_bucket_lifecycle_configuration(Bucket=bucket)
    assert stored["TransitionDefaultMinimumObjectSize"] == "varies_by_storage_class"


def test_abandoned_uploads_are_aborted_and_their_parts_freed(start):
    server = start(day="100ms")
    s3, bucket = server.s3, server.new_bucket()
    Upload(s3, bucket, "kept")
    Upload(s3, bucket, "young")
    Upload(s3, bucket, "tmp/before").add(BODY)
    set_rules(
        s3,
        bucket,
        rule("tmp/", AbortIncompleteMultipartUpload={"DaysAfterInitiation": 1}),
        rule("young", AbortIncompleteMultipartUpload={"DaysAfterInitiation": FOREVER}),
    )
    Upload(s3, bucket, "tmp/after")
    becomes(
        lambda: [each["Key"] for each in s3.list_multipart_uploads(Bucket=bucket)["Uploads"]],
        ["kept", "young"],
    )
    server.wait_for_no_copies()


def test_a_pass_examines_only_the_keys_that_are_due(start):
    server = start(day="100ms")
    s3, bucket = server.s3, server.new_bucket()
    set_rules(s3, bucket, rule(Expiration={"Days": FOREVER}), rule("due/", Expiration=SOON))
    server.settle()
    for key in [f"later/{number}" for number in range(50)] + ["due/a", "due/b", "due/c"]:
        put(s3, bucket, key, Body=b"x")
    server.wait_for_spread(bucket, hot=50)
    becomes(lambda: server.report()["aging"]["examined"], 3)
