from datetime import UTC, datetime, timedelta

import pytest

from harness.server import Server
from harness.waiting import wait_until
from wire.digests import etag
from wire.expect import refused
from wire.objects import put_in_parts
from wire.webhook import Webhook

QUEUE = "arn:aws:sqs:us-east-1:000000000000:hook"
EVERYTHING = ["s3:ObjectCreated:*", "s3:ObjectRemoved:*"]


def config_for(webhook):
    return f'[webhooks.hook]\nurl = "{webhook.url}"\ntoken = "hook-token"\n'


@pytest.fixture(scope="module")
def webhook():
    with Webhook() as webhook:
        yield webhook


@pytest.fixture(scope="module")
def s3(webhook, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("notifying"), config=config_for(webhook)) as server:
        yield server.client("s3")


def subscribe(s3, bucket, events=EVERYTHING, **extra):
    queues = [{"Id": "rule", "QueueArn": QUEUE, "Events": events, **extra}]
    s3.put_bucket_notification_configuration(
        Bucket=bucket, NotificationConfiguration={"QueueConfigurations": queues}
    )
    return queues


def received(webhook, bucket, count):
    """The first `count` distinct events, in the order of their sequencers."""

    def distinct():
        records = webhook.records(bucket)
        return {(int(each["s3"]["object"]["sequencer"], 16), *summary(each)): each for each in records}

    wait_until(lambda: len(distinct()) >= count, f"{count} events", timeout=60)
    return [record for _, record in sorted(distinct().items())]


def summary(record):
    return record["eventName"], record["s3"]["object"]["key"]


def test_a_record_has_awss_shape(s3, bucket, webhook):
    subscribe(s3, bucket)
    s3.put_object(Bucket=bucket, Key="a b+c", Body=b"hello")
    [record] = received(webhook, bucket, 1)
    assert summary(record) == ("ObjectCreated:Put", "a+b%2Bc")
    assert (record["eventSource"], record["awsRegion"], record["eventVersion"][:2]) == (
        "aws:s3",
        "us-east-1",
        "2.",
    )
    assert abs(datetime.fromisoformat(record["eventTime"]) - datetime.now(UTC)) < timedelta(minutes=2)
    assert (record["s3"]["configurationId"], record["s3"]["bucket"]["arn"]) == (
        "rule",
        f"arn:aws:s3:::{bucket}",
    )
    assert (record["s3"]["object"]["size"], record["s3"]["object"]["eTag"]) == (5, etag(b"hello").strip('"'))
    assert webhook.deliveries[-1].authorization == "Bearer hook-token"


def test_each_kind_of_change_has_its_event_and_sequencers_order_them(s3, bucket, webhook):
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    subscribe(s3, bucket)
    names = {"Bucket": bucket, "Key": "key"}
    changes = [
        ("ObjectCreated:Put", s3.put_object(**names, Body=b"x")),
        ("ObjectCreated:Copy", s3.copy_object(**names, CopySource=names, MetadataDirective="REPLACE")),
        ("ObjectCreated:CompleteMultipartUpload", put_in_parts(s3, bucket, "key", [b"x"])),
        ("ObjectRemoved:DeleteMarkerCreated", s3.delete_object(**names)),
    ]
    first = {"Key": "key", "VersionId": changes[0][1]["VersionId"]}
    s3.delete_objects(Bucket=bucket, Delete={"Objects": [first]})
    changes.append(("ObjectRemoved:Delete", first))
    found = [(each["eventName"], each["s3"]["object"]["versionId"]) for each in received(webhook, bucket, 5)]
    assert found == [(event, reply["VersionId"]) for event, reply in changes]


