"""Notifications of what rules, aging and restores do."""

from tiers.calls import archiving, enable_versioning, put, restore, rule, set_archiving, set_rules, transition
from tiers.expect import becomes
from wire.webhook import Webhook

EVENTS = [
    "s3:LifecycleExpiration:*",
    "s3:LifecycleTransition",
    "s3:IntelligentTiering",
    "s3:ObjectRestore:*",
    "s3:ObjectRemoved:*",
]


def test_each_step_is_announced_under_its_own_name(start):
    with Webhook() as webhook:
        server = start(day="5ms", webhooks={"hook": {"url": webhook.url}})
        s3, bucket = server.s3, server.new_bucket()
        queue = {"QueueArn": "arn:aws:sqs:us-east-1:000000000000:hook", "Events": EVENTS}
        s3.put_bucket_notification_configuration(
            Bucket=bucket, NotificationConfiguration={"QueueConfigurations": [queue]}
        )
        enable_versioning(s3, bucket)
        set_archiving(s3, bucket, archiving())
        expire = rule("expires", Expiration={"Days": 1}, NoncurrentVersionExpiration={"NoncurrentDays": 1})
        set_rules(s3, bucket, expire, transition("STANDARD_IA", prefix="moves"))
        put(s3, bucket, "expires")
        put(s3, bucket, "moves")
        put(s3, bucket, "ages", "INTELLIGENT_TIERING")
        put(s3, bucket, "restored", "GLACIER")
        assert restore(s3, bucket, "restored", Days=1) == 202
        becomes(
            lambda: {(each["s3"]["object"]["key"], each["eventName"]) for each in webhook.records(bucket)},
            {
                ("expires", "LifecycleExpiration:DeleteMarkerCreated"),
                ("expires", "LifecycleExpiration:Delete"),
                ("moves", "LifecycleTransition"),
                ("ages", "IntelligentTiering"),
                ("restored", "ObjectRestore:Post"),
                ("restored", "ObjectRestore:Completed"),
                ("restored", "ObjectRestore:Delete"),
            },
        )
