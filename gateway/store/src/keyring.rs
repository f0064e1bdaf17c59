//! Keys for encrypted objects. Each object has a random data key, stored only sealed under the master key,
//! a named key or the customer's key.

use minicbor::{Decode, Encode};
use nunatak_meta::{KeyRange, MetaError, Millis, SealingKey, Txn, record};
use serde::{Deserialize, Serialize};

use crate::{Result, Store, StoreError, keys};

const MAX_KEY_NAME_BYTES: usize = 256;
const DEFAULT_KEY: &str = "aws/s3";

#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode, Serialize, Deserialize)]
pub enum KeySource {
    /// SSE-S3.
    #[n(0)]
    Managed,
    /// SSE-KMS. With no key id, the keyring's default key.
    #[n(1)]
    Kms {
        #[n(0)]
        key_id: Option<String>,
        #[n(1)]
        context: Option<String>,
        #[n(2)]
        bucket_key: bool,
    },
    /// SSE-C.
    #[n(2)]
    Customer,
}

#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Encryption {
    #[n(0)]
    pub source: KeySource,
    #[cbor(n(1), with = "minicbor::bytes")]
    sealed_key: Vec<u8>,
}

impl Encryption {
    pub(crate) fn hides_md5(&self) -> bool {
        self.source != KeySource::Managed
    }
}

#[derive(Clone)]
pub struct DataKey {
    pub(crate) secret: SealingKey,
    pub encryption: Encryption,
}

#[derive(Serialize, Deserialize)]
struct NamedKey {
    sealed: String,
    created: Millis,
}

impl KeySource {
    pub fn kms_key_name(&self) -> Option<&str> {
        match self {
            Self::Kms { key_id, .. } => Some(key_id.as_deref().map_or(DEFAULT_KEY, key_name)),
            _ => None,
        }
    }

    /// Sealing binds the KMS encryption context to the data key.
    fn context(&self) -> &[u8] {
        match self {
            Self::Kms { context: Some(context), .. } => context.as_bytes(),
            _ => &[],
        }
    }
}

/// A key id is a name, `alias/NAME`, or an ARN that ends in `key/NAME` or `alias/NAME`.
fn key_name(key_id: &str) -> &str {
    let resource =
        if key_id.starts_with("arn:") { key_id.splitn(6, ':').last().unwrap_or(key_id) } else { key_id };
    resource.strip_prefix("key/").or(resource.strip_prefix("alias/")).unwrap_or(resource)
}

impl Store {
    pub async fn add_kms_key(&self, name: &str) -> Result<()> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        if !is_plain || !(1..=MAX_KEY_NAME_BYTES).contains(&name.len()) {
            let rule = "a key's name has 1 to 256 letters, digits, hyphens, underscores and dots";
            return Err(StoreError::InvalidRequest(rule.into()));
        }
        let sealed = self.keyring_key().seal(&self.env, name.as_bytes(), &SealingKey::generate(&self.env).0);
        let key = NamedKey { sealed: hex::encode(sealed), created: self.env.now() };
        let mut txn = Txn::new();
        txn.expect(keys::kms_key(name), None).put(keys::kms_key(name), record::encode(&key));
        match self.meta.commit(txn).await {
            Err(MetaError::Conflict) => Err(StoreError::KmsKeyExists(name.into())),
            outcome => Ok(outcome.map(drop)?),
        }
    }

    pub async fn kms_key_names(&self) -> Result<Vec<String>> {
        let rows = self.meta.scan_all(&KeyRange::prefix([keys::KMS_KEYS])).await?;
        Ok(rows.iter().map(|(key, _)| String::from_utf8_lossy(&key[1..]).into_owned()).collect())
    }

    /// A fresh key for a new object, or `None` if there is no `source`.
    pub async fn new_data_key(
        &self,
        source: Option<&KeySource>,
        customer_key: Option<&SealingKey>,
    ) -> Result<Option<DataKey>> {
        let Some(source) = source else { return Ok(None) };
        let secret = SealingKey::generate(&self.env);
        let sealed_key =
            self.outer_key(source, customer_key).await?.seal(&self.env, source.context(), &secret.0);
        Ok(Some(DataKey { secret, encryption: Encryption { source: source.clone(), sealed_key } }))
    }

    /// The key of a stored object or upload, or `None` if it is not encrypted.
    pub async fn data_key(
        &self,
        encryption: Option<&Encryption>,
        customer_key: Option<&SealingKey>,
    ) -> Result<Option<DataKey>> {
        let is_customers = encryption.is_some_and(|encryption| encryption.source == KeySource::Customer);
        if customer_key.is_some() && !is_customers {
            return Err(StoreError::InvalidRequest(
                "the object is not encrypted with a customer's key".into(),
            ));
        }
        let Some(encryption) = encryption else { return Ok(None) };
        let outer = self.outer_key(&encryption.source, customer_key).await?;
        match outer.open_key(encryption.source.context(), &encryption.sealed_key) {
            Some(secret) => Ok(Some(DataKey { secret, encryption: encryption.clone() })),
            None if is_customers => Err(StoreError::CustomerKeyWrong),
            None => Err(StoreError::Damaged("the master key does not open an object's key".into())),
        }
    }

    fn keyring_key(&self) -> SealingKey {
        self.master_key.derive(b"keyring")
    }

    async fn outer_key(&self, source: &KeySource, customer_key: Option<&SealingKey>) -> Result<SealingKey> {
        let key_id = match source {
            KeySource::Managed => return Ok(self.master_key.derive(b"sse-s3")),
            KeySource::Customer => return customer_key.cloned().ok_or(StoreError::CustomerKeyMissing),
            KeySource::Kms { key_id, .. } => {
                key_id.as_deref().filter(|key_id| key_name(key_id) != DEFAULT_KEY)
            }
        };
        let Some(key_id) = key_id else { return Ok(self.master_key.derive(b"sse-kms default")) };
        let name = key_name(key_id);
        let key = record::load::<NamedKey>(&*self.meta, &keys::kms_key(name)).await?;
        let sealed = hex::decode(&key.ok_or_else(|| StoreError::NoSuchKmsKey(key_id.into()))?.sealed).ok();
        sealed
            .and_then(|sealed| self.keyring_key().open_key(name.as_bytes(), &sealed))
            .ok_or_else(|| StoreError::Damaged(format!("the master key does not open the key {name}")))
    }
}
