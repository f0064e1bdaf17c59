//! Keyed tables: files that are split and sorted by what a plugin computes from each row.
//!
//! Compaction does the work. Erasure and record expiry run no plugin, and leave their outputs to the next pass.

mod companion;
mod pin;
pub mod runs;

use std::sync::Arc;

use nunatak_catalog::{
    CatalogError, FileRights, Jobs, KEY_REQUEST, KeyFailure, KeyPin, Loaded, Result, TableId, Unrestricted,
};
use nunatak_files::rows::Layout;
use nunatak_meta::{Millis, Txn};
use nunatak_plugins::PluginError;

use crate::run::{Run, Trigger};
use crate::{HOUR, Maintenance};

pub use companion::{Pass, publish, retire};

/// Unasked, a plugin that has failed is left alone for so long, since each try reads all the unkeyed rows.
const REST: Millis = HOUR;

fn refusal(error: PluginError) -> CatalogError {
    match error {
        PluginError::Meta(error) => error.into(),
        error => CatalogError::Invalid(error.to_string()),
    }
}

impl Maintenance {
    /// Pins the key that `request` describes, or removes the pin. Compaction then rewrites the files.
    pub async fn partition_by(
        &self,
        table: &Loaded,
        request: Option<&str>,
        rights: Arc<dyn FileRights>,
    ) -> Result<()> {
        let pin = match request {
            Some(request) => Some(self.resolve(table, request.trim()).await?),
            None => None,
        };
        self.set_pin(table, pin.as_ref(), rights).await
    }

    async fn set_pin(&self, table: &Loaded, pin: Option<&KeyPin>, rights: Arc<dyn FileRights>) -> Result<()> {
        let (holder, mut riders) = (table.table.id.into_bytes(), Txn::new());
        let is_kept = |old: &KeyPin| pin.is_some_and(|pin| pin.sha256 == old.sha256);
        if let Some(old) = table.table.keying.pin.as_ref().filter(|old| !is_kept(old)) {
            self.plugins.release(&mut riders, &old.sha256, holder);
        }
        // A table that has come back from a drop has its pin, and no longer its hold.
        if let Some(pin) = pin
            && !self.plugins.holders(&pin.sha256).await.map_err(refusal)?.contains(&holder)
        {
            self.plugins.hold(&mut riders, &pin.sha256, holder).await.map_err(refusal)?;
        }
        if table.is_pinned_to(pin) && !riders.has_writes() {
            return Ok(());
        }
        self.catalog.set_pin(table, pin, rights, riders).await
    }

    /// The pin that the table's property asks for.
    async fn requested_pin(&self, table: &Loaded) -> Result<Option<KeyPin>> {
        match (table.metadata.properties.get(KEY_REQUEST), &table.table.keying.pin) {
            (None, _) => Ok(None),
            (Some(request), Some(pin)) if *request == pin.request => Ok(Some(pin.clone())),
            (Some(request), _) => self.resolve(table, request).await.map(Some),
        }
    }

    /// Why the table's files are not being keyed as it asks, or its companion is not served.
    pub async fn key_error(&self, table: &Loaded, jobs: &Jobs) -> Option<String> {
        let pin = match self.requested_pin(table).await {
            Ok(pin) => pin?,
            Err(error) => return Some(format!("{KEY_REQUEST} cannot be used: {error}")),
        };
        if let Err(error) = self.keyed_layout(&pin, &table.metadata, false).await {
            return Some(error.to_string());
        }
        if pin.is_name_taken(&table.metadata) {
            return Some(format!(
                "the table now has a column or a partition field {}: give the key another name",
                pin.name
            ));
        }
        jobs.key_failure
            .as_ref()
            .filter(|failure| failure.mark == pin.mark)
            .map(|failure| failure.cause.clone())
    }

    /// Lets go of a dropped table's plugin.
    pub(crate) async fn release_plugin(&self, dropped: TableId) -> Result<()> {
        self.plugins.release_all(dropped.into_bytes()).await.map_err(refusal)
    }
}

/// Brings the pin in line with the table's property. A request that cannot be met leaves the pin as it is.
pub async fn follow_request(run: &mut Run<'_>) -> Result<()> {
    let (maintenance, table) = (run.maintenance, run.load().await?);
    let followed = match maintenance.requested_pin(&table).await {
        Ok(pin) => maintenance.set_pin(&table, pin.as_ref(), Arc::new(Unrestricted)).await,
        Err(error) => Err(error),
    };
    match followed {
        Err(CatalogError::Invalid(cause)) => run.note(format!("{KEY_REQUEST} cannot be used: {cause}")),
        // The commit that came between has made the table due again.
        Ok(()) | Err(CatalogError::Conflict(_)) => {}
        Err(error) => return Err(error),
    }
    Ok(())
}

/// How compaction writes keyed files. `None` if it is to do without the key.
pub async fn layout(run: &mut Run<'_>, planned: &Loaded) -> Option<Arc<Layout>> {
    let pin = planned.table.keying.pin.as_ref()?;
    let rests_until = |failure: &KeyFailure| failure.time + run.settings.scaled(REST);
    let is_resting = |failure: &KeyFailure| {
        failure.mark == pin.mark && run.trigger == Trigger::Schedule && rests_until(failure) > run.now()
    };
    if let Some(failure) = run.jobs.key_failure.clone().filter(is_resting) {
        remember(run, failure);
        return None;
    }
    run.jobs.key_failure = None;
    let layout =
        run.maintenance.keyed_layout(pin, &planned.metadata, planned.metadata.format_version >= 3).await;
    layout.inspect_err(|error| run.note(format!("files stay unkeyed: {error}"))).ok().map(Arc::new)
}

pub fn remember(run: &mut Run<'_>, failure: KeyFailure) {
    run.note(format!("files stay unkeyed: {}", failure.cause));
    run.again_at(failure.time + run.settings.scaled(REST));
    run.jobs.key_failure = Some(failure);
}
