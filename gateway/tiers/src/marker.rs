//! Telling a tier's place from any other, so that a wrong address or a missing disk is never taken for lost data.

use bytes::Bytes;
use nunatak_meta::Millis;
use nunatak_store::transplant::RESTORED_NOTE;
use nunatak_store::{Result, Store, StoreError, Tier};
use object_store::path::Path as Name;
use object_store::{GetOptions, ObjectStore};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::address::{READ_TIMEOUT, invalid};
use crate::place::{Place, Places};

const STORE_ID: &str = "store id";
/// The ids of the stores that this one is a restored copy of.
const ORIGINALS: &str = "original store ids";
/// Not for ever, so that a tier that is lost can be used again once its objects are deleted.
const HOLDING_MEMORY: Millis = 60_000;

/// Where a tier is, as stored in a note.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Site {
    pub address: String,
    /// In the marker. It changes with the address, so that the place left behind no longer passes.
    token: String,
    /// Noted before it is written to the marker: after a crash, the marker may hold either.
    next_token: Option<String>,
}

/// What this process knows about a tier's marker.
#[derive(Default)]
pub struct Marker {
    site: Site,
    /// How often it has been written. A new one does not vouch for what was copied before.
    pub writes: u64,
    /// Whether the tier holds bytes, and until when to trust that. Nothing moves in without the marker.
    holding: Option<(bool, Millis)>,
}

fn text(token: &str) -> Bytes {
    format!("A storage tier of Nunatak. Change nothing here.\n{token}").into()
}

impl Site {
    pub fn note(tier: Tier) -> String {
        format!("tier address {}", tier.name())
    }

    /// The token in `marker`, if it is this site's.
    fn token_in(&self, marker: &Bytes) -> Option<String> {
        std::iter::once(&self.token).chain(&self.next_token).find(|token| text(token) == *marker).cloned()
    }

    async fn token_at(&self, place: &Place) -> Option<String> {
        self.token_in(&place.read_marker().await.ok()??)
    }

    async fn save(&self, store: &Store, tier: Tier) -> Result<()> {
        let (name, replace) = (Self::note(tier), |site: &mut Self| site.clone_from(self));
        store.edit_note::<Self>(&name, &replace).await.map(drop)
    }
}

/// Has a restored copy forget its original's id, and so every name on the tiers. Each step can be repeated.
async fn part_from_original(store: &Store) -> Result<()> {
    let id = store.note::<String>(STORE_ID).await?;
    let remember = move |ids: &mut Vec<String>| {
        if !id.is_empty() && !ids.contains(&id) {
            ids.push(id.clone());
        }
    };
    store.edit_note::<Vec<String>>(ORIGINALS, &remember).await?;
    store.edit_note::<String>(STORE_ID, &String::clear).await?;
    store.edit_note::<bool>(RESTORED_NOTE, &|is_restored: &mut bool| *is_restored = false).await.map(drop)
}

/// A restored copy is often started with its original's settings. It keeps out of a place until the original's
/// folder is gone from there.
async fn require_no_original(store: &Store, place: &Place) -> Result<()> {
    for id in store.note::<Vec<String>>(ORIGINALS).await? {
        for tier in Tier::ALL {
            let path = format!("{}/nunatak-{id}/{}/marker", place.backend.prefix, tier.name());
            let name = Name::parse(path).map_err(invalid)?;
            let marker = place.backend.store.get_opts(&name, GetOptions::default());
            let cause = match timeout(READ_TIMEOUT, marker).await {
                Ok(Err(object_store::Error::NotFound { .. })) => continue,
                Ok(Ok(_)) => format!(
                    "it belongs to the server that this one was restored from: give the tier another url, or \
                     delete nunatak-{id} there once that server is gone"
                ),
                Ok(Err(error)) => error.to_string(),
                Err(elapsed) => elapsed.to_string(),
            };
            return Err(place.mark_down(&cause));
        }
    }
    Ok(())
}

