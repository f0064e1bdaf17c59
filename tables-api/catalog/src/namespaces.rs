//! Namespaces. They nest, and creating one creates its missing parents.

use std::collections::BTreeMap;

use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{KeyRange, Millis};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::names::validate_namespace;
use crate::{Catalog, CatalogError, Page, Result, keys};

const MAX_PROPERTY_BYTES: usize = 64 << 10;

type Properties = BTreeMap<String, String>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Namespace {
    pub levels: Vec<String>,
    pub id: Uuid,
    pub created: Millis,
    pub properties: Properties,
    #[serde(default)]
    pub tags: Properties,
}

fn encode(namespace: &Namespace) -> Result<Vec<u8>> {
    if namespace.properties.iter().map(|(name, value)| name.len() + value.len() + 6).sum::<usize>()
        > MAX_PROPERTY_BYTES
    {
        return Err(CatalogError::Invalid("a namespace's properties are larger than 64 KB".into()));
    }
    Ok(record::encode(namespace))
}

impl Catalog {
    pub async fn create_namespace(
        &self,
        bucket: &str,
        levels: &[String],
        properties: Properties,
        tags: Properties,
    ) -> Result<()> {
        validate_namespace(levels)?;
        // With a table's name, they must fit an entry of PostgreSQL's index.
        if levels.iter().map(String::len).sum::<usize>() > 2048 && self.pointers.duties().is_shared() {
            return Err(CatalogError::Invalid(
                "in a cluster, a namespace's levels have 2048 bytes in all".into(),
            ));
        }
        let mut retries = self.retry_turns.retries(&*self.pointers, bucket);
        loop {
            let mut txn = self.txn();
            txn.expect(keys::bucket(bucket), Some(self.bucket(bucket).await?.version));
            for depth in 1..=levels.len() {
                let (key, is_last) = (keys::namespace(bucket, &levels[..depth]), depth == levels.len());
                match self.pointers.get(&key).await? {
                    Some(_) if is_last => {
                        return Err(CatalogError::Exists(format!(
                            "Namespace already exists: {}",
                            levels.join(".")
                        )));
                    }
                    Some(_) => txn.expect_present(key),
                    None => {
                        let (properties, tags) =
                            if is_last { (properties.clone(), tags.clone()) } else { Default::default() };
                        let (levels, id, created) =
                            (levels[..depth].to_vec(), self.new_uuid(), self.env.now());
                        txn.expect(&*key, None)
                            .put(key, encode(&Namespace { levels, id, created, properties, tags })?)
                    }
                };
            }
            if retries.commit(txn).await? {
                return Ok(());
            }
        }
    }

    pub async fn ensure_namespace(&self, bucket: &str, levels: &[String]) -> Result<()> {
        match self.create_namespace(bucket, levels, Properties::new(), Properties::new()).await {
            Err(CatalogError::Exists(_)) => Ok(()),
            outcome => outcome,
        }
    }

    pub async fn namespace(&self, bucket: &str, levels: &[String]) -> Result<Versioned<Namespace>> {
        let found = record::load::<Namespace>(&*self.pointers, &keys::namespace(bucket, levels)).await?;
        found
            .filter(|found| found.levels == levels)
            .ok_or_else(|| CatalogError::NoSuchNamespace(levels.join(".")))
    }

    pub async fn list_namespaces(
        &self,
        bucket: &str,
        parent: &[String],
        prefix: &str,
        after: Option<&[u8]>,
        limit: usize,
    ) -> Result<Page<Namespace>> {
        if !parent.is_empty() {
            self.namespace(bucket, parent).await?;
        }
        self.page([keys::namespaces(bucket, parent), prefix.into()].concat(), after, limit, |_| true).await
    }

    /// Returns the properties as they were. `change` may run more than once, and may refuse.
    pub async fn update_namespace(
        &self,
        bucket: &str,
        levels: &[String],
        change: impl Fn(&mut Namespace) -> Result<()>,
    ) -> Result<Properties> {
        let key = keys::namespace(bucket, levels);
        let mut retries = self.retry_turns.retries(&*self.pointers, &key);
        loop {
            let Versioned { record: mut namespace, version } = self.namespace(bucket, levels).await?;
            let before = namespace.properties.clone();
            change(&mut namespace)?;
            let mut txn = self.txn();
            txn.expect(&*key, Some(version)).put(&*key, encode(&namespace)?);
            if retries.commit(txn).await? {
                return Ok(before);
            }
        }
    }

    pub async fn drop_namespace(&self, bucket: &str, levels: &[String]) -> Result<()> {
        let key = keys::namespace(bucket, levels);
        let mut retries = self.retry_turns.retries(&*self.pointers, &key);
        loop {
            let mut txn = self.txn();
            txn.expect(&*key, Some(self.namespace(bucket, levels).await?.version)).delete(&*key);
            for children in [keys::namespaces(bucket, levels), keys::table_names(bucket, Some(levels))]
                .map(KeyRange::prefix)
            {
                if !self.pointers.scan(&children, 1).await?.rows.is_empty() {
                    return Err(CatalogError::NotEmpty(format!(
                        "Namespace {} is not empty",
                        levels.join(".")
                    )));
                }
                txn.expect_empty(children);
            }
            if retries.commit(txn).await? {
                return Ok(());
            }
        }
    }
}
