from base64 import b64encode
from urllib.parse import quote

import requests

from harness.waiting import wait_until
from wire.client import RawClient
from wire.expect import refused
from wire.objects import noise, read
from wire.webhook import Webhook


def test_no_secret_reaches_the_most_detailed_log(new_server):
    secrets = {"webhook token": "webhook-bearer-token", "customer key": b64encode(noise(32)).decode()}
    with Webhook() as webhook:
        config = f'[webhooks.hook]\nurl = "{webhook.url}"\ntoken = "{secrets["webhook token"]}"\n'
        server = new_server(env={"NUNATAK_LOG": "trace"}, config=config)
        secrets["root key"] = server.secret_key
        secrets["user key"] = server.cli_json("user", "add", "logged")["secret_key"]
        secrets["chosen key"] = "chosen-secret-key-0123456789"
        server.cli(
            "user",
            "add",
            "chooser",
            "--access-key",
            "CHOSENACCESSKEY00001",
            "--secret-key",
            secrets["chosen key"],
        )

        keys = server.client("sts").get_session_token()["Credentials"]
        secrets |= {"session key": keys["SecretAccessKey"], "session token": keys["SessionToken"]}
        s3 = server.client(
            "s3",
            access_key=keys["AccessKeyId"],
            secret_key=keys["SecretAccessKey"],
            session_token=keys["SessionToken"],
        )
        s3.create_bucket(Bucket="logged")
        queue = {"QueueArn": "arn:aws:sqs:us-east-1:000000000000:hook", "Events": ["s3:ObjectCreated:*"]}
        s3.put_bucket_notification_configuration(
            Bucket="logged", NotificationConfiguration={"QueueConfigurations": [queue]}
        )
        customer = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": noise(32)}
        s3.put_object(Bucket="logged", Key="key", Body=b"x", **customer)
        assert read(s3, "logged", "key", **customer) == b"x"
        with refused(403):
            wrong = server.client(
                "s3", access_key=keys["AccessKeyId"], secret_key="wrong", session_token=keys["SessionToken"]
            )
            wrong.get_object(Bucket="logged", Key="key", **customer)

        raw = RawClient(server.port, keys["AccessKeyId"], keys["SecretAccessKey"])
        link = raw.presigned("GET", f"/logged?X-Amz-Security-Token={quote(keys['SessionToken'], safe='')}")
        secrets["presigned signature"] = link.target.rpartition("=")[2]
        assert raw.send(link).status == 200

        form = {
            "grant_type": "client_credentials",
            "client_id": server.access_key,
            "client_secret": server.secret_key,
        }
        bearer = requests.post(f"{server.url}/iceberg/v1/oauth/tokens", data=form, timeout=20).json()[
            "access_token"
        ]
        secrets["bearer token"] = bearer
        assert (
            raw.call_anonymously("GET", "/iceberg/v1/config", {"authorization": f"Bearer {bearer}"}).status
            == 200
        )

        wait_until(lambda: webhook.records("logged"), "the event", timeout=30)
        server.stop()

    log = server.log_text()
    assert "/logged/key" in log, "requests must be logged, or this test shows nothing"
    assert [name for name, secret in secrets.items() if secret in log or quote(secret, safe="") in log] == []
