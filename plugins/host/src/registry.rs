//! Modules by their hash, the names that lead to them, and the tables that pin them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use nunatak_meta::{Env, KeyRange, Meta, MetaError, Millis, Txn, record};
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::bundled::{self, BUNDLED};
use crate::plugin::sha256;
use crate::{Plugin, PluginError, Result, excerpt, limits};

/// Then a hash. The value is a [`Summary`].
const SUMMARIES: &str = "Um";
/// Then a hash. The value is the module.
const MODULES: &str = "Ub";
/// Then a name, a zero byte and a hash. The value is an [`Upload`].
const UPLOADS: &str = "Un";
/// Then a hash and a table's id.
const HOLDERS: &str = "Uh";

fn key(space: &str, sha256: &str) -> Vec<u8> {
    format!("{space}{sha256}").into()
}

fn upload_key(name: &str, sha256: &str) -> Vec<u8> {
    format!("{UPLOADS}{name}\0{sha256}").into()
}

fn holder_key(sha256: &str, holder: [u8; 16]) -> Vec<u8> {
    [key(HOLDERS, sha256), holder.to_vec()].concat()
}

fn is_hash(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn not_found(name_or_hash: &str) -> PluginError {
    PluginError::NotFound(format!("there is no plugin {}", excerpt(name_or_hash)))
}

/// Enough to list a module without compiling it.
#[derive(Serialize, Deserialize)]
struct Summary {
    sha256: String,
    name: String,
    signature: String,
    description: String,
    size: usize,
}

impl Summary {
    fn of(plugin: &Plugin) -> Self {
        Self {
            sha256: plugin.sha256.clone(),
            name: plugin.declaration.name.clone(),
            signature: plugin.declaration.to_string(),
            description: plugin.declaration.description.clone(),
            size: plugin.size,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Upload {
    /// Orders the uploads of a name, which the clock might not.
    sequence: u64,
    sha256: String,
    added: Millis,
}

#[derive(Serialize)]
pub struct Listed {
    #[serde(flatten)]
    summary: Summary,
    /// Whether it is built into this server.
    bundled: bool,
    /// Whether its name stands for it.
    newest: bool,
    /// When it was last uploaded, if ever.
    added_ms: Option<Millis>,
}

pub struct Plugins {
    meta: Arc<dyn Meta>,
    env: Env,
    compiled: Cache<String, Arc<Plugin>>,
    /// These two keep plugins from taking every core.
    compiling: Arc<Semaphore>,
    evaluating: Arc<Semaphore>,
}

/// Runs `work` off the async threads. The permit goes with it, since it runs on if the caller gives up.
async fn in_turn<T: Send + 'static>(
    turns: &Arc<Semaphore>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let permit = turns.clone().acquire_owned().await.ok();
    let task = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        work()
    });
    task.await.map_err(|error| PluginError::Failed(format!("a plugin could not be run: {error}")))?
}

impl Plugins {
    pub fn new(meta: Arc<dyn Meta>, env: Env) -> Self {
        Self {
            meta,
            env,
            compiled: Cache::new(limits::CACHED_MODULES),
            compiling: Arc::new(Semaphore::new(1)),
            evaluating: Arc::new(Semaphore::new(limits::EVALUATIONS_AT_ONCE)),
        }
    }

    /// By SHA-256, or by name. A name stands for its newest upload, or else for the bundled module.
    pub async fn find(&self, name_or_hash: &str) -> Result<Arc<Plugin>> {
        let hash = self.resolve(name_or_hash).await?;
        self.compiled.get_or_insert_async(&hash, self.load(&hash)).await
    }

    /// The hash of a module that is there.
    async fn resolve(&self, name_or_hash: &str) -> Result<String> {
        let stored = if is_hash(name_or_hash) {
            self.meta.get(&key(SUMMARIES, name_or_hash)).await?.map(|_| name_or_hash.to_owned())
        } else {
            self.uploads(name_or_hash).await?.pop().map(|upload| upload.sha256)
        };
        stored
            .or_else(|| Some(bundled::find(name_or_hash)?.sha256.clone()))
            .ok_or_else(|| not_found(name_or_hash))
    }

    /// Oldest first.
    async fn uploads(&self, name: &str) -> Result<Vec<Upload>> {
        let mut uploads = Vec::<Upload>::new();
        for (_, entry) in self.meta.scan_all(&KeyRange::prefix(upload_key(name, ""))).await? {
            uploads.push(record::decode(&entry.value)?);
        }
        uploads.sort_by_key(|upload| upload.sequence);
        Ok(uploads)
    }

    async fn load(&self, hash: &str) -> Result<Arc<Plugin>> {
        let bytes: Cow<'static, [u8]> = match bundled::find(hash) {
            Some(module) => Cow::Borrowed(module.bytes),
            None => {
                let entry = self.meta.get(&key(MODULES, hash)).await?.ok_or_else(|| not_found(hash))?;
                Cow::Owned(record::content(&entry.value)?.to_vec())
            }
        };
        let hash = hash.to_owned();
        in_turn(&self.compiling, move || {
            if sha256(&bytes) != hash {
                return Err(MetaError::Damaged(format!("the module {hash} does not match its hash")).into());
            }
            Plugin::compile(&bytes).map(Arc::new)
        })
        .await
    }

    /// Checks the module, runs its vectors, and makes it the newest of its name, even if it was there before.
    pub async fn add(&self, bytes: Vec<u8>) -> Result<Arc<Plugin>> {
        let (plugin, bytes) = in_turn(&self.compiling, move || {
            let plugin = Plugin::compile(&bytes)?;
            plugin.run_vectors()?;
            Ok((Arc::new(plugin), bytes))
        })
        .await?;
        let (name, hash) = (&plugin.declaration.name, &plugin.sha256);
        let stored = self.summaries().await?;
        if stored.len() >= limits::STORED_MODULES && !stored.contains_key(hash) {
            let limit = limits::STORED_MODULES;
            return Err(PluginError::Invalid(format!("there are {limit} modules already: remove one first")));
        }
        let sequence = self.uploads(name).await?.last().map_or(0, |newest| newest.sequence + 1);
        let upload = Upload { sequence, sha256: hash.clone(), added: self.env.now() };
        let mut txn = Txn::new();
        store(&mut txn, &plugin, &bytes);
        txn.put(upload_key(name, hash), record::encode(&upload));
        self.meta.commit(txn).await?;
        self.compiled.insert(hash.clone(), plugin.clone());
        Ok(plugin)
    }

    /// Removes one module, unless a table pins it, and returns its hash.
    pub async fn remove(&self, name_or_hash: &str) -> Result<String> {
        let hash = self.resolve(name_or_hash).await?;
        loop {
            let summary = record::load::<Summary>(&*self.meta, &key(SUMMARIES, &hash)).await?;
            let upload = match &summary {
                Some(summary) => self.meta.get(&upload_key(&summary.name, &hash)).await?,
                None => None,
            };
            if let Some(module) = bundled::find(&hash).filter(|_| upload.is_none()) {
                return Err(PluginError::Invalid(format!(
                    "{} is bundled, and cannot be removed",
                    module.name
                )));
            }
            let name = summary.ok_or_else(|| not_found(name_or_hash))?.record.name;
            if !self.holders(&hash).await?.is_empty() {
                return Err(PluginError::Exists(format!("the plugin {name} is pinned by a table")));
            }
            let mut txn = Txn::new();
            txn.expect_present(key(SUMMARIES, &hash)).expect_empty(KeyRange::prefix(key(HOLDERS, &hash)));
            txn.delete(key(SUMMARIES, &hash)).delete(key(MODULES, &hash)).delete(upload_key(&name, &hash));
            match self.meta.commit(txn).await {
                // The next round names the pin or the removal that came between.
                Err(MetaError::Conflict) => continue,
                outcome => outcome?,
            };
            self.compiled.remove(&hash);
            return Ok(hash);
        }
    }

    async fn summaries(&self) -> Result<BTreeMap<String, Summary>> {
        let mut summaries = BTreeMap::new();
        for (_, entry) in self.meta.scan_all(&KeyRange::prefix(SUMMARIES)).await? {
            let summary: Summary = record::decode(&entry.value)?;
            summaries.insert(summary.sha256.clone(), summary);
        }
        Ok(summaries)
    }

    /// In the order of names, and within a name the newest first.
    pub async fn list(&self) -> Result<Vec<Listed>> {
        let mut summaries = self.summaries().await?;
        for module in BUNDLED.iter() {
            let plugin = self.find(&module.sha256).await?;
            summaries.insert(module.sha256.clone(), Summary::of(&plugin));
        }
        let mut by_name = BTreeMap::<String, Vec<Summary>>::new();
        for summary in summaries.into_values() {
            by_name.entry(summary.name.clone()).or_default().push(summary);
        }
        let mut listed = Vec::new();
        for (name, mut modules) in by_name {
            let uploads = self.uploads(&name).await?;
            let position = |hash: &str| uploads.iter().position(|upload| upload.sha256 == hash);
            modules.sort_by_cached_key(|module| {
                (position(&module.sha256), bundled::find(&module.sha256).is_some())
            });
            for (age, summary) in modules.into_iter().rev().enumerate() {
                let added_ms = position(&summary.sha256).map(|position| uploads[position].added);
                let bundled = bundled::find(&summary.sha256).is_some();
                listed.push(Listed {
                    newest: age == 0 && (bundled || added_ms.is_some()),
                    summary,
                    bundled,
                    added_ms,
                });
            }
        }
        Ok(listed)
    }

    /// Runs a plugin on JSON values. An array is a column, and anything else a constant.
    pub async fn evaluate(&self, plugin: Arc<Plugin>, arguments: Vec<Value>) -> Result<Vec<Value>> {
        in_turn(&self.evaluating, move || plugin.evaluate(&arguments)).await
    }

    /// Runs a bundled module with these constants, and a test vector's values in place of each `None`. Those
    /// modules fail on their constants alone. Another might be refusing the vector's values, and so is not tried.
    pub async fn try_constants(&self, plugin: &Arc<Plugin>, constants: Vec<Option<Value>>) -> Result<()> {
        let Some(vector) = bundled::find(&plugin.sha256).and(plugin.declaration.vectors.first()) else {
            return Ok(());
        };
        let pairs = constants.into_iter().zip(vector.arguments.clone());
        let arguments: Vec<_> = pairs.map(|(constant, example)| constant.unwrap_or(example)).collect();
        self.evaluate(plugin.clone(), arguments).await.map(drop)
    }

    /// Adds to `txn` the record that `holder` pins the module, and the check that the module is still there.
    pub async fn hold(&self, txn: &mut Txn, sha256: &str, holder: [u8; 16]) -> Result<()> {
        if !is_hash(sha256) {
            return Err(not_found(sha256));
        }
        if let Some(module) = bundled::find(sha256) {
            // The next release may bundle other bytes, and the pin must outlive this one.
            let plugin = self.find(sha256).await?;
            store(txn, &plugin, module.bytes);
        } else {
            self.resolve(sha256).await?;
            txn.expect_present(key(SUMMARIES, sha256));
        }
        txn.put(holder_key(sha256, holder), vec![record::FORMAT]);
        Ok(())
    }

    pub fn release(&self, txn: &mut Txn, sha256: &str, holder: [u8; 16]) {
        txn.delete(holder_key(sha256, holder));
    }

    /// For a holder whose pin is no longer known.
    pub async fn release_all(&self, holder: [u8; 16]) -> Result<()> {
        let mut txn = Txn::new();
        for (key, _) in self.meta.scan_all(&KeyRange::prefix(HOLDERS)).await? {
            if key.ends_with(&holder) {
                txn.delete(key.to_vec());
            }
        }
        if txn.has_writes() {
            self.meta.commit(txn).await?;
        }
        Ok(())
    }

    pub async fn holders(&self, sha256: &str) -> Result<Vec<[u8; 16]>> {
        let rows = self.meta.scan_all(&KeyRange::prefix(key(HOLDERS, sha256))).await?;
        Ok(rows.iter().filter_map(|(key, _)| key.last_chunk::<16>().copied()).collect())
    }
}

fn store(txn: &mut Txn, plugin: &Plugin, bytes: &[u8]) {
    txn.put(key(SUMMARIES, &plugin.sha256), record::encode(&Summary::of(plugin)));
    txn.put(key(MODULES, &plugin.sha256), [&[record::FORMAT][..], bytes].concat());
}
