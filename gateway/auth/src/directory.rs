//! The users and their keys. The root user comes from the settings; the others are stored, with their secret
//! keys sealed under the master key.

use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use nunatak_meta::record::{self, ParsedCache, Versioned};
use nunatak_meta::{Env, KeyRange, Meta, MetaError, SealingKey, Turns, Txn};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::policy::{Kind, Policy};
use crate::principal::StoredKey;
use crate::session::Session;
use crate::{AuthError, Principal, Result, User};

pub(crate) const ROOT: &str = "root";
const MAX_KEYS_PER_USER: usize = 10;
const CACHED_IDENTITIES: usize = 4096;

/// Rows by the first byte of their key. All but `USERS` hold a user's name.
const ACCOUNTS: u8 = b'A';
const EMAILS: u8 = b'E';
pub(crate) const ACCESS_KEYS: u8 = b'K';
pub(crate) const USERS: u8 = b'U';

pub(crate) fn row(space: u8, name: &str) -> Vec<u8> {
    [&[space], name.as_bytes()].concat()
}

#[derive(Clone, Serialize, Deserialize)]
pub struct KeyPair {
    pub access_key: String,
    pub secret_key: String,
}

impl KeyPair {
    pub fn generate(env: &Env) -> Self {
        // A leading hyphen would read as a flag on a command line.
        let secret_key = BASE64_URL_SAFE_NO_PAD.encode(env.random::<30>()).replace(['-', '_'], "x");
        Self { access_key: random_id(env, "AKIA"), secret_key }
    }

    pub fn validate(&self) -> Result<()> {
        check_text("an access key", &self.access_key, 3..=128, "-_.@+=")?;
        if !(8..=256).contains(&self.secret_key.len()) {
            return Err(AuthError::Invalid("a secret key has 8 to 256 bytes".into()));
        }
        Ok(())
    }
}

