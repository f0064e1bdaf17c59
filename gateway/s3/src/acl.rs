//! Access control lists: canned, in headers and as documents.

use nunatak_auth::{account_of_canonical_id, canonical_id};
use nunatak_store::config::BucketConfig;
use nunatak_store::{Bucket, Grant, Grantee, Permission, Update};
use s3s::dto;

use crate::access::{ObjectAction, acls_are_disabled, object_owner};
use crate::call::Call;
use crate::error::{Error, Result};

const MAX_GRANTS: usize = 100;
const PERMISSIONS: [(Permission, &str, &str); 5] = [
    (Permission::FullControl, "FULL_CONTROL", "x-amz-grant-full-control"),
    (Permission::Read, "READ", "x-amz-grant-read"),
    (Permission::Write, "WRITE", "x-amz-grant-write"),
    (Permission::ReadAcl, "READ_ACP", "x-amz-grant-read-acp"),
    (Permission::WriteAcl, "WRITE_ACP", "x-amz-grant-write-acp"),
];
const GROUPS: [(Grantee, &str); 3] = [
    (Grantee::Everyone, "http://acs.amazonaws.com/groups/global/AllUsers"),
    (Grantee::Authenticated, "http://acs.amazonaws.com/groups/global/AuthenticatedUsers"),
    (Grantee::LogDelivery, "http://acs.amazonaws.com/groups/s3/LogDelivery"),
];

fn full_control(account: &str) -> Grant {
    Grant { grantee: Grantee::Account(account.into()), permission: Permission::FullControl }
}

fn canned(name: &str, owner: &str, bucket_owner: &str) -> Result<Vec<Grant>> {
    let others = match name {
        "private" | "aws-exec-read" => vec![],
        "bucket-owner-read" | "bucket-owner-full-control" if owner == bucket_owner => vec![],
        "bucket-owner-read" => vec![(Grantee::Account(bucket_owner.into()), Permission::Read)],
        "bucket-owner-full-control" => vec![(Grantee::Account(bucket_owner.into()), Permission::FullControl)],
        "public-read" => vec![(Grantee::Everyone, Permission::Read)],
        "public-read-write" => {
            vec![(Grantee::Everyone, Permission::Read), (Grantee::Everyone, Permission::Write)]
        }
        "authenticated-read" => vec![(Grantee::Authenticated, Permission::Read)],
        "log-delivery-write" => {
            vec![(Grantee::LogDelivery, Permission::Write), (Grantee::LogDelivery, Permission::ReadAcl)]
        }
        _ => return Err(Error::argument(format!("{name} is not a canned ACL"))),
    };
    let others = others.into_iter().map(|(grantee, permission)| Grant { grantee, permission });
    Ok([full_control(owner)].into_iter().chain(others).collect())
}

async fn grantee(call: &Call, kind: &str, value: &str) -> Result<Grantee> {
    let directory = &call.shared.directory;
    match kind.to_ascii_lowercase().as_str() {
        "id" => match account_of_canonical_id(value) {
            Some(account) if directory.display_name(account).await?.is_some() => {
                Ok(Grantee::Account(account.into()))
            }
            _ => Err(Error::argument(format!("no account has the id {value}"))),
        },
        "emailaddress" => directory.account_of_email(value).await?.map(Grantee::Account).ok_or_else(|| {
            Error::new(400, "UnresolvableGrantByEmailAddress", format!("no user has the address {value}"))
        }),
        "uri" => GROUPS
            .into_iter()
            .find_map(|(group, uri)| (uri == value).then_some(group))
            .ok_or_else(|| Error::argument(format!("{value} is not a group"))),
        _ => Err(Error::argument("a grantee is named by id, emailAddress or uri")),
    }
}

fn too_many_grants() -> Error {
    Error::new(400, "MalformedACLError", format!("an ACL has at most {MAX_GRANTS} grants"))
}

pub fn has_grant_headers(call: &Call) -> bool {
    PERMISSIONS.iter().any(|(_, _, header)| call.headers.contains_key(*header))
}

/// The ACL that the request's headers ask for, if any.
pub async fn from_headers(call: &Call, owner: &str, bucket_owner: &str) -> Result<Option<Vec<Grant>>> {
    match (call.header("x-amz-acl"), has_grant_headers(call)) {
        (Some(_), true) => return Err(Error::request("a request has a canned ACL or grants, not both")),
        (Some(name), false) => return canned(name, owner, bucket_owner).map(Some),
        (None, false) => return Ok(None),
        (None, true) => {}
    }
    let mut grants = Vec::new();
    for (permission, _, header) in PERMISSIONS {
        for item in call.header(header).unwrap_or_default().split(',').filter(|item| !item.is_empty()) {
            let (kind, value) = item.trim().split_once('=').unwrap_or_default();
            grants.push(Grant { grantee: grantee(call, kind, value.trim_matches('"')).await?, permission });
            if grants.len() > MAX_GRANTS {
                return Err(too_many_grants());
            }
        }
    }
    Ok(Some(grants))
}

