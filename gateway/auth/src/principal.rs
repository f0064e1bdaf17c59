//! Users, and the identity behind a request.

use std::sync::{Arc, OnceLock};

use nunatak_meta::record::Versioned;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::TableGrant;
use crate::policy::{Kind, Policy};
use crate::session::Session;

const ACCOUNT_DIGITS: usize = 12;

#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    /// Tells a user from an earlier one of the same name.
    pub id: String,
    pub account: String,
    /// The root of an account needs no policy for what the account may do.
    pub owns_account: bool,
    pub email: Option<String>,
    pub policy: Option<String>,
    pub(crate) keys: Vec<StoredKey>,
    #[serde(skip)]
    pub(crate) parsed_policy: OnceLock<Option<Policy>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredKey {
    pub access_key: String,
    pub sealed_secret: String,
}

impl User {
    pub fn arn(&self) -> String {
        let Self { account, name, .. } = self;
        if self.owns_account {
            format!("arn:aws:iam::{account}:root")
        } else {
            format!("arn:aws:iam::{account}:user/{name}")
        }
    }

    pub fn access_keys(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|key| &*key.access_key)
    }

    pub(crate) fn identity_policy(&self) -> Option<&Policy> {
        self.parsed_policy.get_or_init(|| Policy::parse(self.policy.as_ref()?, Kind::Identity).ok()).as_ref()
    }
}

/// S3's 64-digit name for an account. It ends in the account's number, so it needs no index.
pub fn canonical_id(account: &str) -> String {
    hex::encode(&digest(&SHA256, account.as_bytes()).as_ref()[..26]) + account
}

pub fn account_of_canonical_id(id: &str) -> Option<&str> {
    id.get(id.len().checked_sub(ACCOUNT_DIGITS)?..).filter(|account| canonical_id(account) == id)
}

#[derive(Clone)]
pub struct Principal {
    pub(crate) user: Arc<Versioned<User>>,
    /// The long-lived key that signed the request or began its session.
    pub(crate) origin_key: String,
    pub(crate) session: Option<Arc<Session>>,
}

impl Principal {
    pub fn user(&self) -> &User {
        &self.user
    }

    pub fn account(&self) -> &str {
        &self.user.account
    }

    pub fn is_temporary(&self) -> bool {
        self.session.is_some()
    }

    /// Whether a session policy or a table grant narrows the user's rights.
    pub fn is_narrowed(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.policy.is_some() || session.terms.table.is_some())
    }

    pub fn is_root_of(&self, account: &str) -> bool {
        self.user.owns_account && !self.is_narrowed() && self.account() == account
    }

    pub fn table_grant(&self) -> Option<&TableGrant> {
        self.session.as_ref()?.terms.table.as_ref()
    }

    pub(crate) fn role_session(&self) -> Option<&str> {
        self.session.as_ref()?.terms.role_session.as_deref()
    }

    pub fn arn(&self) -> String {
        match self.role_session() {
            Some(session) => {
                format!("arn:aws:sts::{}:assumed-role/{}/{session}", self.account(), self.user.name)
            }
            None => self.user.arn(),
        }
    }

    /// Every ARN by which a resource policy can name this caller. A role is its user, so a statement about the
    /// user binds the role too.
    pub(crate) fn arns(&self) -> Vec<String> {
        let mut arns = vec![self.user.arn()];
        if self.role_session().is_some() {
            arns.extend([self.arn(), format!("arn:aws:iam::{}:role/{}", self.account(), self.user.name)]);
        }
        arns
    }

    pub fn id(&self) -> String {
        match self.role_session() {
            Some(session) => format!("{}:{session}", self.user.id),
            None if self.user.owns_account => self.user.account.clone(),
            None => self.user.id.clone(),
        }
    }
}
