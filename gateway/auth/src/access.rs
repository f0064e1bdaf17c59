//! The one evaluator. Everything is denied unless something allows it, and any explicit deny wins.

use std::net::IpAddr;

use chrono::{DateTime, SecondsFormat};
use http::HeaderMap;
use http::header::{REFERER, USER_AGENT};
use nunatak_meta::Millis;

use crate::policy::{Context, Policy, Query, Verdict};
use crate::{AuthError, Principal, Result, TableGrant, canonical_id};

/// What the socket says about a request. Forwarding headers are never trusted for these.
#[derive(Debug, Clone, Copy)]
pub struct Connection {
    pub peer: IpAddr,
    pub is_tls: bool,
}

/// The sender of a request; anonymous when there is no principal.
#[derive(Clone)]
pub struct Caller {
    pub principal: Option<Principal>,
    pub connection: Connection,
    pub time: Millis,
    /// The caller's rights on the table whose folder the request is in. They add to its rights on S3.
    pub folder_grant: Option<TableGrant>,
    user_agent: Option<http::HeaderValue>,
    referer: Option<http::HeaderValue>,
}

/// How an access control list names the caller for the permission in question.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AclMatch {
    None,
    Account,
    Group,
}

pub struct Access<'a> {
    pub action: &'a str,
    pub resource: &'a str,
    /// The account that owns the resource.
    pub owner: &'a str,
    pub policy: Option<&'a Policy>,
    /// False where the resource policy may only deny, as on another account's object.
    pub policy_may_allow: bool,
    pub acl: AclMatch,
    /// The service's own condition keys.
    pub keys: &'a dyn Context,
}

pub struct NoKeys;

impl Context for NoKeys {
    fn values(&self, _: &str) -> Option<Vec<String>> {
        None
    }
}

impl<'a> Access<'a> {
    /// Access to a resource that has neither a policy nor an ACL.
    pub fn new(action: &'a str, resource: &'a str, owner: &'a str) -> Self {
        Self {
            action,
            resource,
            owner,
            policy: None,
            policy_may_allow: true,
            acl: AclMatch::None,
            keys: &NoKeys,
        }
    }
}

impl Caller {
    pub fn new(
        principal: Option<Principal>,
        connection: Connection,
        headers: &HeaderMap,
        time: Millis,
    ) -> Self {
        let (user_agent, referer) = (headers.get(USER_AGENT).cloned(), headers.get(REFERER).cloned());
        Self { principal, connection, time, folder_grant: None, user_agent, referer }
    }

    pub fn account(&self) -> Option<&str> {
        self.principal.as_ref().map(Principal::account)
    }

    pub fn require(&self, access: &Access<'_>) -> Result<()> {
        if self.may(access) {
            return Ok(());
        }
        let who = self.principal.as_ref().map_or("an anonymous caller".into(), Principal::arn);
        Err(AuthError::Denied(format!("{who} is not allowed {} on {}", access.action, access.resource)))
    }

    pub fn may(&self, access: &Access<'_>) -> bool {
        let verdicts = self.verdicts(access);
        if verdicts.contains(&Some(Verdict::Deny)) {
            return false;
        }
        let [resource, identity, session] = verdicts;
        let resource = resource.filter(|_| access.policy_may_allow).unwrap_or(Verdict::Silent);
        let open_to_caller = resource == Verdict::Allow || access.acl == AclMatch::Group;
        let Some(principal) = &self.principal else { return open_to_caller };
        match principal.table_grant() {
            Some(grant) if !grant.covers(access) => return false,
            Some(grant) if grant.is_assigned => return true,
            None if self.folder_grant.as_ref().is_some_and(|grant| grant.covers(access)) => return true,
            _ => {}
        }
        let account_agrees = principal.user.owns_account || identity == Some(Verdict::Allow);
        let allowed = if principal.account() == access.owner {
            account_agrees || open_to_caller
        } else {
            account_agrees && (resource != Verdict::Silent || access.acl != AclMatch::None)
        };
        allowed && session != Some(Verdict::Silent)
    }

    pub fn is_explicitly_denied(&self, access: &Access<'_>) -> bool {
        self.verdicts(access).contains(&Some(Verdict::Deny))
    }

    /// Of the resource's policy, the user's and the session's, where each exists.
    fn verdicts(&self, access: &Access<'_>) -> [Option<Verdict>; 3] {
        let principal = self.principal.as_ref();
        let policies = [
            access.policy,
            principal.and_then(|principal| principal.user.identity_policy()),
            principal.and_then(|principal| principal.session.as_ref()?.policy.as_ref()),
        ];
        if policies.iter().all(Option::is_none) {
            return [None; 3];
        }
        let canonical_id = self.account().map(canonical_id);
        let query = Query {
            action: access.action,
            resource: access.resource,
            account: self.account(),
            arns: &principal.map(Principal::arns).unwrap_or_default(),
            canonical_id: canonical_id.as_deref(),
            context: &GlobalKeys { caller: self, access },
        };
        policies.map(|policy| policy.map(|policy| policy.evaluate(&query)))
    }
}

struct GlobalKeys<'a> {
    caller: &'a Caller,
    access: &'a Access<'a>,
}

impl Context for GlobalKeys<'_> {
    fn values(&self, key: &str) -> Option<Vec<String>> {
        let Caller { principal, connection, time, user_agent, referer, .. } = self.caller;
        let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let value = match key {
            "aws:sourceip" => connection.peer.to_canonical().to_string(),
            "aws:securetransport" => connection.is_tls.to_string(),
            "aws:currenttime" => {
                DateTime::from_timestamp_millis(*time)?.to_rfc3339_opts(SecondsFormat::Secs, true)
            }
            "aws:epochtime" => (time / 1000).to_string(),
            "aws:useragent" => text(user_agent.as_ref()?),
            "aws:referer" => text(referer.as_ref()?),
            "aws:resourceaccount" | "s3:resourceaccount" => self.access.owner.into(),
            "aws:userid" => principal.as_ref().map_or("anonymous".into(), Principal::id),
            "aws:principalaccount" => self.caller.account().unwrap_or("anonymous").into(),
            "aws:username" => principal.as_ref()?.user.name.clone(),
            "aws:principalarn" => return Some(principal.as_ref()?.arns()),
            "aws:principaltype" => match principal {
                None => "Anonymous",
                Some(principal) if principal.role_session().is_some() => "AssumedRole",
                Some(principal) if principal.user.owns_account => "Account",
                Some(_) => "User",
            }
            .into(),
            _ => return self.access.keys.values(key),
        };
        Some(vec![value])
    }
}

impl TableGrant {
    fn covers(&self, access: &Access<'_>) -> bool {
        let Some(path) = access.resource.strip_prefix("arn:aws:s3:::") else { return false };
        let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
        let is_inside = bucket == self.bucket && key.starts_with(&self.prefix);
        match access.action {
            "s3:GetObject" | "s3:GetObjectVersion" | "s3:GetObjectTagging" => is_inside,
            "s3:PutObject"
            | "s3:PutObjectTagging"
            | "s3:DeleteObject"
            | "s3:AbortMultipartUpload"
            | "s3:ListMultipartUploadParts" => is_inside && self.may_write,
            "s3:GetBucketLocation" => bucket == self.bucket,
            "s3:ListBucket" => {
                let listed = access.keys.values("s3:prefix").unwrap_or_default().concat();
                bucket == self.bucket && listed.starts_with(&self.prefix)
            }
            _ => false,
        }
    }
}
