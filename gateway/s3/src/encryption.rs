//! The headers of server-side encryption.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderMap;
use nunatak_auth::Access;
use nunatak_meta::SealingKey;
use nunatak_store::{Algorithm, DataKey, Encryption, KeySource};

use crate::call::Call;
use crate::error::{Error, Result};
use crate::reply::SetHeader;

pub const ALGORITHM: &str = "x-amz-server-side-encryption";
pub const KMS_KEY_ID: &str = "x-amz-server-side-encryption-aws-kms-key-id";
pub const KMS_CONTEXT: &str = "x-amz-server-side-encryption-context";
const BUCKET_KEY: &str = "x-amz-server-side-encryption-bucket-key-enabled";
const MAX_CONTEXT_BYTES: usize = 4096;

/// The algorithm, key and key digest of SSE-C, for the object itself and for a copy's source.
pub const CUSTOMER: [&str; 3] = [
    "x-amz-server-side-encryption-customer-algorithm",
    "x-amz-server-side-encryption-customer-key",
    "x-amz-server-side-encryption-customer-key-md5",
];
pub const SOURCE_CUSTOMER: [&str; 3] = [
    "x-amz-copy-source-server-side-encryption-customer-algorithm",
    "x-amz-copy-source-server-side-encryption-customer-key",
    "x-amz-copy-source-server-side-encryption-customer-key-md5",
];

pub fn customer_key(call: &Call, names: [&str; 3]) -> Result<Option<SealingKey>> {
    let (algorithm, key, md5) = match names.map(|name| call.header(name)) {
        [None, None, None] => return Ok(None),
        [Some(algorithm), Some(key), Some(md5)] => (algorithm, key, md5),
        _ => return Err(Error::argument("a customer's key comes with its algorithm and its MD5")),
    };
    let connection = call.caller.connection;
    if !connection.is_tls && !connection.peer.to_canonical().is_loopback() {
        return Err(Error::request("a customer's key must be sent over TLS"));
    }
    if algorithm != "AES256" {
        return Err(Error::new(
            400,
            "InvalidEncryptionAlgorithmError",
            "the customer's algorithm must be AES256",
        ));
    }
    let key = BASE64_STANDARD.decode(key).ok().and_then(|key| <[u8; 32]>::try_from(key).ok());
    let key = key.ok_or_else(|| Error::argument("the customer's key is not 32 bytes in base64"))?;
    if BASE64_STANDARD.encode(Algorithm::Md5.digest(&key).digest) != md5 {
        return Err(Error::argument("the MD5 of the customer's key does not match the key"));
    }
    Ok(Some(SealingKey(key)))
}

pub fn source(
    algorithm: &str,
    key_id: Option<String>,
    context: Option<String>,
    bucket_key: bool,
) -> Result<KeySource> {
    match algorithm {
        "aws:kms" => Ok(KeySource::Kms { key_id, context, bucket_key }),
        "AES256" if key_id.is_none() && context.is_none() => Ok(KeySource::Managed),
        "AES256" => Err(Error::argument("a KMS key or context needs the algorithm aws:kms")),
        "aws:kms:dsse" => Err(Error::not_implemented("dual-layer encryption")),
        _ => Err(Error::argument(format!("{algorithm} is not an encryption algorithm"))),
    }
}

/// The right to an object covers its key, unless a policy denies the key outright.
fn require_not_denied(call: &Call, action: &str, source: Option<&KeySource>) -> Result<()> {
    let Some(name) = source.and_then(KeySource::kms_key_name) else { return Ok(()) };
    let account = call.shared.directory.root_account();
    let arn = format!("arn:aws:kms:{}:{account}:key/{name}", call.shared.settings.region);
    if call.caller.is_explicitly_denied(&Access::new(action, &arn, account)) {
        return Err(Error::denied(format!("a policy denies {action} on {arn}")));
    }
    Ok(())
}

/// The key for a new object: as the request asks, or else as its table or its bucket does.
pub async fn new_key(call: &Call) -> Result<Option<DataKey>> {
    let customer = customer_key(call, CUSTOMER)?;
    let [key_id, context] = [KMS_KEY_ID, KMS_CONTEXT].map(|name| call.header(name).map(String::from));
    let is_context = |text: &String| {
        let json = BASE64_STANDARD.decode(text).unwrap_or_default();
        text.len() <= MAX_CONTEXT_BYTES && serde_json::from_slice::<serde_json::Map<_, _>>(&json).is_ok()
    };
    if !context.as_ref().is_none_or(is_context) {
        return Err(Error::argument("the encryption context is not a JSON object in at most 4 KB of base64"));
    }
    let source = match (call.header(ALGORITHM), &customer) {
        (Some(_), Some(_)) => return Err(Error::argument("a customer's key excludes other encryption")),
        (Some(algorithm), None) => Some(source(algorithm, key_id, context, call.is_set(BUCKET_KEY))?),
        (None, _) if key_id.is_some() || context.is_some() => {
            return Err(Error::argument("a KMS key or context needs the algorithm aws:kms"));
        }
        (None, Some(_)) => Some(KeySource::Customer),
        (None, None) => call.table_encryption.as_ref().or(call.bucket()?.config.encryption.as_ref()).cloned(),
    };
    require_not_denied(call, "kms:GenerateDataKey", source.as_ref())?;
    Ok(call.store().new_data_key(source.as_ref(), customer.as_ref()).await?)
}

/// The key of a stored object or upload, opened with the customer's key in `names` if it needs one.
pub async fn open_key(
    call: &Call,
    encryption: Option<&Encryption>,
    names: [&str; 3],
) -> Result<Option<DataKey>> {
    require_not_denied(call, "kms:Decrypt", encryption.map(|encryption| &encryption.source))?;
    Ok(call.store().data_key(encryption, customer_key(call, names)?.as_ref()).await?)
}

pub fn describe(call: &Call, headers: &mut HeaderMap, encryption: Option<&Encryption>) {
    match encryption.map(|encryption| &encryption.source) {
        None => {}
        Some(KeySource::Managed) => headers.set(ALGORITHM, "AES256"),
        Some(KeySource::Customer) => {
            headers.set(CUSTOMER[0], "AES256");
            call.header(CUSTOMER[2]).into_iter().for_each(|md5| headers.set(CUSTOMER[2], md5));
        }
        Some(KeySource::Kms { key_id, context, bucket_key }) => {
            let (region, account) = (&call.shared.settings.region, call.shared.directory.root_account());
            headers.set(ALGORITHM, "aws:kms");
            headers.set(
                KMS_KEY_ID,
                key_id.clone().unwrap_or_else(|| format!("arn:aws:kms:{region}:{account}:alias/aws/s3")),
            );
            context
                .iter()
                .filter(|_| !call.method.is_safe())
                .for_each(|context| headers.set(KMS_CONTEXT, context));
            if *bucket_key {
                headers.set(BUCKET_KEY, true);
            }
        }
    }
}
