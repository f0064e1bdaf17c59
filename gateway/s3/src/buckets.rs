//! Creating, finding, listing and deleting buckets.

use http::{HeaderMap, StatusCode};
use nunatak_auth::Access;
use nunatak_store::StoreError;
use nunatak_store::config::{BucketConfig, ObjectLock, Versioning};
use s3s::{Body, dto};

use crate::access::Keys;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::list::{decode_token, encode_token};
use crate::reply::{Response, SetHeader, respond, timestamp};
use crate::{acl, bucket_settings, tags};

const MAX_BUCKET_PAGE: usize = 10_000;
const DEFAULT_REGION: &str = "us-east-1";

/// The caller's account, if the caller may do `action` in it.
fn account_for<'a>(call: &'a Call, action: &str, bucket: &str) -> Result<&'a str> {
    let account = call.caller.account().ok_or_else(|| Error::denied("the request is anonymous"))?;
    let (resource, keys) = (format!("arn:aws:s3:::{bucket}"), Keys { call, action, subject: None });
    call.caller.require(&Access { keys: &keys, ..Access::new(action, &resource, account) })?;
    Ok(account)
}

pub async fn list(call: &Call, _: dto::ListBucketsInput) -> Result<dto::ListBucketsOutput> {
    let (account, region) = (account_for(call, "s3:ListAllMyBuckets", "*")?, &call.shared.settings.region);
    let limit = call.number_parameter("max-buckets")?.unwrap_or(MAX_BUCKET_PAGE);
    if !(1..=MAX_BUCKET_PAGE).contains(&limit) {
        return Err(Error::argument("max-buckets is from 1 to 10000"));
    }
    let after = call
        .query
        .get("continuation-token")
        .filter(|token| !token.is_empty())
        .map(decode_token)
        .transpose()?;
    let mut buckets =
        call.store().list_buckets(account, call.parameter("prefix"), after.as_deref(), limit + 1).await?;
    buckets.retain(|_| call.query.get("bucket-region").is_none_or(|wanted| wanted == region));
    let continuation_token = (buckets.len() > limit).then(|| encode_token(&buckets[limit - 1].name));
    let buckets = buckets.into_iter().take(limit).map(|bucket| dto::Bucket {
        name: Some(bucket.name),
        creation_date: Some(timestamp(bucket.created)),
        bucket_region: Some(region.clone()),
    });
    Ok(dto::ListBucketsOutput {
        buckets: Some(buckets.collect()),
        continuation_token,
        owner: Some(acl::owner(call, account).await?),
        prefix: call.query.get("prefix").map(Into::into),
    })
}

pub async fn create(call: &Call, input: dto::CreateBucketInput) -> Result<dto::CreateBucketOutput> {
    let name = &call.bucket_name;
    let account = account_for(call, "s3:CreateBucket", name)?;
    let dto::CreateBucketConfiguration { bucket, location, location_constraint } =
        input.create_bucket_configuration.unwrap_or_default();
    if bucket.is_some()
        || location.is_some()
        || call.header("x-amz-bucket-namespace").is_some_and(|kind| kind != "global")
    {
        return Err(Error::not_implemented("this kind of bucket"));
    }
    let is_locked = call.is_set("x-amz-bucket-object-lock-enabled");
    let mut config = BucketConfig {
        acl: acl::from_headers(call, account, account)
            .await?
            .filter(|acl| acl::names_others(Some(acl), &[account])),
        object_lock: is_locked.then(ObjectLock::default),
        versioning: if is_locked { Versioning::Enabled } else { Versioning::Never },
        tags: tags::of_new_bucket(&call.document)?,
        ..BucketConfig::default()
    };
    if let Some(ownership) = call.header("x-amz-object-ownership") {
        let ownership =
            bucket_settings::parse_ownership(ownership).map_err(|error| Error::argument(error.message))?;
        bucket_settings::set_ownership(&mut config, account, ownership)?;
    }
    for (action, is_asked) in [
        ("s3:PutBucketAcl", config.acl.is_some()),
        ("s3:TagResource", !config.tags.is_empty()),
        ("s3:PutBucketObjectLockConfiguration", is_locked),
    ] {
        if is_asked {
            account_for(call, action, name)?;
        }
    }
    let is_plain = config == BucketConfig::default();
    config.location_constraint = location_constraint.map(|constraint| constraint.as_str().into());
    match call.store().create_bucket(name, account, config).await {
        // In its first region S3 lets an owner create a bucket again. Settings would be ignored, so they can't be.
        Err(StoreError::BucketExists) if call.store().bucket(name).await?.owner == account => {
            if !is_plain || call.shared.settings.region != DEFAULT_REGION {
                return Err(Error::new(409, "BucketAlreadyOwnedByYou", "you already own this bucket"));
            }
        }
        created => drop(created?),
    }
    Ok(dto::CreateBucketOutput { location: Some(format!("/{name}")) })
}

pub fn head(call: &Call) -> Result<Response> {
    let mut headers = HeaderMap::new();
    headers.set("x-amz-bucket-region", &call.shared.settings.region);
    // Clients find a bucket's region with an unsigned HEAD, from the refusal.
    match call.bucket_for("s3:ListBucket") {
        Ok(_) => Ok(respond(StatusCode::OK, headers, Body::empty())),
        Err(error) => Err(error.with_headers(headers)),
    }
}

pub async fn location(call: &Call, _: dto::GetBucketLocationInput) -> Result<dto::GetBucketLocationOutput> {
    let named = call.bucket_for("s3:GetBucketLocation")?.config.location_constraint.as_ref();
    let region =
        Some(named.unwrap_or(&call.shared.settings.region)).filter(|region| *region != DEFAULT_REGION);
    Ok(dto::GetBucketLocationOutput { location_constraint: region.cloned().map(Into::into) })
}

pub async fn delete(call: &Call, _: dto::DeleteBucketInput) -> Result<dto::DeleteBucketOutput> {
    let bucket = call.bucket_for("s3:DeleteBucket")?;
    if bucket.config.holds_tables {
        return Err(Error::new(409, "InvalidBucketState", "this is a table bucket; use DeleteTableBucket"));
    }
    Ok(call.store().delete_bucket(bucket).await.map(|()| Default::default())?)
}
