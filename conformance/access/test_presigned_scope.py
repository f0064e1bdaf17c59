from datetime import UTC, datetime, timedelta

from wire.client import RawClient, target_of


def test_a_version_2_url_does_not_stretch_to_a_subresource_that_it_does_not_sign(server, s3, bucket):
    names = {"Bucket": f"{bucket}-locked", "Key": "key"}
    s3.create_bucket(Bucket=names["Bucket"], ObjectLockEnabledForBucket=True)
    until = datetime.now(UTC) + timedelta(hours=1)
    s3.put_object(**names, Body=b"stored", ObjectLockMode="GOVERNANCE", ObjectLockRetainUntilDate=until)
    target = target_of(
        server.client("s3", signature_version="s3").generate_presigned_url("get_object", names)
    )
    raw = RawClient(server.port, "", "")
    assert raw.call_anonymously("GET", target).body == b"stored"
    assert raw.call_anonymously("GET", f"{target}&retention").status == 403
