//! Changing the tags, ACL or lock of a version in place.

use std::collections::BTreeMap;

use crate::change::Change;
use crate::stack::Stack;
use crate::{Bucket, EventKind, Grant, Origin, Result, Retention, Store, StoreError, Summary};

#[derive(Debug, Clone)]
pub enum Update {
    SetTags(BTreeMap<String, String>),
    DeleteTags,
    Acl(Option<Vec<Grant>>),
    Retention { retention: Option<Retention>, bypass_governance: bool },
    LegalHold(bool),
}

/// Whether going from `old` to `new` protects the object at least as long and in the same mode.
fn extends(old: Retention, new: Option<Retention>) -> bool {
    new.is_some_and(|new| new.until >= old.until && new.mode == old.mode)
}

impl Store {
    /// Changes the very version that the caller saw. If a write has replaced it since, the change counts as
    /// made just before that write, and so is not applied to an object that the caller never asked about.
    pub async fn update(
        &self,
        bucket: &Bucket,
        key: &str,
        seen: &Summary,
        update: &Update,
        origin: &Origin,
    ) -> Result<()> {
        let mut retries = self.turns.retries(&*self.meta, (bucket.id, key));
        loop {
            let mut change = Change::begin(self, bucket).await?;
            let mut stack = Stack::load(self, bucket, key).await?;
            let mut object = match stack.find(seen.version_id()).await? {
                Some(object) if object.summary.sequence == seen.sequence => object,
                Some(_) => return Ok(()),
                None if stack.is_stale().await? => continue,
                None => return Err(StoreError::NoSuchVersion),
            };
            if !change.follow_update(key, &mut object, update, origin) {
                return Ok(());
            }
            let attributes = &mut object.detail.attributes;
            let event = match update.clone() {
                Update::SetTags(tags) => {
                    attributes.tags = tags;
                    Some(EventKind::TagsPut)
                }
                Update::DeleteTags => {
                    attributes.tags.clear();
                    Some(EventKind::TagsDeleted)
                }
                Update::Acl(acl) => {
                    attributes.acl = acl;
                    Some(EventKind::AclPut)
                }
                Update::Retention { retention, bypass_governance } => {
                    if let Some(old) = attributes.retention.filter(|old| !extends(*old, retention)) {
                        old.release(self.env.now(), bypass_governance)?;
                    }
                    attributes.retention = retention;
                    None
                }
                Update::LegalHold(on) => {
                    attributes.legal_hold = Some(on);
                    None
                }
            };
            stack.replace(&mut change, &object);
            stack.save(&mut change);
            if let Some(event) = event {
                change.announce(event, key, &object.summary, origin);
            }
            if change.commit(&mut retries, None).await? {
                return Ok(());
            }
        }
    }
}
