//! Small named records that the layers above keep beside the index.

use nunatak_meta::{Txn, record};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Result, Store, keys};

impl Store {
    pub async fn note<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        Ok(record::load::<T>(&*self.meta, &keys::note(name))
            .await?
            .map(|note| note.record)
            .unwrap_or_default())
    }

    /// Changes a note atomically, and returns it. `edit` may run more than once.
    pub async fn edit_note<T>(&self, name: &str, edit: &(dyn Fn(&mut T) + Sync)) -> Result<T>
    where
        T: Serialize + DeserializeOwned + Default + Send,
    {
        let key = keys::note(name);
        let mut retries = self.turns.retries(&*self.meta, &key);
        loop {
            let old = self.meta.get(&key).await?;
            let mut note: T =
                old.as_ref().map(|old| record::decode(&old.value)).transpose()?.unwrap_or_default();
            edit(&mut note);
            let value = record::encode(&note);
            if old.as_ref().is_some_and(|old| old.value[..] == value[..]) {
                return Ok(note);
            }
            let mut txn = Txn::new();
            txn.expect(&*key, old.map(|old| old.version)).put(&*key, value);
            if retries.commit(txn).await? {
                return Ok(note);
            }
        }
    }
}
