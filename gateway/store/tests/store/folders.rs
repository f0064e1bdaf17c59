//! Listings of more folders than one read of the index holds.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use nunatak_store::{DeleteRequest, ListQuery};

use crate::rig::Rig;

async fn require_listing(rig: &Rig, keys: &BTreeSet<String>) {
    let query = ListQuery { delimiter: "/", ..ListQuery::all("") };
    let listing = rig.store.list_objects(&rig.bucket, &query).await.unwrap();
    let mut names: Vec<_> =
        listing.items.into_iter().map(|item| item.key).chain(listing.common_prefixes).collect();
    names.sort();
    let expected: BTreeSet<_> = keys.iter().filter_map(|key| key.split_inclusive('/').next()).collect();
    assert_eq!(names, Vec::from_iter(expected));
}

#[tokio::test]
async fn a_repeated_listing_shows_each_change_between_and_in_its_folders() {
    let rig = Rig::new(0, None).await;
    // Large folders, then small ones, then large ones again.
    let size = |folder| if (3..200).contains(&folder) { 2 } else { 70 };
    let files = |folder| (0..size(folder)).map(move |file| format!("{folder:03}/{file:02}"));
    let mut keys: BTreeSet<_> = (0..210).flat_map(files).collect();
    try_join_all(keys.iter().map(|key| rig.put(key, b""))).await.unwrap();
    require_listing(&rig, &keys).await;

    for added in ["001-file", "001x/new", "002/", "207.x/new", "999"] {
        rig.put(added, b"").await.unwrap();
        keys.insert(added.into());
        require_listing(&rig, &keys).await;
    }
    for removed in ["001x/new", "002/", "001-file", "010/00", "010/01", "207.x/new"] {
        rig.store.delete(&rig.bucket, removed, &DeleteRequest::default()).await.unwrap();
        keys.remove(removed);
        require_listing(&rig, &keys).await;
    }
}
