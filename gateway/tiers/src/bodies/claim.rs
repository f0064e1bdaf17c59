//! Tying an index to the prefix that holds its bodies, by a token that is in a note and in the prefix's marker.
//! So a wrong address is never taken for lost data, and no deployment deletes another's bodies.

use std::time::Duration;

use bytes::Bytes;
use nunatak_store::{Result, Store};
use serde::{Deserialize, Serialize};

use super::ObjectDisk;
use crate::address::{READ_TIMEOUT, invalid};

pub(crate) const HOME: &str = nunatak_store::transplant::HOME_NOTE;
/// A store may refuse the creation of a marker while another node's is on its way.
const MARKING_ATTEMPTS: usize = 5;
const MARKING_PAUSE: Duration = Duration::from_millis(50);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Home {
    address: String,
    token: String,
    /// Set once the marker is written. Until then no body is there.
    pub is_marked: bool,
}

impl Home {
    fn marker(&self) -> Bytes {
        format!("The bodies of Nunatak's objects. Change nothing here.\n{}", self.token).into()
    }
}

/// For a server whose settings name no object store.
pub async fn require_local_bodies(store: &Store) -> Result<()> {
    let Home { address, is_marked, .. } = store.note(HOME).await?;
    if is_marked {
        return Err(invalid(format_args!(
            "this data folder's bodies are in {address}, and storage.objects is not set"
        )));
    }
    Ok(())
}

impl ObjectDisk {
    /// Claims a free prefix, or checks that this one is `store`'s.
    pub async fn claim(&self, store: &Store) -> Result<()> {
        self.claim_for(store, false).await
    }

    /// As [`Self::claim`], for a store whose bodies are about to be copied here.
    pub async fn claim_for_migration(&self, store: &Store) -> Result<()> {
        self.claim_for(store, true).await
    }

    async fn claim_for(&self, store: &Store, is_migration: bool) -> Result<()> {
        let mut home: Home = store.note(HOME).await?;
        if !home.is_marked {
            home = self.mark(store, is_migration).await?;
        }
        let (here, marker) = (&self.link.backend.identity, home.marker());
        self.link.marker.get_or_init(|| marker.clone());
        match self.read_marker().await {
            Ok(Some(found)) if found == marker => {}
            // An outage at the known address is no reason not to start.
            Err(_) if home.address == *here => return Ok(()),
            _ => {
                return Err(invalid(format_args!(
                    "the bodies are in {}, and their marker cannot be read in {here}: restore the address, or \
                     copy the whole prefix there first",
                    home.address
                )));
            }
        }
        store.edit_note::<Home>(HOME, &|home: &mut Home| home.address.clone_from(here)).await.map(drop)
    }

    async fn mark(&self, store: &Store, is_migration: bool) -> Result<Home> {
        let backend = &self.link.backend;
        let here = &backend.identity;
        if backend.folder.as_ref().is_some_and(|folder| !folder.is_dir()) {
            return Err(invalid(format_args!("the folder of {here} does not exist")));
        }
        // The note is read last: another node may be starting too, and it writes the note first.
        let has_bodies = !is_migration && store.has_bodies().await?;
        let mut found = self.read_marker().await?;
        let fresh = hex::encode(store.env().random::<16>());
        let keep_or_set = |home: &mut Home| {
            if home.token.is_empty() {
                home.token.clone_from(&fresh);
            }
        };
        let home = store.edit_note::<Home>(HOME, &keep_or_set).await?;
        if home.is_marked {
            return Ok(home);
        }
        if has_bodies {
            return Err(invalid(format_args!(
                "the bodies are in the data folder, and not in {here}: remove storage.objects, or move them \
                 into a cluster with nunatak migrate"
            )));
        }
        for _ in 0..MARKING_ATTEMPTS {
            if found.is_some() {
                break;
            }
            self.link.start(READ_TIMEOUT, self.link.clone().create_marker(home.marker())).await??;
            found = self.read_marker().await?;
            if found.is_none() {
                tokio::time::sleep(MARKING_PAUSE).await;
            }
        }
        if found != Some(home.marker()) {
            return Err(invalid(format_args!("{here} belongs to another deployment: choose another prefix")));
        }
        let finish = |home: &mut Home| {
            home.address.clone_from(here);
            home.is_marked = true;
        };
        store.edit_note::<Home>(HOME, &finish).await
    }

    async fn read_marker(&self) -> Result<Option<Bytes>> {
        let link = self.link.clone();
        Ok(self.link.start(READ_TIMEOUT, async move { link.read_marker().await }).await??)
    }
}
