//! Temporary keys and bearer tokens. Nothing is stored: a token carries its terms, sealed with the secret of
//! the key that began it, so it survives restarts and ends when that key or its user goes.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use nunatak_meta::Millis;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::directory::random_id;
use crate::policy::{Kind, Policy};
use crate::{AuthError, Directory, Principal, Result};

/// Confines keys to one table's files.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TableGrant {
    /// `None` while the table is only staged.
    pub table: Option<[u8; 16]>,
    pub bucket: String,
    /// Empty, or ending in a slash.
    pub prefix: String,
    pub may_write: bool,
    /// Whether the catalog made the folder. There the rights on the table stand in for rights on S3. A folder
    /// that a user chose may hold other things, so there the user's own rights are needed too.
    pub is_assigned: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionTerms {
    pub expires: Millis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role_session: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<TableGrant>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Session {
    /// The temporary access key. A bearer token has none.
    key: Option<String>,
    pub origin_key: String,
    pub user: String,
    user_id: String,
    pub terms: SessionTerms,
    #[serde(skip)]
    pub policy: Option<Policy>,
}

pub struct SessionKeys {
    pub access_key: String,
    pub secret_key: String,
    pub token: String,
    pub principal: Principal,
}

impl Principal {
    /// Terms for a session that has no more rights than this one.
    pub fn terms_until(&self, expires: Millis) -> SessionTerms {
        SessionTerms {
            expires,
            ..self.session.as_ref().map(|session| session.terms.clone()).unwrap_or_default()
        }
    }

    pub fn expires(&self) -> Option<Millis> {
        self.session.as_ref().map(|session| session.terms.expires)
    }
}

impl Directory {
    /// Temporary keys that act as the user `name`, which the caller must be entitled to.
    pub async fn issue_keys(
        &self,
        caller: &Principal,
        name: &str,
        terms: SessionTerms,
    ) -> Result<SessionKeys> {
        let access_key = random_id(&self.env, "ASIA");
        let token = self.issue(caller, name, Some(access_key.clone()), terms).await?;
        let (principal, secret_key) = self.credentials(&access_key, Some(&token)).await?;
        Ok(SessionKeys { access_key, secret_key, token, principal })
    }

    pub async fn issue_bearer(&self, caller: &Principal, expires: Millis) -> Result<String> {
        self.issue(caller, &caller.user.name, None, caller.terms_until(expires)).await
    }

    async fn issue(
        &self,
        caller: &Principal,
        name: &str,
        key: Option<String>,
        terms: SessionTerms,
    ) -> Result<String> {
        let user = self.user(name).await?.ok_or_else(|| AuthError::NotFound(format!("the user {name}")))?;
        let origin_key = caller.origin_key.clone();
        let (_, secret) = self.long_lived(&origin_key).await?;
        let session = Session {
            key,
            origin_key,
            user: user.name.clone(),
            user_id: user.id.clone(),
            terms,
            policy: None,
        };
        let claims = BASE64.encode(serde_json::to_vec(&session).map_err(|_| AuthError::InvalidToken)?);
        Ok(format!("{claims}.{}", self.mac("token", &secret, &claims)))
    }

    fn mac(&self, purpose: &str, secret: &str, claims: &str) -> String {
        BASE64.encode(
            &self.key.derive(secret.as_bytes()).derive([purpose, claims].join(" ").as_bytes()).0[..30],
        )
    }

    pub async fn bearer(&self, token: &str) -> Result<Principal> {
        Ok(self.open(token, None).await?.0)
    }

    /// The holder and the secret of a key, long-lived or temporary.
    pub async fn credentials(&self, access_key: &str, token: Option<&str>) -> Result<(Principal, String)> {
        match token.filter(|token| !token.is_empty()) {
            Some(token) => self.open(token, Some(access_key)).await,
            None => self.long_lived(access_key).await,
        }
    }

    async fn open(&self, token: &str, access_key: Option<&str>) -> Result<(Principal, String)> {
        let (claims, mac) = token.split_once('.').ok_or(AuthError::InvalidToken)?;
        let cached = self.sessions.get(claims);
        let session = cached.clone().or_else(|| parse(claims)).ok_or(AuthError::InvalidToken)?;
        let secret = match self.long_lived(&session.origin_key).await {
            Err(AuthError::UnknownAccessKey) => return Err(AuthError::InvalidToken),
            found => found?.1,
        };
        let is_genuine: bool = self.mac("token", &secret, claims).as_bytes().ct_eq(mac.as_bytes()).into();
        if !is_genuine || session.key.as_deref() != access_key {
            return Err(AuthError::InvalidToken);
        }
        if session.terms.expires <= self.env.now() {
            return Err(AuthError::ExpiredToken);
        }
        if cached.is_none() {
            self.sessions.insert(claims.into(), session.clone());
        }
        let user = self.user(&session.user).await?.filter(|user| user.id == session.user_id);
        let origin_key = session.origin_key.clone();
        let principal =
            Principal { user: user.ok_or(AuthError::InvalidToken)?, origin_key, session: Some(session) };
        Ok((principal, self.mac("secret", &secret, claims)))
    }
}

fn parse(claims: &str) -> Option<Arc<Session>> {
    let mut session: Session = serde_json::from_slice(&BASE64.decode(claims).ok()?).ok()?;
    session.policy =
        session.terms.policy.as_ref().map(|text| Policy::parse(text, Kind::Identity)).transpose().ok()?;
    Some(Arc::new(session))
}
