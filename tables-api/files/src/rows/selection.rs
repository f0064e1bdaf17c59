//! Reading a few primitive columns, which the table may have dropped since.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use iceberg::spec::{NestedField, NestedFieldRef, Schema, StructType, Type};
use rayon::prelude::*;

use super::columns::LeafPath;
use super::reader::Reader;
use super::{Batches, Positions, SourceFile, unsupported};
use crate::Result;

pub struct Selection {
    reader: Reader,
    leaves: Vec<LeafPath>,
}

impl Selection {
    /// Each column is taken from the first of `schemas` that has it.
    pub fn new(
        schemas: impl Iterator<Item = Schema>,
        ids: &[i32],
        properties: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let (mut fields, mut missing) = (Vec::new(), ids.to_vec());
        for schema in schemas {
            missing.retain(|id| !graft(&mut fields, schema.as_struct().fields(), *id));
            if missing.is_empty() {
                return Self::of_fields(&fields, ids, properties);
            }
        }
        Err(unsupported(format!("no usable schema of the table has the columns with ids {missing:?}")))
    }

    pub(super) fn of_fields(
        fields: &[NestedFieldRef],
        ids: &[i32],
        properties: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let reader = Reader::new(fields, properties)?;
        let leaves = ids.iter().map(|id| LeafPath::find(&reader.columns, *id)).collect::<Result<_>>()?;
        Ok(Self { reader, leaves })
    }

    pub(super) fn types(&self) -> impl Iterator<Item = &DataType> {
        self.leaves.iter().map(|leaf| &leaf.data_type)
    }

    /// Passes each batch's columns, in the order of their ids, with the position of its first row.
    pub(super) fn visit(
        &self,
        file: &SourceFile,
        visit: impl FnMut(u64, &[ArrayRef]) -> Result<()>,
    ) -> Result<()> {
        self.visit_from(0, self.reader.read(file)?, visit)
    }

    /// The positions that `choose` adds, which is given each batch as [`Self::visit`] gives it, on several threads.
    /// It may be spared the rows between whose least and greatest value of the first column `may_hold` finds nothing.
    pub fn search(
        &self,
        file: &SourceFile,
        may_hold: impl Fn(&ArrayRef) -> bool,
        choose: impl Fn(u64, &[ArrayRef], &mut Positions) -> Result<()> + Sync,
    ) -> Result<Positions> {
        let parts = self.reader.read_parts(file, self.leaves[0].top(), may_hold)?;
        let search = |(first, batches)| {
            let mut found = Positions::new();
            self.visit_from(first, batches, |first, columns| choose(first, columns, &mut found))
                .map(|()| found)
        };
        parts
            .into_par_iter()
            .with_max_len(1)
            .map(search)
            .try_reduce(Positions::new, |all, more| Ok(all | more))
    }

    fn visit_from(
        &self,
        mut position: u64,
        batches: Batches,
        mut visit: impl FnMut(u64, &[ArrayRef]) -> Result<()>,
    ) -> Result<()> {
        for batch in batches {
            let batch = batch?;
            let columns: Vec<_> =
                self.leaves.iter().map(|leaf| leaf.values(&batch)).collect::<Result<_>>()?;
            visit(position, &columns)?;
            position += batch.num_rows() as u64;
        }
        Ok(())
    }

    /// The positions of the rows that pass `test`.
    pub fn find(
        &self,
        file: &SourceFile,
        test: impl Fn(&[ArrayRef]) -> Result<BooleanBuffer>,
    ) -> Result<Positions> {
        let mut found = Positions::new();
        self.visit(file, |first, columns| {
            found.extend(test(columns)?.set_indices().map(|row| first + row as u64));
            Ok(())
        })?;
        Ok(found)
    }
}

/// Copies the column `id`, with the structs around it, from `from` into `into`. Returns whether `from` has it.
/// The copies are optional, since a delete file holds only some columns.
fn graft(into: &mut Vec<NestedFieldRef>, from: &[NestedFieldRef], id: i32) -> bool {
    for field in from {
        let known = into.iter().position(|known| known.id == field.id);
        let field_type = match &*field.field_type {
            Type::Primitive(_) if field.id == id => field.field_type.clone(),
            Type::Struct(inner) => {
                let members = known.and_then(|at| into[at].field_type.clone().to_struct_type());
                let mut members = members.map(|members| members.fields().to_vec()).unwrap_or_default();
                if !graft(&mut members, inner.fields(), id) {
                    continue;
                }
                Box::new(Type::Struct(StructType::new(members)))
            }
            _ => continue,
        };
        let copy = Arc::new(NestedField { required: false, field_type, ..NestedField::clone(field) });
        match known {
            Some(at) => into[at] = copy,
            None => into.push(copy),
        }
        return true;
    }
    false
}
