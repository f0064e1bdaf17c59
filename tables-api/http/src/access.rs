//! Asking the evaluator about table buckets, tables and the files that commits name. Every protocol uses the
//! actions and ARNs of S3 Tables.

use std::collections::BTreeMap;

use nunatak_auth::policy::{Context, Kind as PolicyKind, Policy};
use nunatak_auth::{Access, Caller, TableGrant, trail};
use nunatak_catalog::{Catalog, CatalogError, FileRights, Location, Table, TableBucket, TableId, TableName};
use nunatak_ingest::import::SourceRights;
use nunatak_meta::record::Versioned;
use nunatak_store::config::{Ownership, Versioning};
use nunatak_store::{Bucket, KeySource, Object};

use crate::{Call, Error, Kind, Result, TablesFront};

pub const READ_TABLE: &[&str] = &["GetTableMetadataLocation", "GetTableData"];
pub const WRITE_TABLE: &[&str] = &["UpdateTableMetadataLocation", "GetTableData", "PutTableData"];

pub type Tags = BTreeMap<String, String>;

/// What a request is about, for the evaluator.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub bucket: &'a TableBucket,
    pub namespace: Option<&'a [String]>,
    /// Of a table or a view, whether or not it exists.
    pub name: Option<&'a str>,
    pub table: Option<&'a Table>,
    pub request_tags: Option<&'a Tags>,
}

impl<'a> Subject<'a> {
    pub fn bucket(bucket: &'a TableBucket) -> Self {
        Self { bucket, namespace: None, name: None, table: None, request_tags: None }
    }

    pub fn named(bucket: &'a TableBucket, name: &'a TableName, table: Option<&'a Table>) -> Self {
        Self { namespace: Some(&name.namespace), name: Some(&name.name), table, ..Self::bucket(bucket) }
    }

    /// Tells the request's trail.
    fn note(&self) {
        trail::with(|trail| trail.table_bucket = self.bucket.metrics.map(|_| self.bucket.number()));
        trail::note_resource(|| {
            let mut parts = vec![self.bucket.name.as_str()];
            parts.extend(self.namespace.unwrap_or_default().iter().map(String::as_str).chain(self.name));
            parts.join(".")
        });
    }
}

impl Context for Subject<'_> {
    fn values(&self, key: &str) -> Option<Vec<String>> {
        let value = match key.split_once('/').unwrap_or((key, "")) {
            ("s3tables:namespace", _) => &self.namespace?.join("."),
            ("s3tables:tablename", _) => self.name?,
            ("s3tables:tablebuckettag", tag) => self.bucket.tags.get(tag)?,
            ("aws:resourcetag", tag) if self.name.is_some() => self.table?.tags.get(tag)?,
            ("aws:resourcetag", tag) => self.bucket.tags.get(tag)?,
            ("aws:requesttag", tag) => self.request_tags?.get(tag)?,
            ("aws:tagkeys", _) => return Some(self.request_tags?.keys().cloned().collect()),
            _ => return None,
        };
        Some(vec![value.into()])
    }
}

/// The name in a table bucket's ARN, or the text itself if it is a name.
pub fn bucket_name(text: &str) -> Result<&str> {
    if !text.starts_with("arn:") {
        return Ok(text);
    }
    let name = text.splitn(6, ':').nth(5).and_then(|resource| resource.strip_prefix("bucket/"));
    name.filter(|name| !name.contains('/'))
        .ok_or_else(|| Error::invalid(format!("{text} is not a table bucket's ARN")))
}

/// What S3 needs to know about an object in a table's assigned folder.
#[derive(Default)]
pub struct FolderRules {
    /// The caller's rights on the table's data, which hold for its files too.
    pub grant: Option<TableGrant>,
    pub encryption: Option<KeySource>,
}

impl TablesFront {
    fn arn(&self, owner: &str, bucket: &str) -> String {
        format!("arn:aws:s3tables:{}:{owner}:bucket/{bucket}", self.settings.region)
    }