pub(crate) fn random_id(env: &Env, prefix: &str) -> String {
    let letters = env
        .random::<16>()
        .map(|byte| char::from(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"[usize::from(byte % 32)]));
    prefix.chars().chain(letters).collect()
}

fn check_text(what: &str, text: &str, length: std::ops::RangeInclusive<usize>, signs: &str) -> Result<()> {
    if length.contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c)) {
        return Ok(());
    }
    let (least, most) = length.into_inner();
    Err(AuthError::Invalid(format!("{what} has {least} to {most} letters, digits and signs from {signs}")))
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewUser {
    pub name: String,
    pub keys: Option<KeyPair>,
    pub policy: Option<String>,
    pub own_account: bool,
    pub email: Option<String>,
}

pub struct Directory {
    meta: Arc<dyn Meta>,
    pub(crate) env: Env,
    pub(crate) key: SealingKey,
    root: Arc<Versioned<User>>,
    pub(crate) root_keys: KeyPair,
    users: ParsedCache<User>,
    pub(crate) sessions: quick_cache::sync::Cache<String, Arc<Session>>,
    /// By the scope and secret that each derives from. It is no credential: the secret is looked up every time.
    pub(crate) signing_keys: quick_cache::sync::Cache<String, Arc<ring::hmac::Key>>,
    turns: Turns,
}

impl Directory {
    pub fn new(
        meta: Arc<dyn Meta>,
        master_key: &SealingKey,
        account: &str,
        root_keys: KeyPair,
        env: Env,
    ) -> Self {
        let root = User {
            name: ROOT.into(),
            id: ROOT.into(),
            account: account.into(),
            owns_account: true,
            email: None,
            policy: None,
            keys: Vec::new(),
            parsed_policy: OnceLock::new(),
        };
        Self {
            meta,
            env,
            key: master_key.derive(b"directory"),
            root: Arc::new(Versioned { record: root, version: 0 }),
            root_keys,
            users: ParsedCache::new(CACHED_IDENTITIES),
            sessions: quick_cache::sync::Cache::new(CACHED_IDENTITIES),
            signing_keys: quick_cache::sync::Cache::new(CACHED_IDENTITIES),
            turns: Turns::default(),
        }
    }

    pub fn env(&self) -> &Env {
        &self.env
    }

    /// The account that administers the server.
    pub fn root_account(&self) -> &str {
        &self.root.account
    }

    pub async fn user(&self, name: &str) -> Result<Option<Arc<Versioned<User>>>> {
        if name == ROOT {
            return Ok(Some(self.root.clone()));
        }
        Ok(self.users.load(&*self.meta, &row(USERS, name)).await?)
    }

    async fn user_by(&self, space: u8, name: &str) -> Result<Option<Arc<Versioned<User>>>> {
        match record::load::<String>(&*self.meta, &row(space, name)).await? {
            Some(name) => self.user(&name).await,
            None => Ok(None),
        }
    }

    /// The name of the user who owns `account`.
    pub async fn display_name(&self, account: &str) -> Result<Option<String>> {
        if account == self.root.account {
            return Ok(Some(ROOT.into()));
        }
        Ok(self.user_by(ACCOUNTS, account).await?.map(|user| user.name.clone()))
    }

    pub async fn account_of_email(&self, email: &str) -> Result<Option<String>> {
        Ok(self.user_by(EMAILS, &email.to_lowercase()).await?.map(|user| user.account.clone()))
    }

    /// The holder and the secret of a long-lived key.
    pub(crate) async fn long_lived(&self, access_key: &str) -> Result<(Principal, String)> {
        let (user, secret) = if access_key == self.root_keys.access_key {
            (self.root.clone(), self.root_keys.secret_key.clone())
        } else {
            let user = self.user_by(ACCESS_KEYS, access_key).await?.ok_or(AuthError::UnknownAccessKey)?;
            let key = user
                .keys
                .iter()
                .find(|key| key.access_key == access_key)
                .ok_or(AuthError::UnknownAccessKey)?;
            let secret = hex::decode(&key.sealed_secret)
                .ok()
                .and_then(|sealed| String::from_utf8(self.key.open(access_key.as_bytes(), &sealed)?).ok())
                .ok_or_else(|| MetaError::Damaged("the master key does not open a user's secret".into()))?;
            (user, secret)
        };
        Ok((Principal { user, origin_key: access_key.into(), session: None }, secret))
    }

    /// A user as they are now, for stored work that acts in their name. It holds no key, so it begins no session.
    pub async fn standing_principal(&self, name: &str, id: &str) -> Result<Principal> {
        let user = self.user(name).await?.filter(|user| user.id == id);
        let user = user.ok_or_else(|| AuthError::NotFound(format!("the user {name}")))?;
        Ok(Principal { user, origin_key: String::new(), session: None })
    }

    /// Signs in with a key pair given in full, as OAuth's client credentials are.
    pub async fn sign_in(&self, keys: &KeyPair) -> Result<Principal> {
        let (principal, secret) = self.long_lived(&keys.access_key).await?;
        let matches = secret.as_bytes().ct_eq(keys.secret_key.as_bytes());
        if matches.into() { Ok(principal) } else { Err(AuthError::BadSignature) }
    }

    pub async fn list_users(&self) -> Result<Vec<User>> {
        let rows = self.meta.scan_all(&KeyRange::prefix([USERS])).await?;
        Ok(rows.iter().map(|(_, entry)| record::decode(&entry.value)).collect::<Result<_, _>>()?)
    }

    pub async fn add_user(&self, new: NewUser) -> Result<(User, KeyPair)> {
        check_text("a user's name", &new.name, 1..=64, "-_.@+=,")?;
        new.email.iter().try_for_each(|email| check_text("an e-mail address", email, 3..=254, "-_.@+"))?;
        check_policy(new.policy.as_deref())?;
        let keys = new.keys.unwrap_or_else(|| KeyPair::generate(&self.env));
        let own_account =
            new.own_account.then(|| format!("{}", 100_000_000_000 + self.env.random_u64() % 900_000_000_000));
        let user = User {
            name: new.name,
            id: random_id(&self.env, "AIDA"),
            account: own_account.unwrap_or_else(|| self.root.account.clone()),
            owns_account: new.own_account,
            email: new.email.map(|email| email.to_lowercase()),
            policy: new.policy,
            keys: vec![self.store_key(&keys)?],
            parsed_policy: OnceLock::new(),
        };
        self.change_user(&user.name, |existing| match existing {
            Some(_) => Err(AuthError::Exists(format!("the user {}", user.name))),
            None => Ok(Some(user.clone())),
        })
        .await?;
        Ok((user, keys))
    }

    pub async fn remove_user(&self, name: &str) -> Result<()> {
        self.change_user(name, |user| existing(name, user).map(|_| None)).await.map(drop)
    }

    pub async fn set_policy(&self, name: &str, policy: Option<String>) -> Result<()> {
        check_policy(policy.as_deref())?;
        self.change_user(name, |user| Ok(Some(User { policy: policy.clone(), ..existing(name, user)? })))
            .await
            .map(drop)
    }

    pub async fn add_key(&self, name: &str) -> Result<(User, KeyPair)> {
        let keys = KeyPair::generate(&self.env);
        let stored = self.store_key(&keys)?;
        let add = |user| {
            let mut user = existing(name, user)?;
            if user.keys.len() >= MAX_KEYS_PER_USER {
                return Err(AuthError::Invalid(format!("a user has at most {MAX_KEYS_PER_USER} keys")));
            }
            user.keys.push(stored.clone());
            Ok(Some(user))
        };
        Ok((existing(name, self.change_user(name, add).await?)?, keys))
    }

    pub async fn remove_key(&self, name: &str, access_key: &str) -> Result<()> {
        let remove = |user| {
            let mut user = existing(name, user)?;
            let position = user.access_keys().position(|key| key == access_key);
            user.keys.remove(
                position.ok_or_else(|| AuthError::NotFound(format!("the key {access_key} of {name}")))?,
            );
            Ok(Some(user))
        };
        self.change_user(name, remove).await.map(drop)
    }

    fn store_key(&self, keys: &KeyPair) -> Result<StoredKey> {
        keys.validate()?;
        if keys.access_key == self.root_keys.access_key {
            return Err(AuthError::Exists(format!("the access key {}", keys.access_key)));
        }
        let sealed = self.key.seal(&self.env, keys.access_key.as_bytes(), keys.secret_key.as_bytes());
        Ok(StoredKey { access_key: keys.access_key.clone(), sealed_secret: hex::encode(sealed) })
    }

    /// Replaces a user's row and keeps the rows that point at it in step.
    async fn change_user(
        &self,
        name: &str,
        change: impl Fn(Option<User>) -> Result<Option<User>>,
    ) -> Result<Option<User>> {
        if name == ROOT {
            return Err(AuthError::Invalid("the user root is defined by the server's settings".into()));
        }
        let mut retries = self.turns.retries(&*self.meta, name);
        loop {
            let before = record::load::<User>(&*self.meta, &row(USERS, name)).await?;
            let mut txn = Txn::new();
            txn.expect(row(USERS, name), before.as_ref().map(|user| user.version)).delete(row(USERS, name));
            let held: Vec<_> = before.iter().flat_map(|user| pointers(user)).collect();
            for (key, _) in &held {
                txn.delete(&**key);
            }
            let after = change(before.map(|user| user.record))?;
            if let Some(user) = &after {
                txn.put(row(USERS, name), record::encode(user));
                for pointer in pointers(user) {
                    if !held.contains(&pointer) {
                        if self.meta.get(&pointer.0).await?.is_some() {
                            return Err(AuthError::Exists(pointer.1));
                        }
                        txn.expect(&*pointer.0, None);
                    }
                    txn.put(pointer.0, record::encode(&name));
                }
            }
            if retries.commit(txn).await? {
                return Ok(after);
            }
        }
    }
}

/// The rows that lead to `user`, each with its description.
fn pointers(user: &User) -> Vec<(Vec<u8>, String)> {
    let keys = user.access_keys().map(|key| (row(ACCESS_KEYS, key), format!("the access key {key}")));
    let email =
        user.email.iter().map(|email| (row(EMAILS, email), format!("a user with the address {email}")));
    let account =
        user.owns_account.then(|| (row(ACCOUNTS, &user.account), format!("the account {}", user.account)));
    keys.chain(email).chain(account).collect()
}

fn existing(name: &str, user: Option<User>) -> Result<User> {
    user.ok_or_else(|| AuthError::NotFound(format!("the user {name}")))
}

fn check_policy(text: Option<&str>) -> Result<()> {
    let parsed = text.map(|text| Policy::parse(text, Kind::Identity)).transpose();
    parsed.map(drop).map_err(|error| AuthError::Invalid(format!("the policy is malformed: {error}")))
}
