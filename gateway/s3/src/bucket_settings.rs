//! A bucket's versioning, policy, public access block, ownership and default encryption.

use nunatak_auth::policy::{Kind, Policy};
use nunatak_store::KeySource;
use nunatak_store::config::{BucketConfig, Ownership, PublicAccessBlock, Versioning};
use s3s::dto::{self, *};

use crate::call::Call;
use crate::error::{Error, Result};
use crate::{acl, encryption};

const OWNERSHIPS: [(Ownership, &str); 3] = [
    (Ownership::ObjectWriter, ObjectOwnership::OBJECT_WRITER),
    (Ownership::BucketOwnerPreferred, ObjectOwnership::BUCKET_OWNER_PREFERRED),
    (Ownership::BucketOwnerEnforced, ObjectOwnership::BUCKET_OWNER_ENFORCED),
];

pub fn missing(code: &'static str, what: &str) -> Error {
    Error::new(404, code, format!("the bucket has no {what}"))
}

pub async fn get_versioning(call: &Call, _: GetBucketVersioningInput) -> Result<GetBucketVersioningOutput> {
    let status = match call.bucket_for("s3:GetBucketVersioning")?.config.versioning {
        Versioning::Never => None,
        Versioning::Enabled => Some(BucketVersioningStatus::ENABLED),
        Versioning::Suspended => Some(BucketVersioningStatus::SUSPENDED),
    };
    Ok(GetBucketVersioningOutput {
        status: status.map(BucketVersioningStatus::from_static),
        mfa_delete: None,
    })
}

pub async fn put_versioning(
    call: &Call,
    input: PutBucketVersioningInput,
) -> Result<PutBucketVersioningOutput> {
    let (bucket, wanted) = (call.bucket_for("s3:PutBucketVersioning")?, input.versioning_configuration);
    if wanted.mfa_delete.is_some_and(|mfa| mfa.as_str() != MFADelete::DISABLED) {
        return Err(Error::not_implemented("MFA delete"));
    }
    let versioning = match wanted.status.as_ref().map(BucketVersioningStatus::as_str) {
        Some(BucketVersioningStatus::ENABLED) => Versioning::Enabled,
        Some(BucketVersioningStatus::SUSPENDED) => Versioning::Suspended,
        Some(_) => return Err(Error::malformed_xml("the status is Enabled or Suspended")),
        None => {
            return Err(Error::new(400, "IllegalVersioningConfigurationException", "the status is missing"));
        }
    };
    call.configure(bucket, |config| {
        if (config.object_lock.is_some() || config.replication.is_some()) && versioning != Versioning::Enabled
        {
            return Err(Error::new(
                409,
                "InvalidBucketState",
                "a bucket with object lock or replication keeps versioning on",
            ));
        }
        config.versioning = versioning;
        Ok(())
    })
    .await
}

pub async fn get_policy(call: &Call, _: GetBucketPolicyInput) -> Result<GetBucketPolicyOutput> {
    let policy = call.bucket_for_policy("s3:GetBucketPolicy")?.config.policy.clone();
    Ok(GetBucketPolicyOutput { policy: Some(policy.ok_or_else(|| missing("NoSuchBucketPolicy", "policy"))?) })
}

pub async fn put_policy(call: &Call, input: PutBucketPolicyInput) -> Result<PutBucketPolicyOutput> {
    let bucket = call.bucket_for_policy("s3:PutBucketPolicy")?;
    let policy = Policy::parse(&input.policy, Kind::Resource)
        .and_then(|policy| policy.check_for_bucket(&bucket.name).map(|()| policy))
        .map_err(|error| Error::new(400, "MalformedPolicy", error.to_string()))?;
    call.configure(bucket, |config| {
        if config.public_access_block.is_some_and(|block| block.block_public_policy) && policy.is_public() {
            return Err(Error::denied("the bucket's public access block forbids public policies"));
        }
        config.policy = Some(input.policy.clone());
        Ok(())
    })
    .await
}

pub async fn delete_policy(call: &Call, _: DeleteBucketPolicyInput) -> Result<DeleteBucketPolicyOutput> {
    call.set(call.bucket_for_policy("s3:DeleteBucketPolicy")?, |config| config.policy = None).await
}

/// A bucket is public by its policy or by its ACL.
pub async fn get_policy_status(
    call: &Call,
    _: GetBucketPolicyStatusInput,
) -> Result<GetBucketPolicyStatusOutput> {
    let bucket = call.bucket_for("s3:GetBucketPolicyStatus")?;
    let is_public = call.bucket_policy(bucket)?.is_some_and(|policy| policy.is_public())
        || bucket.config.acl.iter().flatten().any(|grant| grant.is_public());
    Ok(GetBucketPolicyStatusOutput { policy_status: Some(PolicyStatus { is_public: Some(is_public) }) })
}

pub async fn get_block(call: &Call, _: GetPublicAccessBlockInput) -> Result<GetPublicAccessBlockOutput> {
    let block = call.bucket_for("s3:GetBucketPublicAccessBlock")?.config.public_access_block;
    let block =
        block.ok_or_else(|| missing("NoSuchPublicAccessBlockConfiguration", "public access block"))?;
    let block = PublicAccessBlockConfiguration {
        block_public_acls: Some(block.block_public_acls),
        ignore_public_acls: Some(block.ignore_public_acls),
        block_public_policy: Some(block.block_public_policy),
        restrict_public_buckets: Some(block.restrict_public_buckets),
    };
    Ok(GetPublicAccessBlockOutput { public_access_block_configuration: Some(block) })
}