    /// The table bucket's policy and the table's both count: either may allow, and either may deny.
    pub(crate) fn require(&self, caller: &Caller, actions: &[&str], subject: Subject<'_>) -> Result<()> {
        let mut resource = self.arn(&subject.bucket.owner, &subject.bucket.name);
        if subject.name.is_some() {
            resource += &subject.table.map_or("/table/*".into(), |table| format!("/table/{}", table.id));
        }
        let texts = [subject.bucket.policy.as_ref(), subject.table.and_then(|table| table.policy.as_ref())];
        let policies = texts.into_iter().flatten().map(|text| Policy::parse(text, PolicyKind::Resource));
        let policies = policies
            .collect::<Result<Vec<_>, _>>()
            .map_err(|error| Error::new(Kind::Internal, error.to_string()))?;
        for action in actions.iter().map(|action| format!("s3tables:{action}")) {
            let under = |policy| Access {
                policy,
                keys: &subject,
                ..Access::new(&action, &resource, &subject.bucket.owner)
            };
            let denying = policies.iter().find(|policy| caller.is_explicitly_denied(&under(Some(policy))));
            let deciding =
                denying.or_else(|| policies.iter().find(|policy| caller.may(&under(Some(policy)))));
            caller.require(&under(deciding))?;
        }
        crate::own::refuse_replica_writes(actions, subject.table)
    }

    pub async fn folder_rules(
        &self,
        caller: &Caller,
        bucket: &str,
        key: &str,
    ) -> Result<FolderRules, CatalogError> {
        let folder =
            Location { bucket: bucket.into(), key: key.split('/').next().unwrap_or_default().into() };
        let table = if folder.is_assigned_in(bucket) { self.catalog.table_at(&folder).await? } else { None };
        let Some(table) = table.filter(|table| table.name.bucket == bucket) else {
            return Ok(FolderRules::default());
        };
        let table_bucket = self.catalog.bucket(bucket).await?;
        let may = |action| {
            self.require(caller, &[action], Subject::named(&table_bucket, &table.name, Some(&table))).is_ok()
        };
        let grant = (caller.principal.is_some() && may("GetTableData")).then(|| TableGrant {
            table: Some(table.id.into_bytes()),
            bucket: bucket.into(),
            prefix: folder.folder(),
            may_write: may("PutTableData"),
            is_assigned: true,
        });
        Ok(FolderRules { grant, encryption: table.record.encryption })
    }
}

impl Call<'_> {
    pub(crate) fn catalog(&self) -> &Catalog {
        self.with_receipt.as_ref().unwrap_or(&self.front.catalog)
    }

    pub(crate) fn arn(&self, owner: &str, bucket: &str) -> String {
        self.front.arn(owner, bucket)
    }

    pub(crate) fn table_arn(&self, bucket: &TableBucket, id: TableId) -> String {
        format!("{}/table/{id}", self.arn(&bucket.owner, &bucket.name))
    }

    pub(crate) fn require(&self, actions: &[&str], subject: Subject<'_>) -> Result<()> {
        subject.note();
        if subject.bucket.metrics.is_some() {
            let (bucket, table, caller) = (&subject.bucket.name, subject.name, self.principal.arn());
            tracing::info!(target: "nunatak::requests", bucket, table, caller, ?actions, "table bucket request");
        }
        let Some(companion) = subject.table.filter(|table| table.is_companion) else {
            return self.front.require(&self.caller, actions, subject);
        };
        // A companion is judged as its base is, and then only read.
        let base = companion.name.of_base();
        self.front.require(
            &self.caller,
            actions,
            Subject { name: base.as_ref().map(|base| &*base.name), ..subject },
        )?;
        if actions.iter().all(|action| action.starts_with("Get") || action.starts_with("List")) {
            return Ok(());
        }
        Ok(companion.refuse_if_companion()?)
    }

    /// No resource policy can lock its owner's root out of changing it.
    pub(crate) fn require_for_policy(&self, action: &str, subject: Subject<'_>) -> Result<()> {
        if self.principal.is_root_of(&subject.bucket.owner) {
            Ok(())
        } else {
            self.require(&[action], subject)
        }
    }

    /// For actions on the caller's own account: creating and listing table buckets.
    pub(crate) fn require_in_account(&self, action: &str, bucket: &str) -> Result<&str> {
        trail::note_resource(|| bucket.into());
        let account = self.principal.account();
        self.caller.require(&Access::new(
            &format!("s3tables:{action}"),
            &self.arn(account, bucket),
            account,
        ))?;
        Ok(account)
    }

    pub(crate) fn require_on_bucket(
        &self,
        action: &str,
        bucket: &TableBucket,
        namespace: Option<&[String]>,
    ) -> Result<()> {
        self.require(&[action], Subject { namespace, ..Subject::bucket(bucket) })
    }

    /// `table` is `None` for a view, and for a table that does not exist.
    pub(crate) fn require_on_table(
        &self,
        actions: &[&str],
        bucket: &TableBucket,
        name: &TableName,
        table: Option<&Table>,
    ) -> Result<()> {
        self.require(actions, Subject::named(bucket, name, table))
    }

    pub(crate) fn require_to_create(&self, bucket: &TableBucket, name: &TableName) -> Result<()> {
        self.require_on_bucket("CreateTable", bucket, Some(&name.namespace))?;
        self.require_on_table(&["PutTableData"], bucket, name, None)
    }

    /// The table, if the caller may do `actions` on it. Only such a caller learns that it is missing.
    pub(crate) async fn table_for(
        &self,
        actions: &[&str],
        bucket: &TableBucket,
        name: &TableName,
    ) -> Result<Versioned<Table>> {
        let found = self.catalog().table_or_companion(name).await;
        match &found {
            Ok(table) => self.require_on_table(actions, bucket, name, Some(table))?,
            Err(CatalogError::NoSuchTable(_))
                if self.require_on_bucket("ListTables", bucket, Some(&name.namespace)).is_err() =>
            {
                self.require_on_table(actions, bucket, name, None)?;
            }
            Err(_) => {}
        }
        Ok(found?)
    }
}

