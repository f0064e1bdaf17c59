//! The delete files of an upsert: position deletes in format 2, and deletion vectors in format 3.
//!
//! Each replaces the earlier ones of its data file, so that readers never have many to apply.

use std::collections::{HashMap, HashSet};

use futures::future::try_join_all;
use nunatak_catalog::Location;
use nunatak_files::rows::{Positions, write_position_deletes, write_vector};
use nunatak_files::{DataFile, FileContent, Result};
use nunatak_maintenance::editing::{Bridge, DeleteKind, Input};
use nunatak_store::KeySource;

use super::unsupported;

/// Data files whose deletes are written together, so that they share a sync.
const FILES_AT_ONCE: usize = 64;

/// The rows of one data file that are to go, with those that are gone already.
pub struct Struck {
    pub input: Input,
    pub positions: Positions,
}

#[derive(Default)]
pub struct DeleteFiles {
    /// With their specs.
    pub added: Vec<(i32, DataFile)>,
    pub replaced: HashSet<(String, Option<i64>)>,
}

impl DeleteFiles {
    pub fn write(
        &mut self,
        bridge: &Bridge,
        encryption: Option<&KeySource>,
        struck: HashMap<String, Struck>,
    ) -> Result<()> {
        let home = Location::parse(&bridge.table.location).map_err(unsupported)?;
        let new_location =
            |ending| home.join(&format!("data/{}-deletes.{ending}", bridge.catalog.new_uuid()));
        for some in struck.into_values().collect::<Vec<_>>().chunks(FILES_AT_ONCE) {
            let mut objects = Vec::new();
            for file in some {
                let Struck { input, positions } = file;
                if bridge.table.format_version >= 3 {
                    let (bytes, offset, size) = write_vector(&input.file.path, positions)?;
                    let location = new_location("puffin");
                    let added = self.add(file, &location, "PUFFIN", bytes.len());
                    (added.content_offset, added.content_size) = (Some(offset), Some(size));
                    objects.push((location, bytes));
                } else {
                    let (bytes, written) = write_position_deletes(&input.file.path, positions)?;
                    let location = new_location("parquet");
                    self.add(file, &location, "PARQUET", bytes.len()).metrics = written.metrics;
                    objects.push((location, bytes));
                }
            }
            let files = bridge.catalog.files();
            bridge.wait(try_join_all(
                objects.iter().map(|(location, bytes)| files.write(location, bytes, encryption, None)),
            ))?;
        }
        Ok(())
    }

    fn add(
        &mut self,
        Struck { input, positions }: &Struck,
        location: &Location,
        format: &str,
        size: usize,
    ) -> &mut DataFile {
        let superseded = input
            .positions
            .iter()
            .filter(|delete| delete.has_one_target || matches!(delete.kind, DeleteKind::Vector(..)));
        self.replaced.extend(superseded.map(|delete| (delete.file.path.clone(), delete.id().1)));
        let file = DataFile {
            content: FileContent::PositionDeletes,
            path: location.to_string(),
            format: format.into(),
            partition: input.file.partition.values.clone(),
            record_count: positions.len() as i64,
            size: size as i64,
            referenced_data_file: Some(input.file.path.clone()),
            ..DataFile::default()
        };
        &mut self.added.push_mut((input.file.partition.spec_id, file)).1
    }
}
