//! Choosing which files to rewrite together.

use nunatak_catalog::Compaction;
use nunatak_catalog::metadata::TableMetadata;

use crate::survey::Input;

/// Unasked, a partition is compacted once it has this many small files and delete files.
pub const MIN_SMALL_FILES: usize = 5;
/// Unasked, a file is rewritten for its deletes alone once it has lost this share of its rows, or has
/// `MIN_SMALL_FILES` delete files and one more for each of these steps of its size.
const DELETED_SHARE: i64 = 10;
const BYTES_PER_DELETE_FILE: i64 = 16 << 20;
/// Bounds the memory and the manifest entries of one rewrite.
const MAX_GROUP_FILES: usize = 50_000;
/// Bounds the scratch space of one sort.
pub const MAX_SORTED_BYTES: i64 = 4 << 30;
/// Below this size a file is cheap enough to rewrite again and again.
pub const ALWAYS_WORTH_BYTES: i64 = 8 << 20;
const TARGET_BYTES: std::ops::RangeInclusive<i64> = 1 << 10..=4 << 30;

/// A maintenance setting other than the default comes before the table's property.
pub fn target_bytes(settings: &Compaction, table: &TableMetadata) -> i64 {
    let setting = settings.target_file_mb;
    let property = table.property::<i64>("write.target-file-size-bytes");
    let target = property.filter(|_| setting == Compaction::default().target_file_mb);
    target.unwrap_or(i64::from(setting) << 20).clamp(*TARGET_BYTES.start(), *TARGET_BYTES.end())
}

pub fn is_small(size: i64, target: i64) -> bool {
    size < target / 4 * 3
}

pub fn is_worth_rewriting(group: &[Input]) -> bool {
    group.len() > 1 || group.iter().any(|input| input.delete_files() > 0)
}

#[derive(Clone, Copy)]
pub struct Rules {
    pub target: i64,
    pub is_unasked: bool,
    /// The rows of a group are sorted, so it may fill many files.
    pub sorts: bool,
}

impl Rules {
    pub fn is_burdened(self, input: &Input) -> bool {
        has_heavy_deletes(input) || (!self.is_unasked && input.delete_files() > 0)
    }

    /// `files` are those of one partition that are small or have deletes.
    pub fn groups(self, files: Vec<Input>) -> Vec<Vec<Input>> {
        let (mut chosen, mut small): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|input| self.is_burdened(input));
        small.retain(|input| is_small(input.file.size, self.target));
        if self.is_unasked {
            let delete_files = small.iter().map(Input::delete_files).max().unwrap_or(0);
            if chosen.is_empty() && small.len() + delete_files < MIN_SMALL_FILES {
                return Vec::new();
            }
            drop_dwarfing(&mut small);
        }
        chosen.append(&mut small);
        pack(chosen, if self.sorts { MAX_SORTED_BYTES } else { self.target })
    }
}

pub fn has_heavy_deletes(input: &Input) -> bool {
    let tolerated = MIN_SMALL_FILES + (input.file.size / BYTES_PER_DELETE_FILE).max(0) as usize;
    input.delete_files() >= tolerated || input.deleted_rows > input.file.rows.max(0) / DELETED_SHARE
}

/// Sets aside the files that dwarf all the smaller ones together. A row is then rewritten only when its file
/// grows by half, so a busy table's work per row is logarithmic.
fn drop_dwarfing(files: &mut Vec<Input>) {
    files.sort_by_key(|input| input.file.size);
    let mut total: i64 = files.iter().map(|input| input.file.size).sum();
    while let Some(largest) = files
        .pop_if(|Input { file, .. }| file.size > ALWAYS_WORTH_BYTES && file.size > 2 * (total - file.size))
    {
        total -= largest.file.size;
    }
}

fn pack(files: Vec<Input>, limit: i64) -> Vec<Vec<Input>> {
    fill(files, limit).into_iter().filter(|group| is_worth_rewriting(group)).collect()
}

/// Fills groups up to `limit` in the order of writing, which keeps neighbouring rows together.
pub fn fill(mut files: Vec<Input>, limit: i64) -> Vec<Vec<Input>> {
    files.sort_by(|a, b| (a.file.sequence_number, &a.file.path).cmp(&(b.file.sequence_number, &b.file.path)));
    let mut groups: Vec<(i64, Vec<Input>)> = Vec::new();
    for input in files {
        let has_room = |group: &&mut (i64, Vec<Input>)| {
            group.0 + input.file.size <= limit && group.1.len() < MAX_GROUP_FILES
        };
        match groups.iter_mut().rev().take(8).find(has_room) {
            Some((size, group)) => {
                *size += input.file.size;
                group.push(input);
            }
            None => groups.push((input.file.size, vec![input])),
        }
    }
    groups.into_iter().map(|(_, group)| group).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::listed::Listed;

    const MB: i64 = 1 << 20;
    const UNASKED: Rules = Rules { target: 512 * MB, is_unasked: true, sorts: false };

    fn inputs(sizes: &[i64]) -> Vec<Input> {
        let file = |(n, size): (usize, &i64)| Listed {
            path: n.to_string(),
            size: size * MB,
            rows: 1000,
            sequence_number: n as i64,
            ..Listed::default()
        };
        sizes.iter().enumerate().map(file).map(|file| Input { file, ..Input::default() }).collect()
    }

    fn sizes(groups: Vec<Vec<Input>>) -> Vec<Vec<i64>> {
        groups.iter().map(|group| group.iter().map(|input| input.file.size / MB).collect()).collect()
    }

    #[test]
    fn groups_stay_within_the_target_and_a_lone_file_is_left() {
        assert_eq!(sizes(pack(inputs(&[40, 40, 40, 10, 70, 70]), 100 * MB)), [[40, 40], [40, 10]]);
    }

    #[test]
    fn a_large_file_waits_for_enough_deletes_unless_asked() {
        let chosen = |rules: Rules, equalities, deleted_rows| {
            let files = inputs(&[480]).into_iter().map(|input| Input { equalities, deleted_rows, ..input });
            rules.groups(files.collect()).len()
        };
        assert_eq!([chosen(UNASKED, 34, 100), chosen(UNASKED, 35, 0), chosen(UNASKED, 1, 101)], [0, 1, 1]);
        assert_eq!(chosen(Rules { is_unasked: false, ..UNASKED }, 1, 0), 1);
    }

    #[test]
    fn a_steady_stream_does_not_rewrite_the_same_rows_over_and_over() {
        let (mut table, mut rewritten) = (Vec::new(), 0);
        for _ in 0..300 {
            table.push(1);
            for group in sizes(UNASKED.groups(inputs(&table))) {
                table.sort_unstable();
                table.splice(..group.len(), [group.iter().sum()]);
                rewritten += table[0];
            }
            assert!(table.len() <= 6);
        }
        assert!(rewritten < 300 * 12, "each megabyte was rewritten {} times", rewritten / 300);
    }
}
