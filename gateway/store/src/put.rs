//! Publishing an object.

use std::sync::Weak;

use crate::aging::is_in_metadata_folder;
use crate::body::NewBody;
use crate::change::Change;
use crate::stack::Stack;
use crate::{
    Attributes, Bucket, Content, Detail, EventKind, Object, Origin, Pin, Result, Retention, Storage,
    StorageClass, Store, StoreError, Summary,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EtagMatch {
    Any,
    OneOf(Vec<String>),
}

impl EtagMatch {
    pub fn matches(&self, etag: &str) -> bool {
        match self {
            Self::Any => true,
            Self::OneOf(etags) => etags.iter().any(|other| other == etag),
        }
    }
}

/// Tested in the commit that publishes, so that racing writers have one winner.
#[derive(Debug, Clone, Default)]
pub struct Conditions {
    pub if_match: Option<EtagMatch>,
    pub if_none_match: Option<EtagMatch>,
}

impl Conditions {
    pub fn check(&self, current: Option<&Object>) -> Result<()> {
        let matches = |wanted: &EtagMatch| current.is_some_and(|object| wanted.matches(&object.summary.etag));
        match &self.if_match {
            Some(_) if current.is_none() => Err(StoreError::NoSuchKey),
            Some(wanted) if !matches(wanted) => Err(StoreError::PreconditionFailed),
            _ if self.if_none_match.as_ref().is_some_and(matches) => Err(StoreError::PreconditionFailed),
            _ => Ok(()),
        }
    }
}

/// Everything about a new object except its content.
#[derive(Debug, Clone)]
pub struct Write {
    pub owner: String,
    pub attributes: Attributes,
    pub conditions: Conditions,
    pub event: EventKind,
    pub origin: Origin,
    /// Set on a table's own files, which are born pinned.
    pub pin: Option<Pin>,
}

impl Write {
    /// A plain write by the bucket's owner.
    pub fn by_owner_of(bucket: &Bucket) -> Self {
        Self {
            owner: bucket.owner.clone(),
            attributes: Attributes::default(),
            conditions: Conditions::default(),
            event: EventKind::Put,
            origin: Origin::default(),
            pin: None,
        }
    }
}

impl Store {
    /// Makes `content` the object at `key`. Its first checksum becomes the object's.
    pub async fn put(
        &self,
        bucket: &Bucket,
        key: &str,
        mut content: Content,
        write: &Write,
    ) -> Result<Object> {
        let checksum = content.checksums.first().cloned();
        let object = Object {
            summary: Summary { size: content.size, etag: content.etag(), checksum, ..Summary::default() },
            detail: Detail {
                encryption: content.encryption().cloned(),
                extents: content.extents,
                ..Detail::default()
            },
        };
        self.publish(bucket, key, object, content.new_body.as_mut(), write).await
    }

    /// The class that an object starts in: the writer's, or else its table's, or else its bucket's.
    pub async fn class_for(&self, bucket: &Bucket, key: &str, write: &Write) -> Result<StorageClass> {
        let config = &bucket.config;
        if let Some(class) = write.attributes.class {
            return Ok(class);
        }
        if (config.holds_tables || write.pin.is_some()) && is_in_metadata_folder(key) {
            return Ok(StorageClass::Standard);
        }
        let of_table = match self.live_files.get().filter(|_| config.holds_tables).and_then(Weak::upgrade) {
            Some(tables) => tables.class_of(&bucket.name, key).await?,
            None => None,
        };
        Ok(of_table.unwrap_or(config.default_class))
    }

    pub(crate) async fn publish(
        &self,
        bucket: &Bucket,
        key: &str,
        mut object: Object,
        mut new_body: Option<&mut NewBody>,
        write: &Write,
    ) -> Result<Object> {
        if new_body.is_none() {
            self.bodies.disk.require_room()?;
        }
        let mut retries = self.turns.retries(&*self.meta, (bucket.id, key));
        loop {
            let mut change = Change::begin(self, bucket).await?;
            change.publish(key, &mut object, write).await?;
            if change.commit(&mut retries, new_body.as_deref_mut()).await? {
                self.followers.tell(&bucket.name, key);
                return Ok(object);
            }
        }
    }
}

impl Change<'_> {
    pub(crate) async fn publish(&mut self, key: &str, object: &mut Object, write: &Write) -> Result<()> {
        let mut stack = Stack::load(self.store, &self.bucket, key).await?;
        write.conditions.check(stack.current())?;
        let default = self.bucket.config.object_lock.and_then(|lock| lock.default_retention);
        let default =
            default.map(|(mode, period)| Retention { mode, until: self.store.env.now() + period.millis() });
        object.summary.owner.clone_from(&write.owner);
        object.detail.attributes = Attributes {
            retention: write.attributes.retention.or(default),
            class: None,
            ..write.attributes.clone()
        };
        object.summary.set_storage(Storage::of(self.store.class_for(&self.bucket, key, write).await?));
        self.add_version(&mut stack, object, &write.origin).await?;
        stack.state.pins.extend(write.pin);
        stack.save(self);
        self.announce(write.event, key, &object.summary, &write.origin);
        Ok(())
    }
}
