//! Asking the evaluator about table buckets, tables and the files that commits name. All routes use the actions
//! and ARNs of S3 Tables.

use nunatak_auth::Access;
use nunatak_auth::policy::{Context, Kind as PolicyKind, Policy};
use nunatak_catalog::{Catalog, CatalogError, FileRights, Table, TableBucket, TableId, TableName};
use nunatak_meta::record::Versioned;
use nunatak_store::config::Ownership;
use nunatak_store::{Bucket, Object};

use crate::{Call, Error, Result};

pub const READ_TABLE: &[&str] = &["GetTableMetadataLocation", "GetTableData"];
pub const WRITE_TABLE: &[&str] = &["UpdateTableMetadataLocation", "GetTableData", "PutTableData"];

#[derive(Default, Clone, Copy)]
struct Keys<'a> {
    namespace: Option<&'a [String]>,
    table: Option<&'a str>,
}

impl Context for Keys<'_> {
    fn values(&self, key: &str) -> Option<Vec<String>> {
        match key {
            "s3tables:namespace" => Some(vec![self.namespace?.join(".")]),
            "s3tables:tablename" => Some(vec![self.table?.into()]),
            _ => None,
        }
    }
}

struct ObjectKeys<'a>(Option<&'a Object>);

impl Context for ObjectKeys<'_> {
    fn values(&self, key: &str) -> Option<Vec<String>> {
        Some(vec![self.0?.detail.attributes.tags.get(key.strip_prefix("s3:existingobjecttag/")?)?.clone()])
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

impl Call<'_> {
    pub(crate) fn catalog(&self) -> &Catalog {
        &self.front.catalog
    }

    pub(crate) fn arn(&self, owner: &str, bucket: &str) -> String {
        format!("arn:aws:s3tables:{}:{owner}:bucket/{bucket}", self.front.settings.region)
    }

    pub(crate) fn table_arn(&self, bucket: &TableBucket, id: TableId) -> String {
        format!("{}/table/{id}", self.arn(&bucket.owner, &bucket.name))
    }

    fn require(&self, actions: &[&str], resource: &str, owner: &str, keys: Keys<'_>) -> Result<()> {
        let require = |action| {
            self.caller.require(&Access {
                keys: &keys,
                ..Access::new(&format!("s3tables:{action}"), resource, owner)
            })
        };
        Ok(actions.iter().try_for_each(require)?)
    }

    /// For actions on the caller's own account: creating and listing table buckets.
    pub(crate) fn require_in_account(&self, action: &str, bucket: &str) -> Result<&str> {
        let account = self.principal.account();
        self.require(&[action], &self.arn(account, bucket), account, Keys::default()).map(|()| account)
    }

    pub(crate) fn require_on_bucket(
        &self,
        action: &str,
        bucket: &TableBucket,
        namespace: Option<&[String]>,
    ) -> Result<()> {
        self.require(
            &[action],
            &self.arn(&bucket.owner, &bucket.name),
            &bucket.owner,
            Keys { namespace, table: None },
        )
    }

    /// `id` is `None` for a table that does not exist.
    pub(crate) fn require_on_table(
        &self,
        actions: &[&str],
        bucket: &TableBucket,
        name: &TableName,
        id: Option<TableId>,
    ) -> Result<()> {
        let resource = format!(
            "{}/table/{}",
            self.arn(&bucket.owner, &bucket.name),
            id.map_or("*".into(), |id| id.to_string())
        );
        self.require(
            actions,
            &resource,
            &bucket.owner,
            Keys { namespace: Some(&name.namespace), table: Some(&name.name) },
        )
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
        let found = self.catalog().table(name).await;
        match &found {
            Ok(table) => self.require_on_table(actions, bucket, name, Some(table.id))?,
            Err(CatalogError::NoSuchTable(_))
                if self.require_on_bucket("ListTables", bucket, Some(&name.namespace)).is_err() =>
            {
                self.require_on_table(actions, bucket, name, None)?;
            }
            Err(_) => {}
        }
        Ok(found?)
    }

    fn may_on_object(&self, action: &str, bucket: &Bucket, key: &str, object: Option<&Object>) -> bool {
        let Ok(policy) =
            bucket.config.policy.as_ref().map(|text| Policy::parse(text, PolicyKind::Resource)).transpose()
        else {
            return false;
        };
        let writer = object.filter(|_| bucket.config.ownership != Some(Ownership::BucketOwnerEnforced));
        let owner = writer.map_or(&*bucket.owner, |object| &object.summary.owner);
        // Only the bucket's own account gains by its policy here, so a public bucket is never claimed by a stranger.
        let policy_may_allow = owner == bucket.owner && self.principal.account() == bucket.owner;
        let resource = format!("arn:aws:s3:::{}/{key}", bucket.name);
        self.caller.may(&Access {
            policy: policy.as_ref(),
            policy_may_allow,
            keys: &ObjectKeys(object),
            ..Access::new(action, &resource, owner)
        })
    }
}

impl FileRights for Call<'_> {
    fn may_read(&self, bucket: &Bucket, key: &str, object: &Object) -> bool {
        self.may_on_object("s3:GetObject", bucket, key, Some(object))
    }

    fn may_own(&self, bucket: &Bucket, prefix: &str) -> bool {
        let everything = format!("{prefix}*");
        ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
            .iter()
            .all(|action| self.may_on_object(action, bucket, &everything, None))
    }
}
