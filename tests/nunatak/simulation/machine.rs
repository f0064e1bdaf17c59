//! The hardware that outlasts an outage, and the server that is started on it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nunatak_catalog::Catalog;
use nunatak_ingest::Ingest;
use nunatak_maintenance::Maintenance;
use nunatak_meta::{Embedded, Meta, SealingKey};
use nunatak_plugins::Plugins;
use nunatak_store::{Aging, Disk, LiveFiles, Store, Tier};
use nunatak_tiers::{Backend, TierSettings, Tiers};

use super::disk::SimulatedDisk;
use super::flaws::{Careless, Flaw, Unguarded, VersionBlind};
use super::metadata::{Scheduled, SimulatedEngine};
use super::remote::SimulatedRemote;
use super::violation::Checked;
use super::world::{Power, World};

/// So short that objects age, snapshots expire and orphans go while requests are in flight.
pub const DAY: Duration = Duration::from_millis(200);
pub const GRACE: Duration = Duration::from_millis(50);

pub struct Server {
    pub index: Arc<dyn Meta>,
    pub store: Arc<Store>,
    pub tiers: Tiers,
    pub catalog: Arc<Catalog>,
    pub maintenance: Arc<Maintenance>,
    pub ingest: Ingest,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outage {
    PowerCut,
    /// Only the process dies. What it left unsynced can be read, and a later power cut may still take it.
    Kill,
}

pub struct Machine {
    pub world: Arc<World>,
    pub disk: SimulatedDisk,
    pub remote: SimulatedRemote,
    index: SimulatedEngine,
    pointers: SimulatedEngine,
    flaw: Option<Flaw>,
    unguarded: Arc<dyn LiveFiles>,
}

impl Machine {
    pub fn new(world: Arc<World>, flaw: Option<Flaw>) -> Self {
        Self {
            disk: SimulatedDisk::new(world.clone()),
            remote: SimulatedRemote::new(world.clone()),
            index: SimulatedEngine::new(world.clone(), "index sync"),
            pointers: SimulatedEngine::new(world.clone(), "pointer sync"),
            world,
            flaw,
            unguarded: Arc::new(Unguarded),
        }
    }

    /// Opens the parts in the order in which `nunatak serve` does.
    pub async fn start(&self) -> Checked<Server> {
        let index = match self.flaw {
            Some(Flaw::UncheckedVersions) => Embedded::start(VersionBlind(self.index.clone()))?,
            _ => Embedded::start(self.index.clone())?,
        };
        let index: Arc<dyn Meta> = Arc::new(Scheduled::new(index, &self.index));
        let pointers: Arc<dyn Meta> =
            Arc::new(Scheduled::new(Embedded::start(self.pointers.clone())?, &self.pointers));
        let disk: Arc<dyn Disk> = match self.flaw {
            Some(flaw) => Arc::new(Careless(self.disk.clone(), flaw)),
            None => Arc::new(self.disk.clone()),
        };
        let store = Store::open(index.clone(), disk, SealingKey([7; 32]), self.world.env.clone()).await?;
        let store = Arc::new(store.with_aging(aging()));
        if self.flaw == Some(Flaw::EarlyDeletes) {
            store.guard_with(Arc::downgrade(&self.unguarded));
        }
        let backends = Tier::ALL.map(|_| Backend::new(Arc::new(self.remote.clone()), "simulated"));
        let tiers = Tiers::on_backends(store.clone(), tier_settings(), Vec::from(backends)).await?;
        let plugins = Arc::new(Plugins::new(pointers.clone(), self.world.env.clone()));
        let settings = nunatak_catalog::Settings { check_files: true };
        let catalog = Catalog::open(pointers, store.clone(), settings).await?;
        let maintenance = Arc::new(Maintenance::new(catalog.clone(), maintenance_settings(), plugins));
        let ingest = Ingest::new(catalog.clone(), maintenance.clone());
        Ok(Server { index, store, tiers, catalog, maintenance, ingest })
    }

    /// Decides what survives, and leaves the machine sound. The server must be gone.
    pub fn suffer(&self, outage: Outage) {
        self.world.count(if outage == Outage::Kill { "outage: kill" } else { "outage: power cut" });
        if outage == Outage::PowerCut {
            self.disk.lose_power();
        }
        self.index.recover();
        self.pointers.recover();
        self.disk.set_room(None);
        self.world.clock.advance(DAY * self.world.dice.pick(&[0_u32, 0, 1, 5, 30]));
        self.world.set_power(Power::Steady);
    }
}

fn aging() -> Aging {
    Aging {
        day: DAY,
        infrequent_after_days: 5,
        archive_instant_after_days: 15,
        min_object_size: 1,
        ..Aging::default()
    }
}

fn tier_settings() -> nunatak_tiers::Settings {
    nunatak_tiers::Settings {
        data_folder: PathBuf::new(),
        tiers: Tier::ALL.map(TierSettings::default_for),
        grace: GRACE,
        mount_cache_bytes: 0,
        secret_files: Vec::new(),
    }
}

fn maintenance_settings() -> nunatak_maintenance::Settings {
    nunatak_maintenance::Settings {
        day: DAY,
        quiet: Duration::from_millis(20),
        drop_grace_days: 10,
        threads: 1,
        sort_bytes: 64 << 20,
        scratch: nunatak_maintenance::editing::ScratchSpace { folder: std::env::temp_dir(), reserve: 0 },
    }
}
