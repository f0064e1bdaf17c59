//! Deleting objects and versions.

use nunatak_meta::Millis;

use crate::change::Change;
use crate::config::Versioning;
use crate::stack::Stack;
use crate::{Bucket, EtagMatch, EventKind, Object, Origin, Result, Store, StoreError, Summary, VersionId};

#[derive(Debug, Clone, Default)]
pub struct DeleteRequest {
    /// With none, a bucket that has had versioning gets a delete marker and loses only the null version.
    pub version: Option<VersionId>,
    pub bypass_governance: bool,
    /// An administrator's way past the guard on files that tables can reach.
    pub ignores_tables: bool,
    pub if_match: Option<EtagMatch>,
    pub if_size: Option<u64>,
    /// Compared to the second.
    pub if_modified_at: Option<Millis>,
    pub origin: Origin,
}

/// The version that was removed, or the delete marker that was added.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Deleted {
    pub version: Option<VersionId>,
    pub is_delete_marker: bool,
}

impl DeleteRequest {
    /// As in S3, conditions hold for an object that is already gone: the caller has what it wanted.
    fn check(&self, target: Option<&Object>) -> Result<()> {
        let Some(Object { summary, .. }) = target else { return Ok(()) };
        let holds = self.if_match.as_ref().is_none_or(|wanted| wanted.matches(&summary.etag))
            && self.if_size.is_none_or(|size| size == summary.size)
            && self.if_modified_at.is_none_or(|time| time / 1000 == summary.modified / 1000);
        if holds { Ok(()) } else { Err(StoreError::PreconditionFailed) }
    }
}

impl Store {
    pub async fn delete(&self, bucket: &Bucket, key: &str, request: &DeleteRequest) -> Result<Deleted> {
        let mut retries = self.turns.retries(&*self.meta, (bucket.id, key));
        loop {
            let mut change = Change::begin(self, bucket).await?;
            let mut stack = Stack::load(self, bucket, key).await?;
            if request.ignores_tables {
                stack.state.pins.clear();
            }
            let is_versioned = change.bucket.config.versioning != Versioning::Never;
            let (event, summary) = if is_versioned && request.version.is_none() {
                request.check(stack.current())?;
                let summary =
                    Summary { is_delete_marker: true, owner: bucket.owner.clone(), ..Summary::default() };
                let mut marker = Object { summary, ..Object::default() };
                change.add_version(&mut stack, &mut marker, &request.origin).await?;
                (EventKind::DeleteMarkerCreated, marker.summary)
            } else if let Some(target) = stack.find(request.version.unwrap_or(VersionId::Null)).await? {
                request.check(Some(&target))?;
                self.require_unlocked(&target, request.bypass_governance)?;
                stack.remove(&mut change, &target).await?;
                (EventKind::Delete, target.summary)
            } else if stack.is_stale().await? {
                continue;
            } else {
                return Ok(Deleted { version: request.version, is_delete_marker: false });
            };
            stack.save(&mut change);
            change.announce(event, key, &summary, &request.origin);
            if change.commit(&mut retries, None).await? {
                let version = request.version.or(is_versioned.then(|| summary.version_id()));
                return Ok(Deleted { version, is_delete_marker: summary.is_delete_marker });
            }
        }
    }

    pub fn require_unlocked(&self, object: &Object, bypass_governance: bool) -> Result<()> {
        let attributes = &object.detail.attributes;
        if attributes.legal_hold == Some(true) {
            return Err(StoreError::Locked("it is under a legal hold"));
        }
        attributes.retention.map_or(Ok(()), |retention| retention.release(self.env.now(), bypass_governance))
    }
}
