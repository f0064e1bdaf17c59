//! The operations whose subject is a document. s3s parses and renders them; it sees only requests that are
//! already authenticated, with their bodies verified.

use std::sync::Arc;

use bytes::Bytes;
use http::Method;
use nunatak_auth::RequestBody;
use nunatak_store::Algorithm;
use s3s::dto::*;
use s3s::service::S3Service;
use s3s::{Body, S3, S3Request, S3Response, S3Result};

use crate::call::Call;
use crate::checksums::Claims;
use crate::error::{Error, Result};
use crate::replication::configuration as replication;
use crate::reply::Response;
use crate::{
    acl, bucket_settings as settings, buckets, cors, delete, lifecycle, lock, notifications, operations,
    tags, tiering,
};

/// Room for a thousand of the longest keys, or ten thousand parts.
pub const MAX_LIST_BYTES: usize = 8 << 20;
const MAX_DOCUMENT_BYTES: usize = 512 << 10;

/// Reads a whole document and checks its digests.
pub async fn read(body: &mut RequestBody, claims: &Claims, limit: usize) -> Result<Bytes> {
    let document = body.collect(limit).await?;
    let checksums: Vec<_> = claims.algorithm.iter().map(|algorithm| algorithm.digest(&document)).collect();
    claims.verify(Some(body), &Algorithm::Md5.digest(&document).digest, &checksums)?;
    Ok(document)
}

/// Reads a document that s3s does not serve.
pub async fn parse<T: serde::de::DeserializeOwned>(call: &Call, body: &mut RequestBody) -> Result<T> {
    let document = read(body, &Claims::of(call)?, MAX_DOCUMENT_BYTES).await?;
    quick_xml::de::from_reader(&*document).map_err(|error| Error::malformed_xml(error.to_string()))
}

/// s3s drops CDATA sections silently, which would turn one key into another.
fn without_cdata(document: Bytes) -> Result<Bytes> {
    let text =
        std::str::from_utf8(&document).map_err(|_| Error::malformed_xml("the document is not UTF-8"))?;
    let (mut rest, mut plain) = (text.trim_start_matches('\u{feff}'), String::new());
    while let Some((before, after)) = rest.split_once("<![CDATA[") {
        let (data, after) =
            after.split_once("]]>").ok_or_else(|| Error::malformed_xml("a CDATA section is open"))?;
        plain.extend([before, &quick_xml::escape::escape(data)]);
        rest = after;
    }
    Ok((plain + rest).into())
}

