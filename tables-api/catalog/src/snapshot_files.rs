//! Writing the manifests and the manifest list of a snapshot that the server makes.

use bytes::Bytes;
use nunatak_files::{
    ListHeader, ManifestContent, ManifestEntry, ManifestFile, ManifestHeader, read_manifest_list,
    write_manifest, write_manifest_list,
};
use nunatak_store::KeySource;
use nunatak_table_metadata::TableMetadata;

use crate::unwritten::UnwrittenList;
use crate::{Catalog, CatalogError, Location, Result};

pub const ENTRIES_PER_MANIFEST: usize = 5000;

pub fn may_have_live_files(manifest: &ManifestFile) -> bool {
    manifest.added_files_count != Some(0) || manifest.existing_files_count != Some(0)
}

pub struct SnapshotFiles<'a> {
    catalog: &'a Catalog,
    table: &'a TableMetadata,
    encryption: Option<KeySource>,
    /// Grows by each file's path, so that the caller can discard them.
    written: &'a mut Vec<String>,
    pub snapshot_id: i64,
    pub sequence_number: i64,
}

impl<'a> SnapshotFiles<'a> {
    /// For the table's next snapshot. Its files are encrypted as the file `like` is.
    pub async fn new(
        catalog: &'a Catalog,
        table: &'a TableMetadata,
        snapshot_id: i64,
        like: &str,
        written: &'a mut Vec<String>,
    ) -> Result<Self> {
        let encryption = catalog.files.find(like).await?.encryption();
        Ok(Self::encrypted(catalog, table, snapshot_id, encryption, written))
    }

    pub fn encrypted(
        catalog: &'a Catalog,
        table: &'a TableMetadata,
        snapshot_id: i64,
        encryption: Option<KeySource>,
        written: &'a mut Vec<String>,
    ) -> Self {
        let sequence_number =
            if table.format_version == 1 { 0 } else { table.last_sequence_number.saturating_add(1) };
        Self { catalog, table, encryption, written, snapshot_id, sequence_number }
    }

    fn new_location(&self, prefix: &str) -> Result<Location> {
        Ok(Location::parse(&self.table.location)?
            .join(&format!("metadata/{prefix}{}.avro", self.catalog.new_uuid())))
    }

    async fn store(&mut self, location: &Location, bytes: &[u8]) -> Result<()> {
        self.written.push(location.to_string());
        self.catalog.files.write(location, bytes, self.encryption.as_ref(), None).await.map(drop)
    }

    pub async fn manifests(
        &mut self,
        content: ManifestContent,
        spec_id: i32,
        entries: &[ManifestEntry],
    ) -> Result<Vec<ManifestFile>> {
        let spec = self.table.spec(spec_id);
        let spec =
            spec.ok_or_else(|| CatalogError::Invalid(format!("the table has no partition spec {spec_id}")))?;
        let header = ManifestHeader {
            format_version: self.table.format_version,
            content,
            schema_json: &self.table.schema_for(spec).to_json(),
            schema: &self.table.partition_sources(spec)?,
            spec_id,
            spec_fields_json: &spec.fields_json(),
            snapshot_id: self.snapshot_id,
            sequence_number: self.sequence_number,
        };
        let mut manifests = Vec::new();
        for chunk in entries.chunks(ENTRIES_PER_MANIFEST) {
            let location = self.new_location("")?;
            let (bytes, manifest) = write_manifest(&header, &location.to_string(), chunk)?;
            self.store(&location, &bytes).await?;
            manifests.push(manifest);
        }
        Ok(manifests)
    }

    /// Returns the list's path and, in format 3, how many row ids the snapshot takes.
    pub async fn list(
        &mut self,
        parent_snapshot_id: Option<i64>,
        manifests: Vec<ManifestFile>,
    ) -> Result<(String, i64)> {
        let (location, bytes, rows) = self.encode_list(parent_snapshot_id, manifests)?;
        self.store(&location, &bytes).await.map(|()| (location.to_string(), rows))
    }

    /// As [`Self::list`], for a list that its draft will write.
    pub(crate) fn unwritten_list(
        self,
        parent_snapshot_id: Option<i64>,
        manifests: Vec<ManifestFile>,
    ) -> Result<(UnwrittenList, i64)> {
        let (location, bytes, rows) = self.encode_list(parent_snapshot_id, manifests)?;
        let (path, manifests) = (location.to_string(), read_manifest_list(bytes.clone())?);
        Ok((UnwrittenList { path, location, bytes, encryption: self.encryption, manifests }, rows))
    }

    fn encode_list(
        &self,
        parent_snapshot_id: Option<i64>,
        mut manifests: Vec<ManifestFile>,
    ) -> Result<(Location, Bytes, i64)> {
        let (first_row_id, mut rows) =
            ((self.table.format_version >= 3).then_some(self.table.next_row_id), 0i64);
        let unassigned = manifests
            .iter_mut()
            .filter(|manifest| manifest.content == ManifestContent::Data && manifest.first_row_id.is_none());
        for manifest in unassigned.filter(|_| first_row_id.is_some()) {
            manifest.first_row_id = Some(self.table.next_row_id.saturating_add(rows));
            rows = [manifest.added_rows_count, manifest.existing_rows_count]
                .into_iter()
                .flatten()
                .fold(rows, i64::saturating_add);
        }
        let Self { snapshot_id, sequence_number, .. } = *self;
        let header = ListHeader {
            format_version: self.table.format_version,
            snapshot_id,
            parent_snapshot_id,
            sequence_number,
            first_row_id,
        };
        let location = self.new_location(&format!("snap-{snapshot_id}-"))?;
        Ok((location, write_manifest_list(&header, &manifests)?.into(), rows))
    }
}
