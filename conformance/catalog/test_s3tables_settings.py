"""Policies, tags and metrics configuration in the S3 Tables API."""

import json

import pytest

from harness.protocols import outcome_of
from harness.table_contents import append_each, ids_of
from wire.expect import refused, status_of
from wire.policies import allow, deny, policy


@pytest.fixture
def api(lake):
    return lake.s3tables


@pytest.mark.parametrize("subject", ["table_bucket", "table"])
def test_a_policy_is_stored_checked_and_deleted(lake, api, subject):
    lake.create_table()
    address = lake.address() if subject == "table" else {"tableBucketARN": lake.arn}
    put, get, delete = (getattr(api, f"{verb}_{subject}_policy") for verb in ("put", "get", "delete"))
    document = policy(allow("s3tables:GetTable", f"{lake.arn}/table/*", Principal={"AWS": "111111111111"}))
    put(**address, resourcePolicy=document)
    for malformed in ("{not json", policy(allow("s3tables:GetTable", Effect="Perhaps", Principal="*"))):
        with refused(400, "BadRequestException"):
            put(**address, resourcePolicy=malformed)
    assert json.loads(get(**address)["resourcePolicy"]) == json.loads(document)
    delete(**address)
    with refused(404, "NotFoundException"):
        get(**address)


def test_a_table_policy_opens_one_table_and_follows_its_rename(lake, api, add_caller):
    append_each(lake.create_table("before"), [1])
    lake.create_table("other")
    guest = add_caller()
    arn = api.get_table(**lake.address("before"))["tableARN"]
    document = policy(allow("s3tables:Get*", arn, Principal={"AWS": guest.user.arn}))
    api.put_table_policy(**lake.address("before"), resourcePolicy=document)
    api.rename_table(**lake.address("before"), newName="events")
    assert ids_of(guest.load("s3tables")) == [1]
    assert status_of(guest.s3tables.get_table, **lake.address("other")) == 403
    assert status_of(guest.s3tables.delete_table, **lake.address()) == 403


def test_a_bucket_policy_shares_tables_with_another_account(lake, api, add_caller):
    append_each(lake.create_table(), [1])
    guest = add_caller(flags=["--own-account"])
    assert outcome_of(guest.s3tables.get_table, **lake.address()).verdict == "denied"
    statement = allow("s3tables:Get*", [lake.arn, f"{lake.arn}/table/*"], Principal={"AWS": guest.user.arn})
    api.put_table_bucket_policy(tableBucketARN=lake.arn, resourcePolicy=policy(statement))
    assert ids_of(guest.load("s3tables")) == [1]
    assert outcome_of(guest.s3tables.delete_table, **lake.address()).verdict == "denied"


def test_a_bucket_policy_cannot_lock_out_its_owner(lake, api):
    document = policy(deny("s3tables:*", [lake.arn, f"{lake.arn}/*"], Principal="*"))
    api.put_table_bucket_policy(tableBucketARN=lake.arn, resourcePolicy=document)
    assert status_of(api.list_namespaces, tableBucketARN=lake.arn) == 403
    api.delete_table_bucket_policy(tableBucketARN=lake.arn)
    assert status_of(api.list_namespaces, tableBucketARN=lake.arn) == 200


def test_tags_are_given_at_creation_merged_and_removed(lake, api):
    tags = {"team": "ice", "cost centre": "7"}
    for arn in (
        api.create_table_bucket(name=f"{lake.name}-tagged", tags=tags)["arn"],
        api.create_table(**lake.address(), format="ICEBERG", tags=tags)["tableARN"],
    ):
        assert api.list_tags_for_resource(resourceArn=arn)["tags"] == tags
        api.tag_resource(resourceArn=arn, tags={"team": "rock", "tier": "gold"})
        api.untag_resource(resourceArn=arn, tagKeys=["cost centre", "tier"])
        with refused(400, "BadRequestException"):
            api.tag_resource(resourceArn=arn, tags={f"key-{number}": "" for number in range(50)})
        assert api.list_tags_for_resource(resourceArn=arn)["tags"] == {"team": "rock"}
    with refused(404, "NotFoundException"):
        api.list_tags_for_resource(resourceArn=f"{lake.arn}-missing")


def test_a_new_table_inherits_nothing_from_a_deleted_one_of_its_name(lake, api):
    arn = api.create_table(**lake.address(), format="ICEBERG", tags={"team": "ice"})["tableARN"]
    document = policy(allow("s3tables:GetTable", arn, Principal={"AWS": "111111111111"}))
    api.put_table_policy(**lake.address(), resourcePolicy=document)
    api.delete_table(**lake.address())
    arn = api.create_table(**lake.address(), format="ICEBERG")["tableARN"]
    assert not api.list_tags_for_resource(resourceArn=arn).get("tags")
    assert status_of(api.get_table_policy, **lake.address()) == 404


def test_the_metrics_configuration_is_set_and_deleted(lake, api):
    bucket = {"tableBucketARN": lake.arn}
    api.put_table_bucket_metrics_configuration(**bucket)
    described = api.get_table_bucket_metrics_configuration(**bucket)
    assert described["tableBucketARN"] == lake.arn
    assert described["id"]
    api.delete_table_bucket_metrics_configuration(**bucket)
    with refused(404, "NotFoundException"):
        api.get_table_bucket_metrics_configuration(**bucket)
