//! Finding the metadata files that each table may have pointed at.
//!
//! A commit pins its file before it swaps the pointer, so a file without a pin was never a table's. The pin has the
//! table's id and the version of the pointer that the commit expected, which puts the files in order.

use std::collections::{BTreeMap, HashMap};

use nunatak_catalog::{COMPANION_FOLDER, Location, TableId};
use nunatak_meta::{Meta, Millis, Version};
use nunatak_store::{BucketRecord, Holder};

use crate::Result;

/// A rebuild goes back this far in search of a file that can be used.
const CANDIDATES_OF_A_TABLE: usize = 8;

/// A later one is greater.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate {
    pub base: Option<Version>,
    /// From its name. It orders the files that one commit pinned, as a registration does.
    number: Option<u64>,
    modified: Millis,
    pub path: String,
}

fn is_metadata_file(key: &str) -> bool {
    let folder = key.rsplit_once('/').map_or("", |(folder, _)| folder);
    key.trim_end_matches(".gz").ends_with(".metadata.json") && !folder.ends_with(COMPANION_FOLDER)
}

/// Of `00012-UUID.metadata.json`, or of `v12.metadata.json`.
fn number_in(key: &str) -> Option<u64> {
    key.rsplit('/').next()?.trim_start_matches('v').split(['-', '.']).next()?.parse().ok()
}

/// Each table's, newest first.
pub async fn find(index: &dyn Meta, buckets: &[BucketRecord]) -> Result<BTreeMap<TableId, Vec<Candidate>>> {
    let names: HashMap<u64, &str> = buckets.iter().map(|bucket| (bucket.id, bucket.name.as_str())).collect();
    let (mut found, mut after) = (BTreeMap::<TableId, Vec<Candidate>>::new(), Vec::new());
    loop {
        let holders = Holder::page(index, &after).await?;
        let Some(last) = holders.last() else { return Ok(found) };
        after = last.row.to_vec();
        for holder in holders.iter().filter(|holder| is_metadata_file(&holder.key)) {
            let Some(bucket) = names.get(&holder.bucket_id) else { continue };
            for pin in &holder.pins {
                let path = Location { bucket: (*bucket).into(), key: holder.key.clone() }.to_string();
                let files = found.entry(TableId::from_bytes(pin.table)).or_default();
                let number = number_in(&holder.key);
                files.push(Candidate { base: pin.base, number, modified: holder.modified, path });
                files.sort_by(|one, other| other.cmp(one));
                files.truncate(CANDIDATES_OF_A_TABLE);
            }
        }
    }
}