/// A caller's rights on the objects that it names in a commit.
pub struct ObjectRights(pub Caller);

struct ObjectKeys<'a>(Option<&'a Object>);

impl Context for ObjectKeys<'_> {
    fn values(&self, key: &str) -> Option<Vec<String>> {
        Some(vec![self.0?.detail.attributes.tags.get(key.strip_prefix("s3:existingobjecttag/")?)?.clone()])
    }
}

struct ListKeys<'a>(&'a str);

impl Context for ListKeys<'_> {
    fn values(&self, key: &str) -> Option<Vec<String>> {
        (key == "s3:prefix").then(|| vec![self.0.into()])
    }
}

impl ObjectRights {
    fn may(&self, action: &str, bucket: &Bucket, key: &str, object: Option<&Object>) -> bool {
        let Ok(policy) =
            bucket.config.policy.as_ref().map(|text| Policy::parse(text, PolicyKind::Resource)).transpose()
        else {
            return false;
        };
        let writer = object.filter(|_| bucket.config.ownership != Some(Ownership::BucketOwnerEnforced));
        let owner = writer.map_or(&*bucket.owner, |object| &object.summary.owner);
        // Only the bucket's own account gains by its policy here, so a stranger never pins a public bucket's files.
        let policy_may_allow = owner == bucket.owner && self.0.account() == Some(&bucket.owner);
        let resource = format!("arn:aws:s3:::{}/{key}", bucket.name);
        self.0.may(&Access {
            policy: policy.as_ref(),
            policy_may_allow,
            keys: &ObjectKeys(object),
            ..Access::new(action, &resource, owner)
        })
    }
}

impl FileRights for ObjectRights {
    fn may_read(&self, bucket: &Bucket, key: &str, object: &Object) -> bool {
        self.may("s3:GetObject", bucket, key, Some(object))
    }

    fn may_own(&self, bucket: &Bucket, prefix: &str) -> bool {
        ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
            .iter()
            .all(|action| self.may(action, bucket, &format!("{prefix}*"), None))
    }
}

impl SourceRights for ObjectRights {
    fn may_list(&self, bucket: &Bucket, prefix: &str) -> bool {
        let policy = bucket.config.policy.as_ref().map(|text| Policy::parse(text, PolicyKind::Resource));
        let Ok(policy) = policy.transpose() else { return false };
        self.0.may(&Access {
            policy: policy.as_ref(),
            policy_may_allow: self.0.account() == Some(&bucket.owner),
            keys: &ListKeys(prefix),
            ..Access::new("s3:ListBucket", &format!("arn:aws:s3:::{}", bucket.name), &bucket.owner)
        })
    }

    fn may_delete(&self, bucket: &Bucket, key: &str, object: &Object) -> bool {
        let has_versions = bucket.config.versioning != Versioning::Never;
        self.may("s3:DeleteObject", bucket, key, None)
            && (!has_versions || self.may("s3:DeleteObjectVersion", bucket, key, Some(object)))
    }
}
