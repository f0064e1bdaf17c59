//! A manifest's files, in a form that is small enough to keep by the million.

use bytes::Bytes;
use nunatak_catalog::metadata::TableMetadata;
use nunatak_catalog::{Catalog, CatalogError, Result};
use nunatak_files::rows::Format;
use nunatak_files::{ManifestEntry, ManifestFile, PartitionValue, normalize_partitions};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Partition {
    pub spec_id: i32,
    pub values: Vec<(i32, PartitionValue)>,
}

impl Partition {
    /// Bytes are copied, since they would otherwise keep their manifest in memory.
    pub fn of(spec_id: i32, entry: &ManifestEntry) -> Self {
        let canonical = |value: &PartitionValue| match value {
            PartitionValue::Bytes(bytes) => PartitionValue::Bytes(Bytes::copy_from_slice(bytes)),
            PartitionValue::Float(bits) if f64::from_bits(*bits).is_nan() => {
                PartitionValue::Float(f64::NAN.to_bits())
            }
            value => value.clone(),
        };
        Self {
            spec_id,
            values: entry.file.partition.iter().map(|(id, value)| (*id, canonical(value))).collect(),
        }
    }

    /// The values that are those of a column, by that column.
    pub fn constants(&self, table: &TableMetadata) -> Vec<(i32, PartitionValue)> {
        let fields = table.spec(self.spec_id).into_iter().flat_map(|spec| &spec.fields).zip(&self.values);
        let identities = fields.filter(|(field, _)| field.transform == "identity");
        identities.map(|(field, (_, value))| (field.source_id, value.clone())).collect()
    }
}

/// A data or delete file.
#[derive(Debug, Clone, Default)]
pub struct Listed {
    pub path: String,
    /// `None` if its rows cannot be read: its format is unknown, or the engine encrypted it.
    pub format: Option<Format>,
    pub partition: Partition,
    pub size: i64,
    pub rows: i64,
    pub sequence_number: i64,
    pub first_row_id: Option<i64>,
}

impl Listed {
    pub fn of(spec_id: i32, entry: &ManifestEntry) -> Self {
        let file = &entry.file;
        Self {
            path: file.path.clone(),
            format: Format::named(&file.format).filter(|_| file.key_metadata.is_none()),
            partition: Partition::of(spec_id, entry),
            size: file.size,
            rows: file.record_count,
            sequence_number: entry.sequence_number,
            first_row_id: file.first_row_id,
        }
    }
}

/// Early snapshots of format 1 have no manifest list, and so do not say which spec a manifest has.
pub fn is_spec_known(table: &TableMetadata, manifest: &ManifestFile) -> bool {
    manifest.length > 0 || matches!(&table.partition_specs[..], [only] if only.spec_id == manifest.spec_id)
}

/// A manifest's entries, with partition values that compare equal across manifests.
pub async fn entries(
    catalog: &Catalog,
    table: &TableMetadata,
    manifest: &ManifestFile,
) -> Result<Vec<ManifestEntry>> {
    let mut entries = catalog.files().entries(manifest).await?;
    if is_spec_known(table, manifest) {
        let unknown = || CatalogError::Invalid(format!("{} has an unknown partition spec", manifest.path));
        let spec = table.spec(manifest.spec_id).ok_or_else(unknown)?;
        normalize_partitions(&table.partition_sources(spec)?, &spec.fields_json(), &mut entries)?;
    }
    Ok(entries)
}

pub async fn live_entries(
    catalog: &Catalog,
    table: &TableMetadata,
    manifest: &ManifestFile,
) -> Result<Vec<ManifestEntry>> {
    let mut entries = entries(catalog, table, manifest).await?;
    entries.retain(ManifestEntry::is_live);
    Ok(entries)
}
