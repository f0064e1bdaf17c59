//! Sealing of small secrets that are stored in records: data keys and users' secret keys.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;

use crate::Env;

/// 256 secret bits. It has no `Debug`, so it cannot reach a log.
#[derive(Clone, PartialEq, Eq)]
pub struct SealingKey(pub [u8; 32]);

impl SealingKey {
    pub fn generate(env: &Env) -> Self {
        Self(env.random())
    }

    /// An independent key for each `purpose`.
    pub fn derive(&self, purpose: &[u8]) -> Self {
        let mut key = [0; 32];
        key.copy_from_slice(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), purpose).as_ref());
        Self(key)
    }

    pub fn cipher(&self) -> LessSafeKey {
        LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &self.0).expect("AES-256 takes 32 bytes"))
    }

    /// Encrypts under a random nonce. The result opens only with the same key and `context`.
    pub fn seal(&self, env: &Env, context: &[u8], secret: &[u8]) -> Vec<u8> {
        let nonce = env.random::<NONCE_LEN>();
        let mut sealed = secret.to_vec();
        self.cipher()
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(context), &mut sealed)
            .expect("a secret is far below AES-GCM's size limit");
        [&nonce, sealed.as_slice()].concat()
    }

    pub fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, rest) = sealed.split_first_chunk::<NONCE_LEN>()?;
        let mut buffer = rest.to_vec();
        let nonce = Nonce::assume_unique_for_key(*nonce);
        Some(self.cipher().open_in_place(nonce, Aad::from(context), &mut buffer).ok()?.to_vec())
    }

    pub fn open_key(&self, context: &[u8], sealed: &[u8]) -> Option<Self> {
        self.open(context, sealed)?.try_into().ok().map(Self)
    }
}
