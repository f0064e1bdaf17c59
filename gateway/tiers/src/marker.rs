//! Telling a tier's place from any other, so that a wrong address or a missing disk is never taken for lost data.

use std::collections::BTreeMap;

use nunatak_store::{Result, Store, StoreError, Tier};

use crate::place::{Place, Places};

const STORE_ID: &str = "store id";
const ADDRESSES: &str = "tier addresses";

type Addresses = BTreeMap<String, String>;

/// Keeps apart the data folders that share a remote bucket.
pub async fn store_id(store: &Store) -> Result<String> {
    let fresh = hex::encode(store.env().random::<8>());
    let keep_or_set = move |id: &mut String| {
        if id.is_empty() {
            id.clone_from(&fresh);
        }
    };
    store.edit_note::<String>(STORE_ID, &keep_or_set).await
}

async fn holds_bytes(store: &Store, tier: Tier) -> Result<bool> {
    Ok(store.stored_bytes().await?[tier as usize] > 0)
}

/// Refuses a change of address that would leave a tier's bytes behind.
pub async fn check_addresses(store: &Store, places: &Places) -> Result<()> {
    let (known, mut current) = (store.note::<Addresses>(ADDRESSES).await?, Addresses::new());
    for tier in Tier::ALL {
        let (place, name) = (places.of(tier), tier.name());
        let new = &place.backend.identity;
        if let Some(old) = known.get(name)
            && old != new
            && holds_bytes(store, tier).await?
            && !matches!(place.has_marker().await, Ok(true))
        {
            return Err(StoreError::InvalidRequest(format!(
                "the tier {name} holds bytes in {old}, and its marker cannot be read in {new}: \
                 restore the address, or copy the tier there first"
            )));
        }
        current.insert(name.into(), new.clone());
    }
    let replace = move |addresses: &mut Addresses| addresses.clone_from(&current);
    store.edit_note::<Addresses>(ADDRESSES, &replace).await.map(drop)
}

/// Succeeds if the tier is there. One that holds nothing yet is given its marker.
pub async fn probe(store: &Store, place: &Place) -> Result<()> {
    if !place.has_marker().await? {
        let backend = &place.backend;
        if backend.must_exist && backend.folder.as_ref().is_some_and(|folder| !folder.is_dir()) {
            return Err(place.mark_down(&"its folder does not exist"));
        }
        if holds_bytes(store, place.tier).await? {
            return Err(place.mark_down(&"its marker is missing"));
        }
        place.write_marker().await?;
    }
    place.mark_up();
    Ok(())
}
