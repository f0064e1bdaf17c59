//! Copying the live rows of one group of files into new files of the table.

use std::sync::Arc;

use nunatak_files::rows::{self, Layout, Order, Rewrite};
use nunatak_files::{DataFile, FileError};
use nunatak_store::KeySource;

use crate::Settings;
use crate::bridge::Bridge;
use crate::deletes::Deletes;
use crate::outputs::TableFiles;
use crate::positions::open_all;
use crate::progress::Progress;
use crate::spill::Scratch;
use crate::survey::Input;

/// How the rows of a group are laid out.
#[derive(Clone, Default)]
pub struct Arrangement {
    pub order: Order,
    /// For the manifest, if `order` is one of the table's sort orders.
    pub sort_order_id: Option<i32>,
    /// The rows move to the table's current spec. Otherwise they stay in their partition.
    pub repartitions: bool,
}

/// Everything that a rewrite needs, for another thread.
#[derive(Clone)]
pub struct Task {
    pub layout: Arc<Layout>,
    pub deletes: Arc<Deletes>,
    pub settings: Settings,
    pub progress: Arc<Progress>,
    pub target: i64,
    pub arrangement: Arrangement,
    pub encryption: Option<KeySource>,
}

/// New files that hold the live rows of old ones.
#[derive(Default)]
pub struct Rewritten {
    pub inputs: Vec<Input>,
    pub spec_id: i32,
    pub outputs: Vec<DataFile>,
    /// Live rows that were left out on purpose.
    pub removed_rows: i64,
}

pub struct Attempt {
    pub rewritten: Rewritten,
    /// These are not among the inputs.
    pub refused: Vec<(String, FileError)>,
    /// Whether the outputs are of use. They are not if a file was refused halfway.
    pub is_whole: Result<bool, FileError>,
}

impl Task {
    pub fn attempt(&self, bridge: &Bridge, group: Vec<Input>) -> Attempt {
        let opened = open_all(bridge, &group, &self.deletes, self.settings.sort_bytes);
        let (mut inputs, mut files, mut removed, mut refused) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (input, opened) in group.into_iter().zip(opened) {
            match opened {
                Ok(mut file) => {
                    removed.push(input.doomed.difference_len(&file.deleted) as i64);
                    file.deleted |= &input.doomed;
                    files.push(file);
                    inputs.push(input);
                }
                Err(error) => refused.push((input.file.path, error)),
            }
        }
        let partition = inputs.first().map(|input| input.file.partition.clone()).unwrap_or_default();
        let spec_id =
            if self.arrangement.repartitions { bridge.table.default_spec_id } else { partition.spec_id };
        let mut outputs = TableFiles {
            partition: (!self.arrangement.repartitions).then_some(partition),
            sort_order_id: self.arrangement.sort_order_id,
            ..TableFiles::new(bridge, self.encryption.clone())
        };
        let is_whole = self.copy(bridge, &files, &mut outputs).map(|pass| {
            for (place, error) in pass.refused.into_iter().rev() {
                removed.remove(place);
                refused.push((inputs.remove(place).file.path, error));
            }
            pass.is_whole
        });
        let rewritten =
            Rewritten { inputs, spec_id, outputs: outputs.written, removed_rows: removed.iter().sum() };
        Attempt { rewritten, refused, is_whole }
    }

    fn copy(
        &self,
        bridge: &Bridge,
        files: &[rows::Input],
        outputs: &mut TableFiles<'_>,
    ) -> Result<rows::Pass, FileError> {
        outputs.begin(&self.layout);
        let rewrite = Rewrite {
            layout: &self.layout,
            order: &self.arrangement.order,
            partition_by: &outputs.partition_by(),
            target_bytes: self.target as usize,
            sort_bytes: self.settings.sort_bytes,
            spill: &Scratch::new(&self.settings.scratch, bridge.catalog.env(), self.encryption.is_some()),
            progress: &|rows| self.progress.advance(rows),
        };
        rewrite.run(files, outputs)
    }
}