def test_only_successful_changes_that_match_the_rule_are_sent(s3, bucket, webhook):
    rules = [{"Name": "prefix", "Value": "in/"}, {"Name": "suffix", "Value": ".csv"}]
    subscribe(s3, bucket, ["s3:ObjectCreated:Put"], Filter={"Key": {"FilterRules": rules}})
    for key in ("out/a.csv", "in/a.txt", "in/a.csv"):
        s3.put_object(Bucket=bucket, Key=key, Body=b"x")
    with refused(412):
        s3.put_object(Bucket=bucket, Key="in/a.csv", Body=b"y", IfNoneMatch="*")
    s3.copy_object(Bucket=bucket, Key="in/copy.csv", CopySource=f"{bucket}/in/a.csv")
    s3.delete_object(Bucket=bucket, Key="in/a.csv")
    s3.put_object(Bucket=bucket, Key="in/last.csv", Body=b"x")
    found = [each["s3"]["object"]["key"].replace("%2F", "/") for each in received(webhook, bucket, 2)]
    assert found == ["in/a.csv", "in/last.csv"]


def test_the_configuration_is_read_back_and_cleared(s3, bucket):
    queues = subscribe(s3, bucket)
    assert s3.get_bucket_notification_configuration(Bucket=bucket)["QueueConfigurations"] == queues
    s3.put_bucket_notification_configuration(Bucket=bucket, NotificationConfiguration={})
    assert "QueueConfigurations" not in s3.get_bucket_notification_configuration(Bucket=bucket)


@pytest.mark.parametrize(
    ("kind", "target"),
    [
        ("TopicConfigurations", {"TopicArn": "arn:aws:sns:us-east-1:000000000000:hook"}),
        (
            "LambdaFunctionConfigurations",
            {"LambdaFunctionArn": "arn:aws:lambda:us-east-1:000000000000:function:hook"},
        ),
    ],
)
def test_topics_and_functions_name_webhooks_too(s3, bucket, webhook, kind, target):
    rules = [{"Id": "rule", "Events": EVERYTHING, **target}]
    s3.put_bucket_notification_configuration(Bucket=bucket, NotificationConfiguration={kind: rules})
    assert s3.get_bucket_notification_configuration(Bucket=bucket)[kind] == rules
    s3.put_object(Bucket=bucket, Key="key", Body=b"x")
    assert summary(received(webhook, bucket, 1)[0]) == ("ObjectCreated:Put", "key")


@pytest.mark.parametrize("wrong", [{"QueueArn": f"{QUEUE}-unknown"}, {"events": ["s3:ObjectMelted:*"]}])
def test_an_unknown_webhook_or_event_is_refused(s3, bucket, wrong):
    with refused(400, "InvalidArgument"):
        subscribe(s3, bucket, **wrong)


@pytest.mark.parametrize("crash", [False, True], ids=["running", "killed"])
def test_events_are_retried_until_the_webhook_accepts_them(new_server, crash):
    with Webhook() as webhook:
        webhook.status = 503
        server = new_server(config=config_for(webhook))
        s3 = server.client("s3")
        s3.create_bucket(Bucket="events")
        subscribe(s3, "events")
        s3.put_object(Bucket="events", Key="0", Body=b"x")
        wait_until(lambda: webhook.records("events", 503), "a refused delivery", timeout=30)
        for key in "1234":
            s3.put_object(Bucket="events", Key=key, Body=b"x")
        if crash:
            server.kill()
        webhook.status = 200
        if crash:
            server.start()
        assert sorted(summary(each)[1] for each in received(webhook, "events", 5)) == list("01234")
        server.stop()


def test_a_refused_event_holds_up_no_other_and_is_sent_again(s3, bucket, webhook):
    subscribe(s3, bucket)
    webhook.refuses.add("refused")
    for key in ("refused", "later"):
        s3.put_object(Bucket=bucket, Key=key, Body=b"x")
    wait_until(lambda: webhook.records(bucket), "the later event", timeout=30, interval=0.02)
    webhook.refuses.clear()
    wait_until(lambda: len(webhook.records(bucket)) == 2, "the refused event", timeout=30, interval=0.02)
    later, first = (record["s3"]["object"] for record in webhook.records(bucket))
    assert (first["key"], later["key"]) == ("refused", "later") and first["sequencer"] < later["sequencer"]