pub async fn put_block(call: &Call, input: PutPublicAccessBlockInput) -> Result<PutPublicAccessBlockOutput> {
    let wanted = input.public_access_block_configuration;
    let block = PublicAccessBlock {
        block_public_acls: wanted.block_public_acls == Some(true),
        ignore_public_acls: wanted.ignore_public_acls == Some(true),
        block_public_policy: wanted.block_public_policy == Some(true),
        restrict_public_buckets: wanted.restrict_public_buckets == Some(true),
    };
    call.set(call.bucket_for("s3:PutBucketPublicAccessBlock")?, |config| {
        config.public_access_block = Some(block)
    })
    .await
}

pub async fn delete_block(
    call: &Call,
    _: DeletePublicAccessBlockInput,
) -> Result<DeletePublicAccessBlockOutput> {
    call.set(call.bucket_for("s3:PutBucketPublicAccessBlock")?, |config| config.public_access_block = None)
        .await
}

pub fn parse_ownership(text: &str) -> Result<Ownership> {
    let known = OWNERSHIPS.into_iter().find_map(|(ownership, name)| (name == text).then_some(ownership));
    known.ok_or_else(|| Error::malformed_xml(format!("{text} is not an object ownership")))
}

pub fn set_ownership(config: &mut BucketConfig, owner: &str, ownership: Ownership) -> Result<()> {
    if ownership == Ownership::BucketOwnerEnforced && acl::names_others(config.acl.as_ref(), &[owner]) {
        let cause = "BucketOwnerEnforced needs a bucket whose ACL names only its owner";
        return Err(Error::new(400, "InvalidBucketAclWithObjectOwnership", cause));
    }
    config.ownership = Some(ownership);
    Ok(())
}

pub async fn get_ownership(
    call: &Call,
    _: GetBucketOwnershipControlsInput,
) -> Result<GetBucketOwnershipControlsOutput> {
    let set = call.bucket_for("s3:GetBucketOwnershipControls")?.config.ownership;
    let (_, name) = OWNERSHIPS
        .into_iter()
        .find(|(ownership, _)| Some(*ownership) == set)
        .ok_or_else(|| missing("OwnershipControlsNotFoundError", "ownership controls"))?;
    let rules = vec![OwnershipControlsRule { object_ownership: ObjectOwnership::from_static(name) }];
    Ok(GetBucketOwnershipControlsOutput { ownership_controls: Some(OwnershipControls { rules }) })
}

pub async fn put_ownership(
    call: &Call,
    input: PutBucketOwnershipControlsInput,
) -> Result<PutBucketOwnershipControlsOutput> {
    let bucket = call.bucket_for("s3:PutBucketOwnershipControls")?;
    let [rule] = &input.ownership_controls.rules[..] else {
        return Err(Error::malformed_xml("expected one rule"));
    };
    let ownership = parse_ownership(rule.object_ownership.as_str())?;
    call.configure(bucket, |config| set_ownership(config, &bucket.owner, ownership)).await
}

pub async fn delete_ownership(
    call: &Call,
    _: DeleteBucketOwnershipControlsInput,
) -> Result<DeleteBucketOwnershipControlsOutput> {
    call.set(call.bucket_for("s3:PutBucketOwnershipControls")?, |config| config.ownership = None).await
}

pub async fn get_encryption(call: &Call, _: GetBucketEncryptionInput) -> Result<GetBucketEncryptionOutput> {
    let (algorithm, key_id, bucket_key) =
        match call.bucket_for("s3:GetEncryptionConfiguration")?.config.encryption.clone() {
            Some(KeySource::Kms { key_id, bucket_key, .. }) => {
                (ServerSideEncryption::AWS_KMS, key_id, bucket_key)
            }
            Some(_) => (ServerSideEncryption::AES256, None, false),
            None => {
                return Err(missing("ServerSideEncryptionConfigurationNotFoundError", "default encryption"));
            }
        };
    let default = ServerSideEncryptionByDefault {
        sse_algorithm: dto::ServerSideEncryption::from_static(algorithm),
        kms_master_key_id: key_id,
    };
    let rule = ServerSideEncryptionRule {
        apply_server_side_encryption_by_default: Some(default),
        bucket_key_enabled: Some(bucket_key),
    };
    let configuration = ServerSideEncryptionConfiguration { rules: vec![rule] };
    Ok(GetBucketEncryptionOutput { server_side_encryption_configuration: Some(configuration) })
}

pub async fn put_encryption(
    call: &Call,
    input: PutBucketEncryptionInput,
) -> Result<PutBucketEncryptionOutput> {
    let bucket = call.bucket_for("s3:PutEncryptionConfiguration")?;
    let [
        ServerSideEncryptionRule {
            apply_server_side_encryption_by_default: Some(default),
            bucket_key_enabled,
        },
    ] = &input.server_side_encryption_configuration.rules[..]
    else {
        return Err(Error::malformed_xml("expected one rule with a default algorithm"));
    };
    let key_id = default.kms_master_key_id.clone().filter(|key_id| !key_id.is_empty());
    let source =
        encryption::source(default.sse_algorithm.as_str(), key_id, None, *bucket_key_enabled == Some(true))?;
    // A default that names a missing key would fail every later write.
    call.store().new_data_key(Some(&source), None).await?;
    call.set(bucket, |config| config.encryption = Some(source.clone())).await
}

pub async fn delete_encryption(
    call: &Call,
    _: DeleteBucketEncryptionInput,
) -> Result<DeleteBucketEncryptionOutput> {
    call.set(call.bucket_for("s3:PutEncryptionConfiguration")?, |config| config.encryption = None).await
}