/// Keeps apart the data folders that share a remote bucket.
pub async fn store_id(store: &Store) -> Result<String> {
    if store.note::<bool>(RESTORED_NOTE).await? {
        part_from_original(store).await?;
    }
    let fresh = hex::encode(store.env().random::<8>());
    let keep_or_set = move |id: &mut String| {
        if id.is_empty() {
            id.clone_from(&fresh);
        }
    };
    store.edit_note::<String>(STORE_ID, &keep_or_set).await
}

/// Refuses a change of address that would leave a tier's bytes behind.
pub async fn check_addresses(store: &Store, places: &Places) -> Result<()> {
    // All are checked first, so that a refused start changes nothing.
    let mut checked = Vec::new();
    for tier in Tier::ALL {
        let (place, mut site) = (places.of(tier), store.note::<Site>(&Site::note(tier)).await?);
        let (old, new) = (site.address.clone(), &place.backend.identity);
        let is_changed = !old.is_empty() && old != *new;
        let is_relocated = is_changed && store.has_placement_on(tier).await?;
        if is_relocated || site.next_token.is_some() {
            match site.token_at(place).await {
                Some(token) => site = Site { token, next_token: None, ..site },
                None if is_relocated => {
                    return Err(StoreError::InvalidRequest(format!(
                        "the tier {} holds bytes in {old}, and its marker cannot be read in {new} or is out of \
                         date there: restore the address, or copy the tier there first",
                        tier.name()
                    )));
                }
                None => {}
            }
        }
        checked.push((place, site, is_changed, is_relocated));
    }
    for (place, mut site, is_changed, is_relocated) in checked {
        if is_changed {
            let token = hex::encode(store.env().random::<8>());
            // A tier that holds nothing gets its marker from the first probe.
            if is_relocated {
                site.next_token = Some(token.clone());
                site.save(store, place.tier).await?;
                place.write_marker(text(&token)).await?;
            }
            site = Site { token, next_token: None, ..site };
        }
        site.address.clone_from(&place.backend.identity);
        site.save(store, place.tier).await?;
        place.marker.lock().site = site;
    }
    Ok(())
}

pub async fn is_there(place: &Place) -> Result<bool> {
    let found = place.read_marker().await?;
    let mut marker = place.marker.lock();
    let is_there = found.is_some_and(|found| marker.site.token_in(&found).is_some());
    if is_there {
        marker.holding = None;
    }
    Ok(is_there)
}

/// Succeeds if the tier has its marker.
pub async fn require(place: &Place) -> Result<()> {
    if is_there(place).await? { Ok(()) } else { Err(place.mark_down(&"its marker is missing")) }
}

async fn holds_bytes(store: &Store, place: &Place) -> Result<bool> {
    let known = place.marker.lock().holding;
    if let Some((holds, until)) = known
        && store.env().now() < until
    {
        return Ok(holds);
    }
    let holds = store.has_placement_on(place.tier).await?;
    place.marker.lock().holding = Some((holds, store.env().now() + HOLDING_MEMORY));
    Ok(holds)
}

/// Succeeds if the tier is there. One that holds nothing yet is given its marker.
pub async fn probe(store: &Store, place: &Place) -> Result<()> {
    // A second write of the marker would void the moves that the first let start.
    let _turn = place.marking.lock().await;
    if !is_there(place).await? {
        let backend = &place.backend;
        if backend.must_exist && backend.folder.as_ref().is_some_and(|folder| !folder.is_dir()) {
            return Err(place.mark_down(&"its folder does not exist"));
        }
        if holds_bytes(store, place).await? {
            return Err(place.mark_down(&"its marker is missing"));
        }
        require_no_original(store, place).await?;
        let content = {
            let mut marker = place.marker.lock();
            marker.writes += 1;
            text(&marker.site.token)
        };
        place.write_marker(content).await?;
    }
    place.mark_up();
    Ok(())
}
