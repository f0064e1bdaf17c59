//! Handing the tiers of a stopped node to the cluster that has taken its rows.

use std::path::Path;
use std::sync::Arc;

use futures::TryStreamExt;
use nunatak_meta::Meta;
use nunatak_store::{Result, Store, Tier, transfer};
use object_store::path::Path as Name;
use object_store::{GetOptions, PutOptions};

use crate::bodies::{HOME, Home};
use crate::marker::{self, Site};
use crate::place::{Place, Places};
use crate::{Backend, Settings};

const FILES_AT_ONCE: usize = 8;

/// Whether the row says where bodies or a tier are, and so changes in a handover.
pub fn is_address_row(row: &[u8]) -> bool {
    transfer::is_note(row, HOME)
        || Tier::ALL.into_iter().any(|tier| transfer::is_note(row, &Site::note(tier)))
}

fn own_folder(data_folder: &Path, tier: Tier) -> Result<Backend> {
    Backend::own_folder(&data_folder.canonicalize()?.join("tiers").join(tier.name()))
}

/// Whether the node with this index keeps bytes outside its data folder. Those are not copied, so it must never
/// run beside the cluster.
pub async fn reaches_outside(index: &dyn Meta, data_folder: &Path) -> Result<bool> {
    for tier in Tier::ALL {
        let address = transfer::note::<Site>(index, &Site::note(tier)).await?.address;
        if !address.is_empty() && address != own_folder(data_folder, tier)?.identity {
            return Ok(true);
        }
    }
    Ok(transfer::note::<Home>(index, HOME).await?.is_marked)
}

/// Copies the tiers that are in `data_folder` to where `settings` have them, checks that the others are named
/// there, and lets `store` read from them all.
pub async fn take_over_tiers(store: &Store, settings: &Settings, data_folder: &Path) -> Result<()> {
    let backends = Tier::ALL.into_iter().map(|tier| settings.backend(tier)).collect::<Result<Vec<_>>>()?;
    let places = Arc::new(Places::new(&marker::store_id(store).await?, backends));
    for tier in Tier::ALL {
        let (source, place) = (own_folder(data_folder, tier)?, places.of(tier));
        // After the change of address, the marker in the new place is newer than the folder's.
        if store.note::<Site>(&Site::note(tier)).await?.address == source.identity {
            let files = source.store.list(Some(&source.prefix));
            let copies =
                files.try_for_each_concurrent(FILES_AT_ONCE, |file| copy(&source, file.location, place));
            copies.await.map_err(|error| place.mark_down(&error))?;
        }
    }
    marker::check_addresses(store, &places).await?;
    store.reach_tiers_with(places);
    Ok(())
}

/// Every file of a tier is small enough for memory.
async fn copy(source: &Backend, name: Name, place: &Place) -> object_store::Result<()> {
    let bytes = source.store.get_opts(&name, GetOptions::default()).await?.bytes().await?;
    let (target, rest) = (&place.backend, name.parts().skip(source.prefix.parts_count()));
    let new_name: Name = target.prefix.parts().chain(rest).collect();
    let is_there = match target.store.get_opts(&new_name, GetOptions::default()).await {
        Ok(found) => found.bytes().await? == bytes,
        Err(object_store::Error::NotFound { .. }) => false,
        Err(error) => return Err(error),
    };
    if !is_there {
        target.store.put_opts(&new_name, bytes.into(), PutOptions::default()).await?;
    }
    Ok(())
}
