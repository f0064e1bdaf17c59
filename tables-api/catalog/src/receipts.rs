//! Receipts, by which a request that is sent again is known. One is stored in the commit of the change that it
//! stands for.

use std::time::Duration;

use nunatak_meta::{KeyRange, Millis, Txn, record};
use nunatak_store::Algorithm;
use tokio::sync::MutexGuard;

use crate::{Catalog, Result, keys};

/// How long clients may rely on a receipt. It is kept for twice as long.
pub const RECEIPT_LIFETIME: Duration = Duration::from_secs(30 * 60);

#[derive(Debug, Clone, Copy, Hash)]
pub struct Receipt([u8; 16]);

impl Receipt {
    /// `parts` must tell the request from every other, its sender included.
    pub fn of(parts: &[&str]) -> Self {
        let mut receipt = [0; 16];
        receipt.copy_from_slice(&Algorithm::Sha256.digest(&record::encode(&parts)).digest[..16]);
        Self(receipt)
    }

    fn key(self) -> Vec<u8> {
        [&[keys::RECEIPTS], &self.0[..]].concat()
    }
}

impl std::fmt::Display for Receipt {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl Catalog {
    /// The same catalog, except that a change made through it stores `receipt`.
    pub fn with_receipt(&self, receipt: Receipt) -> Self {
        Self { receipt: Some(receipt), ..self.clone() }
    }

    /// Makes a resend wait for the request that is still running.
    pub async fn receipt_turn(&self, receipt: Receipt) -> MutexGuard<'_, ()> {
        self.receipt_turns.take(receipt).await
    }

    pub async fn has_receipt(&self, receipt: Receipt) -> Result<bool> {
        Ok(self.pointers.get(&receipt.key()).await?.is_some())
    }

    /// Begins the commit of a change that a client asked for.
    pub(crate) fn txn(&self) -> Txn {
        let mut txn = self.riders.clone();
        self.receipt.into_iter().for_each(|receipt| self.sign(&mut txn, receipt));
        txn
    }

    pub(crate) fn sign(&self, txn: &mut Txn, receipt: Receipt) {
        txn.put(receipt.key(), record::encode(&self.env.now()));
    }

    pub async fn expire_receipts(&self) -> Result<()> {
        let (mut range, cutoff) =
            (KeyRange::prefix([keys::RECEIPTS]), self.env.now() - 2 * RECEIPT_LIFETIME.as_millis() as Millis);
        loop {
            let (page, mut txn) = (self.pointers.scan(&range, 1000).await?, Txn::new());
            for (key, entry) in &page.rows {
                range.resume_after(key);
                if record::decode::<Millis>(&entry.value)? < cutoff {
                    txn.delete(key.to_vec());
                }
            }
            if txn.has_writes() {
                self.pointers.commit(txn).await?;
            }
            if !page.more {
                return Ok(());
            }
        }
    }
}
