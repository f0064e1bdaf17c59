//! Asking for an archived object back.

use crate::{Bucket, EventKind, Origin, Restore, Result, Storage, StorageClass, Store, StoreError, Summary};

impl Store {
    /// Starts a restore, or gives a restored object `days` from now. Returns whether it started one.
    pub async fn restore(
        &self,
        bucket: &Bucket,
        key: &str,
        seen: &Summary,
        days: Option<u32>,
        origin: &Origin,
    ) -> Result<bool> {
        let now = self.env.now();
        let until = days.map(|days| self.aging.deadline(now, days));
        let edit = move |storage: Storage| -> Result<Storage> {
            if !storage.tier.needs_restore() {
                return Err(StoreError::NotArchived);
            }
            if days.is_some() == (storage.class == StorageClass::IntelligentTiering) {
                return Err(StoreError::RestoreDays);
            }
            let restore = match (storage.restore, until) {
                (Some(Restore::Ongoing { .. }), _) => return Err(StoreError::RestoreInProgress),
                (Some(Restore::Done { .. }), Some(until)) => Restore::Done { until },
                _ => Restore::Ongoing { days },
            };
            Ok(Storage { restore: Some(restore), used: Some(now), is_pushed_down: false, ..storage })
        };
        let event = Some((EventKind::RestoreRequested, origin));
        let before = self.edit_storage(bucket, key, seen.into(), event, &edit).await?;
        Ok(before.ok_or(StoreError::NoSuchKey)?.restore.is_none())
    }
}
