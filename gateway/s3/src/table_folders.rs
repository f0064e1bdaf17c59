//! Objects in a table's folder follow the table: rights on its data reach them, and they get its encryption.

use std::borrow::Cow;

use nunatak_auth::{Caller, TableGrant};
use nunatak_store::{KeySource, StoreError};

use crate::call::Call;
use crate::error::Result;

#[async_trait::async_trait]
pub trait TableFolders: Send + Sync + 'static {
    /// The caller's rights on the table whose folder holds `key`, and that table's encryption.
    async fn rules(
        &self,
        caller: &Caller,
        bucket: &str,
        key: &str,
    ) -> Result<(Option<TableGrant>, Option<KeySource>), StoreError>;

    /// Is told of what a client has done to an object, so that maintenance can give way to a table's writers.
    fn observe(&self, bucket: &str, key: &str, touch: Touch);
}

#[derive(Debug, Clone, Copy)]
pub enum Touch {
    Read,
    UploadBegun,
    /// Or an upload was given up.
    Written,
}

impl Call {
    /// This call, with the rules of the table whose folder holds `key`.
    pub async fn in_folder_of(&self, key: &str) -> Result<Cow<'_, Self>> {
        let Some(bucket) = self.bucket.as_ref().filter(|bucket| bucket.config.holds_tables) else {
            return Ok(Cow::Borrowed(self));
        };
        let gains_no_rights =
            self.caller.principal.as_ref().is_none_or(|principal| {
                principal.table_grant().is_some() || principal.is_root_of(&bucket.owner)
            });
        if gains_no_rights && self.method.is_safe() {
            return Ok(Cow::Borrowed(self));
        }
        let mut call = self.clone();
        (call.caller.folder_grant, call.table_encryption) =
            self.shared.table_folders.rules(&self.caller, &bucket.name, key).await?;
        Ok(Cow::Owned(call))
    }
}