async fn requested(
    call: &Call,
    document: Option<dto::AccessControlPolicy>,
    owner: &str,
) -> Result<Vec<Grant>> {
    let bucket = call.bucket()?;
    if acls_are_disabled(bucket) {
        return Err(not_supported());
    }
    let document = match (from_headers(call, owner, &bucket.owner).await?, document) {
        (Some(grants), None) => return Ok(grants),
        (None, Some(document)) => document,
        (Some(_), Some(_)) => {
            return Err(Error::new(400, "UnexpectedContent", "the ACL is in both headers and body"));
        }
        (None, None) => return Err(Error::new(400, "MissingSecurityHeader", "the request has no ACL")),
    };
    if document.owner.and_then(|owner| owner.id).is_some_and(|id| id != canonical_id(owner)) {
        return Err(Error::denied("an ACL cannot change the owner"));
    }
    let (listed, mut grants) = (document.grants.unwrap_or_default(), Vec::new());
    if listed.len() > MAX_GRANTS {
        return Err(too_many_grants());
    }
    for grant in listed {
        let malformed =
            || Error::new(400, "MalformedACLError", "a grant needs a grantee and a known permission");
        let wanted = grant.permission.ok_or_else(malformed)?;
        let (permission, ..) =
            PERMISSIONS.into_iter().find(|(_, name, _)| *name == wanted.as_str()).ok_or_else(malformed)?;
        let dto::Grantee { id, email_address, uri, .. } = grant.grantee.ok_or_else(malformed)?;
        let names = [("id", id), ("emailAddress", email_address), ("uri", uri)];
        let (kind, value) =
            names.into_iter().find_map(|(kind, value)| Some((kind, value?))).ok_or_else(malformed)?;
        grants.push(Grant { grantee: grantee(call, kind, &value).await?, permission });
    }
    Ok(grants)
}

pub fn not_supported() -> Error {
    Error::new(400, "AccessControlListNotSupported", "the bucket does not allow ACLs")
}

pub fn require_not_blocked(config: &BucketConfig, grants: &[Grant]) -> Result<()> {
    if config.public_access_block.is_some_and(|block| block.block_public_acls)
        && grants.iter().any(Grant::is_public)
    {
        return Err(Error::denied("the bucket's public access block forbids public ACLs"));
    }
    Ok(())
}

/// Whether a list gives anything to anyone but `owners`.
pub fn names_others(grants: Option<&Vec<Grant>>, owners: &[&str]) -> bool {
    grants.into_iter().flatten().any(
        |grant| !matches!(&grant.grantee, Grantee::Account(account) if owners.contains(&account.as_str())),
    )
}

pub async fn owner(call: &Call, account: &str) -> Result<dto::Owner> {
    Ok(dto::Owner {
        id: Some(canonical_id(account)),
        display_name: call.shared.directory.display_name(account).await?,
    })
}

async fn render(
    call: &Call,
    bucket: &Bucket,
    account: &str,
    grants: Option<&Vec<Grant>>,
) -> Result<Vec<dto::Grant>> {
    let mut grants =
        grants.filter(|_| !acls_are_disabled(bucket)).cloned().unwrap_or_else(|| vec![full_control(account)]);
    grants.sort_by_key(|grant| matches!(grant.grantee, Grantee::Account(_)));
    let mut rendered = Vec::new();
    for grant in grants {
        let (kind, dto::Owner { id, display_name }) = match &grant.grantee {
            Grantee::Account(account) => (dto::Type::CANONICAL_USER, owner(call, account).await?),
            _ => (dto::Type::GROUP, dto::Owner::default()),
        };
        let uri = GROUPS.into_iter().find_map(|(group, uri)| (group == grant.grantee).then(|| uri.into()));
        let permission = PERMISSIONS.into_iter().find(|(permission, ..)| *permission == grant.permission);
        rendered.push(dto::Grant {
            grantee: Some(dto::Grantee {
                type_: dto::Type::from_static(kind),
                id,
                display_name,
                uri,
                email_address: None,
            }),
            permission: permission.map(|(_, name, _)| dto::Permission::from_static(name)),
        });
    }
    Ok(rendered)
}

pub async fn get_of_bucket(call: &Call, _: dto::GetBucketAclInput) -> Result<dto::GetBucketAclOutput> {
    let bucket = call.bucket_for("s3:GetBucketAcl")?;
    let grants = render(call, bucket, &bucket.owner, bucket.config.acl.as_ref()).await?;
    Ok(dto::GetBucketAclOutput { grants: Some(grants), owner: Some(owner(call, &bucket.owner).await?) })
}

pub async fn put_of_bucket(call: &Call, input: dto::PutBucketAclInput) -> Result<dto::PutBucketAclOutput> {
    let bucket = call.bucket_for("s3:PutBucketAcl")?;
    let grants = requested(call, input.access_control_policy, &bucket.owner).await?;
    call.configure(bucket, |config| {
        require_not_blocked(config, &grants).map(|()| config.acl = Some(grants.clone()))
    })
    .await
}

pub async fn get_of_object(call: &Call, _: dto::GetObjectAclInput) -> Result<dto::GetObjectAclOutput> {
    let (bucket, object) =
        (call.bucket()?, call.object_for(ObjectAction("s3:GetObjectAcl", "s3:GetObjectVersionAcl")).await?);
    let account = object_owner(bucket, &object.summary.owner);
    let grants = render(call, bucket, account, object.detail.attributes.acl.as_ref()).await?;
    Ok(dto::GetObjectAclOutput {
        grants: Some(grants),
        owner: Some(owner(call, account).await?),
        ..Default::default()
    })
}

pub async fn put_of_object(call: &Call, input: dto::PutObjectAclInput) -> Result<dto::PutObjectAclOutput> {
    let object = call.object_for(ObjectAction("s3:PutObjectAcl", "s3:PutObjectVersionAcl")).await?;
    let grants = requested(call, input.access_control_policy, &object.summary.owner).await?;
    require_not_blocked(&call.bucket()?.config, &grants)?;
    call.update(&object, Update::Acl(Some(grants))).await.map(|_| Default::default())
}