pub async fn serve(service: &S3Service, call: &Call, body: &mut RequestBody) -> Result<Response> {
    let subresource = operations::subresource(&call.method, &call.query)?;
    // Rights on a list of keys are known only once it is read, but a private bucket gives a stranger none.
    let is_private = call
        .bucket
        .as_ref()
        .is_none_or(|bucket| bucket.config.policy.is_none() && bucket.config.acl.is_none());
    let may_list = subresource == Some("delete") && (call.caller.principal.is_some() || !is_private);
    let document =
        match read(body, &Claims::of(call)?, if may_list { MAX_LIST_BYTES } else { MAX_DOCUMENT_BYTES })
            .await?
        {
            policy if subresource == Some("policy") => policy,
            document => without_cdata(document)?,
        };
    let has_element = |name: &str| document.windows(name.len()).any(|text| text == name.as_bytes());
    if subresource == Some("encryption") && has_element("<BlockedEncryptionTypes") {
        return Err(Error::not_implemented("BlockedEncryptionTypes"));
    }
    // Handlers take names and parameters from the call, so s3s needs only the shape of the address.
    let path = match (&*call.bucket_name, &*call.key) {
        ("", _) => "/",
        (_, "") => "/bucket",
        _ => "/bucket/key",
    };
    let id = if subresource == Some("intelligent-tiering") && call.query.has("id") { "&id=id" } else { "" };
    let request = http::Request::builder()
        .method(Method::clone(&call.method))
        .uri(format!("{path}?{}{id}", subresource.unwrap_or_default()))
        .header("content-length", document.len())
        .extension(Arc::new(Call { document: document.clone(), ..call.clone() }))
        .body(Body::from(document));
    let failed = |cause: String| Error::new(500, "InternalError", cause);
    let mut response = service
        .call(request.map_err(|error| failed(error.to_string()))?)
        .await
        .map_err(|error| failed(format!("{error:?}")))?;
    if response.status().is_success() {
        return Ok(response);
    }
    // Errors are rendered again, in the one shape that has the request id and always a message.
    let text = response.body_mut().take_bytes().unwrap_or_default();
    let reported: Reported = quick_xml::de::from_reader(&*text).map_err(|error| failed(error.to_string()))?;
    let message = reported
        .message
        .unwrap_or_else(|| "the document is missing, malformed or has an unknown element".into());
    let mut headers = std::mem::take(response.headers_mut());
    headers.remove("content-type");
    Err(Error {
        status: response.status(),
        code: reported.code.into(),
        message,
        headers: Some(Box::new(headers)),
    })
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Reported {
    code: String,
    message: Option<String>,
}

pub struct Documents;

macro_rules! operations {
    ($($method:ident($input:ty) -> $output:ty = $handler:path;)*) => {
        #[async_trait::async_trait]
        impl S3 for Documents {
            $(async fn $method(&self, request: S3Request<$input>) -> S3Result<S3Response<$output>> {
                let call = request.extensions.get::<Arc<Call>>().ok_or(s3s::S3ErrorCode::InternalError)?;
                Ok(S3Response::new($handler(call, request.input).await?))
            })*
        }
    };
}

operations! {
    list_buckets(ListBucketsInput) -> ListBucketsOutput = buckets::list;
    create_bucket(CreateBucketInput) -> CreateBucketOutput = buckets::create;
    delete_bucket(DeleteBucketInput) -> DeleteBucketOutput = buckets::delete;
    get_bucket_location(GetBucketLocationInput) -> GetBucketLocationOutput = buckets::location;
    delete_objects(DeleteObjectsInput) -> DeleteObjectsOutput = delete::objects;

    get_bucket_versioning(GetBucketVersioningInput) -> GetBucketVersioningOutput = settings::get_versioning;
    put_bucket_versioning(PutBucketVersioningInput) -> PutBucketVersioningOutput = settings::put_versioning;
    get_bucket_policy(GetBucketPolicyInput) -> GetBucketPolicyOutput = settings::get_policy;
    put_bucket_policy(PutBucketPolicyInput) -> PutBucketPolicyOutput = settings::put_policy;
    delete_bucket_policy(DeleteBucketPolicyInput) -> DeleteBucketPolicyOutput = settings::delete_policy;
    get_bucket_policy_status(GetBucketPolicyStatusInput) -> GetBucketPolicyStatusOutput = settings::get_policy_status;
    get_public_access_block(GetPublicAccessBlockInput) -> GetPublicAccessBlockOutput = settings::get_block;
    put_public_access_block(PutPublicAccessBlockInput) -> PutPublicAccessBlockOutput = settings::put_block;
    delete_public_access_block(DeletePublicAccessBlockInput) -> DeletePublicAccessBlockOutput = settings::delete_block;
    get_bucket_ownership_controls(GetBucketOwnershipControlsInput) -> GetBucketOwnershipControlsOutput
        = settings::get_ownership;
    put_bucket_ownership_controls(PutBucketOwnershipControlsInput) -> PutBucketOwnershipControlsOutput
        = settings::put_ownership;
    delete_bucket_ownership_controls(DeleteBucketOwnershipControlsInput) -> DeleteBucketOwnershipControlsOutput
        = settings::delete_ownership;
    get_bucket_encryption(GetBucketEncryptionInput) -> GetBucketEncryptionOutput = settings::get_encryption;
    put_bucket_encryption(PutBucketEncryptionInput) -> PutBucketEncryptionOutput = settings::put_encryption;
    delete_bucket_encryption(DeleteBucketEncryptionInput) -> DeleteBucketEncryptionOutput
        = settings::delete_encryption;

    get_bucket_acl(GetBucketAclInput) -> GetBucketAclOutput = acl::get_of_bucket;
    put_bucket_acl(PutBucketAclInput) -> PutBucketAclOutput = acl::put_of_bucket;
    get_object_acl(GetObjectAclInput) -> GetObjectAclOutput = acl::get_of_object;
    put_object_acl(PutObjectAclInput) -> PutObjectAclOutput = acl::put_of_object;

    get_bucket_cors(GetBucketCorsInput) -> GetBucketCorsOutput = cors::get;
    put_bucket_cors(PutBucketCorsInput) -> PutBucketCorsOutput = cors::put;
    delete_bucket_cors(DeleteBucketCorsInput) -> DeleteBucketCorsOutput = cors::delete;

    get_bucket_tagging(GetBucketTaggingInput) -> GetBucketTaggingOutput = tags::get_of_bucket;
    put_bucket_tagging(PutBucketTaggingInput) -> PutBucketTaggingOutput = tags::put_of_bucket;
    delete_bucket_tagging(DeleteBucketTaggingInput) -> DeleteBucketTaggingOutput = tags::delete_of_bucket;
    get_object_tagging(GetObjectTaggingInput) -> GetObjectTaggingOutput = tags::get_of_object;
    put_object_tagging(PutObjectTaggingInput) -> PutObjectTaggingOutput = tags::put_of_object;
    delete_object_tagging(DeleteObjectTaggingInput) -> DeleteObjectTaggingOutput = tags::delete_of_object;

    get_object_lock_configuration(GetObjectLockConfigurationInput) -> GetObjectLockConfigurationOutput
        = lock::get_configuration;
    put_object_lock_configuration(PutObjectLockConfigurationInput) -> PutObjectLockConfigurationOutput
        = lock::put_configuration;
    get_object_retention(GetObjectRetentionInput) -> GetObjectRetentionOutput = lock::get_retention;
    put_object_retention(PutObjectRetentionInput) -> PutObjectRetentionOutput = lock::put_retention;
    get_object_legal_hold(GetObjectLegalHoldInput) -> GetObjectLegalHoldOutput = lock::get_legal_hold;
    put_object_legal_hold(PutObjectLegalHoldInput) -> PutObjectLegalHoldOutput = lock::put_legal_hold;

    get_bucket_lifecycle_configuration(GetBucketLifecycleConfigurationInput)
        -> GetBucketLifecycleConfigurationOutput = lifecycle::get;
    put_bucket_lifecycle_configuration(PutBucketLifecycleConfigurationInput)
        -> PutBucketLifecycleConfigurationOutput = lifecycle::put;
    delete_bucket_lifecycle(DeleteBucketLifecycleInput) -> DeleteBucketLifecycleOutput = lifecycle::delete;

    get_bucket_intelligent_tiering_configuration(GetBucketIntelligentTieringConfigurationInput)
        -> GetBucketIntelligentTieringConfigurationOutput = tiering::get;
    list_bucket_intelligent_tiering_configurations(ListBucketIntelligentTieringConfigurationsInput)
        -> ListBucketIntelligentTieringConfigurationsOutput = tiering::list;
    put_bucket_intelligent_tiering_configuration(PutBucketIntelligentTieringConfigurationInput)
        -> PutBucketIntelligentTieringConfigurationOutput = tiering::put;
    delete_bucket_intelligent_tiering_configuration(DeleteBucketIntelligentTieringConfigurationInput)
        -> DeleteBucketIntelligentTieringConfigurationOutput = tiering::delete;

    get_bucket_replication(GetBucketReplicationInput) -> GetBucketReplicationOutput = replication::get;
    put_bucket_replication(PutBucketReplicationInput) -> PutBucketReplicationOutput = replication::put;
    delete_bucket_replication(DeleteBucketReplicationInput) -> DeleteBucketReplicationOutput = replication::delete;

    get_bucket_notification_configuration(GetBucketNotificationConfigurationInput)
        -> GetBucketNotificationConfigurationOutput = notifications::get;
    put_bucket_notification_configuration(PutBucketNotificationConfigurationInput)
        -> PutBucketNotificationConfigurationOutput = notifications::put;
}
