//! Reducing the deletes of a group of data files to the positions that they remove from each.

use std::collections::{BTreeMap, HashMap};

use nunatak_files::FileError;
use nunatak_files::rows::{self, DeletedKeys, Positions, read_position_deletes, read_vector};
use rayon::prelude::*;

use crate::bridge::Bridge;
use crate::deletes::{Delete, Deletes, Kind};
use crate::survey::Input;

/// A file with all its deletes, or why it cannot be rewritten.
pub type Opened = Result<rows::Input, FileError>;

/// One for each of `group`. Keys of equality deletes are held up to `key_bytes` at a time.
pub fn open_all(bridge: &Bridge, group: &[Input], deletes: &Deletes, key_bytes: usize) -> Vec<Opened> {
    let open = |Input { file, .. }: &Input| {
        let (first_row_id, sequence_number) = (file.first_row_id, file.sequence_number);
        Ok(rows::Input { file: bridge.open(file)?, deleted: Positions::new(), first_row_id, sequence_number })
    };
    let mut opened: Vec<Opened> = group.par_iter().map(open).collect();
    apply_positions(bridge, group, &mut opened);
    let mut by_partition = BTreeMap::<_, Vec<&mut Opened>>::new();
    for (input, opened) in group.iter().zip(&mut opened).filter(|(input, _)| input.equalities > 0) {
        by_partition.entry(&input.file.partition).or_default().push(opened);
    }
    for (partition, mut files) in by_partition {
        let oldest = files.iter().filter_map(|file| Some(file.as_ref().ok()?.sequence_number)).min();
        let mut by_columns = BTreeMap::<&[i32], Vec<&Delete>>::new();
        for (delete, columns) in deletes.equalities_in(partition) {
            if oldest.is_some_and(|oldest| delete.file.sequence_number > oldest) {
                by_columns.entry(columns).or_default().push(delete);
            }
        }
        for (columns, deletes) in by_columns {
            if let Err(error) = apply_equalities(bridge, columns, &deletes, &mut files, key_bytes) {
                files.iter_mut().for_each(|file| **file = Err(error.within("its equality deletes")));
            }
        }
    }
    opened
}

fn apply_positions(bridge: &Bridge, group: &[Input], opened: &mut [Opened]) {
    let mut users = HashMap::<_, (&Delete, HashMap<&str, usize>)>::new();
    for (place, input) in group.iter().enumerate() {
        for delete in &input.positions {
            users
                .entry(delete.id())
                .or_insert_with(|| (delete, HashMap::new()))
                .1
                .insert(&input.file.path, place);
        }
    }
    let read =
        |delete: &Delete, places: &HashMap<&str, usize>| -> Result<Vec<(usize, Positions)>, FileError> {
            if let Kind::Vector(offset, size) = delete.kind {
                let vector = read_vector(&*bridge.find(&delete.file.path)?, offset, size)?;
                return Ok(places.values().map(|place| (*place, vector.clone())).collect());
            }
            let found = read_position_deletes(&bridge.open(&delete.file)?, |path| places.contains_key(path))?;
            Ok(found.into_iter().filter_map(|(path, rows)| Some((*places.get(&*path)?, rows))).collect())
        };
    let found: Vec<_> =
        users.par_iter().map(|(_, (delete, places))| (delete, places, read(delete, places))).collect();
    for (delete, places, found) in found {
        match found {
            Ok(found) => {
                for (place, rows) in found {
                    opened[place].iter_mut().for_each(|input| input.deleted |= &rows);
                }
            }
            Err(error) => {
                places.values().for_each(|place| opened[*place] = Err(error.within(&delete.file.path)))
            }
        }
    }
}

fn apply_equalities(
    bridge: &Bridge,
    columns: &[i32],
    deletes: &[&Delete],
    files: &mut [&mut Opened],
    key_bytes: usize,
) -> Result<(), FileError> {
    let mut keys = DeletedKeys::new(bridge.select(columns)?)?;
    for (place, Delete { file, .. }) in deletes.iter().enumerate() {
        let added = bridge.open(file).and_then(|opened| keys.add(&opened, file.sequence_number));
        added.map_err(|error| error.within(&file.path))?;
        if keys.bytes() < key_bytes && place + 1 < deletes.len() {
            continue;
        }
        files.par_iter_mut().for_each(|opened| {
            let Ok(input) = &mut **opened else { return };
            match keys.matches(&input.file, input.sequence_number) {
                Ok(rows) => input.deleted |= rows,
                Err(error) => **opened = Err(error),
            }
        });
        keys.clear();
    }
    Ok(())
}
