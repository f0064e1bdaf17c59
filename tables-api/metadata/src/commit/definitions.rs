//! Updates to schemas, partition specs and sort orders.

use std::collections::HashSet;

use super::Draft;
use crate::layout::UNASSIGNED;
use crate::{LAST_ADDED, PartitionSpec, Refusal, Schema, SortOrder, TableMetadata, ensure};

impl Draft {
    /// DuckDB makes its new schema current only after the spec and the order that use it. The defaults are
    /// checked against the current schema again at the end.
    fn fits_a_schema(&self, check: impl Fn(&Schema) -> Result<(), Refusal>) -> Result<(), Refusal> {
        let added = self.last_added_schema.and_then(|id| self.table.schema(id));
        check(self.table.current_schema()).or_else(|refusal| added.map_or(Err(refusal), check))
    }

    pub(super) fn add_schema(&mut self, schema: &Schema, last_column_id: Option<i32>) -> Result<(), Refusal> {
        schema.validate(self.table.format_version)?;
        let highest = schema.highest_field_id().max(last_column_id.unwrap_or(0));
        self.table.last_column_id = self.table.last_column_id.max(highest);
        if let Some(same) = self.table.schemas.iter().find(|held| held.same_as(schema)) {
            self.last_added_schema = Some(same.schema_id);
            return Ok(());
        }
        let mut schema = schema.clone();
        schema.schema_id =
            self.new_id(schema.schema_id, 0, self.table.schemas.iter().map(|held| held.schema_id))?;
        self.last_added_schema = Some(schema.schema_id);
        self.table.schemas.push(schema);
        Ok(())
    }

    pub(super) fn set_current_schema(&mut self, id: i32) -> Result<(), Refusal> {
        let id = resolve("schema", id, self.last_added_schema)?;
        ensure!(self.table.schema(id).is_some(), "Cannot make unknown schema {id} current");
        self.table.current_schema_id = id;
        Ok(())
    }

    pub(super) fn remove_schemas(&mut self, ids: &[i32]) -> Result<(), Refusal> {
        let ids: HashSet<i32> = ids.iter().copied().collect();
        ensure!(!ids.contains(&self.table.current_schema_id), "Cannot remove the current schema");
        self.table.schemas.retain(|schema| !ids.contains(&schema.schema_id));
        Ok(())
    }

    pub(super) fn add_spec(&mut self, spec: &PartitionSpec) -> Result<(), Refusal> {
        if let Some(same) = self.table.partition_specs.iter().find(|held| held.same_as(spec)) {
            self.last_added_spec = Some(same.spec_id);
            return Ok(());
        }
        let mut spec = spec.clone();
        self.number_fields(&mut spec)?;
        self.fits_a_schema(|schema| spec.validate(schema))?;
        spec.spec_id =
            self.new_id(spec.spec_id, 0, self.table.partition_specs.iter().map(|held| held.spec_id))?;
        self.table.last_partition_id = self.table.last_partition_id.max(spec.highest_field_id());
        self.last_added_spec = Some(spec.spec_id);
        self.table.partition_specs.push(spec);
        Ok(())
    }

    /// Fills in the partition field ids that the client left out.
    fn number_fields(&self, spec: &mut PartitionSpec) -> Result<(), Refusal> {
        if self.table.format_version == 1 {
            spec.number_by_position();
            ensure!(
                spec.is_numbered_by_position(),
                "In format version 1, partition field ids count up from 1000"
            );
            return Ok(());
        }
        let mut last = self.table.last_partition_id.max(spec.highest_field_id());
        for field in spec.fields.iter_mut().filter(|field| field.field_id == UNASSIGNED) {
            let mut earlier = self.table.partition_specs.iter().flat_map(|held| &held.fields);
            field.field_id = match earlier.find(|held| held.same_values_as(field)) {
                Some(same) => same.field_id,
                None => {
                    last = successor(last)?;
                    last
                }
            };
        }
        Ok(())
    }

    pub(super) fn set_default_spec(&mut self, id: i32) -> Result<(), Refusal> {
        let id = resolve("partition spec", id, self.last_added_spec)?;
        ensure!(self.table.spec(id).is_some(), "Cannot make unknown partition spec {id} the default");
        self.table.default_spec_id = id;
        Ok(())
    }

    pub(super) fn remove_specs(&mut self, ids: &[i32]) -> Result<(), Refusal> {
        let ids: HashSet<i32> = ids.iter().copied().collect();
        ensure!(!ids.contains(&self.table.default_spec_id), "Cannot remove the default partition spec");
        self.table.partition_specs.retain(|spec| !ids.contains(&spec.spec_id));
        Ok(())
    }

    pub(super) fn add_order(&mut self, order: &SortOrder) -> Result<(), Refusal> {
        if let Some(same) = self.table.sort_orders.iter().find(|held| held.fields == order.fields) {
            self.last_added_order = Some(same.order_id);
            return Ok(());
        }
        self.fits_a_schema(|schema| order.validate(schema))?;
        let taken = self.table.sort_orders.iter().map(|held| held.order_id);
        // Id 0 is reserved for the order without fields.
        let order_id = if order.fields.is_empty() { 0 } else { self.new_id(order.order_id, 1, taken)? };
        self.last_added_order = Some(order_id);
        self.table.sort_orders.push(SortOrder { order_id, ..order.clone() });
        Ok(())
    }

    pub(super) fn set_default_order(&mut self, id: i32) -> Result<(), Refusal> {
        let id = resolve("sort order", id, self.last_added_order)?;
        ensure!(self.table.sort_order(id).is_some(), "Cannot make unknown sort order {id} the default");
        self.table.default_sort_order_id = id;
        Ok(())
    }

    /// One more than the highest id taken. A new table keeps the id sent, if that is free.
    fn new_id(&self, sent: i32, first: i32, taken: impl Iterator<Item = i32>) -> Result<i32, Refusal> {
        let taken: Vec<i32> = taken.collect();
        if self.creating && sent >= first && !taken.contains(&sent) {
            return Ok(sent);
        }
        successor(taken.into_iter().fold(first - 1, i32::max))
    }

    /// Checks the finished table. What the commit left alone is not judged again, so a registered table
    /// with a transform that we don't know still takes commits.
    pub(super) fn check_definitions(&mut self, base: Option<&TableMetadata>) -> Result<(), Refusal> {
        if self.creating && self.table.partition_specs.is_empty() {
            self.table.partition_specs.push(PartitionSpec::default());
        }
        if self.creating && self.table.sort_orders.is_empty() {
            self.table.sort_orders.push(SortOrder::default());
        }
        let table = &self.table;
        table.check_definition_ids()?;
        ensure!(
            self.creating || table.format_version == 1 || !table.table_uuid.is_empty(),
            "Assign the table a UUID before upgrading it from format version 1"
        );

        let defaults =
            |of: &TableMetadata| (of.current_schema_id, of.default_spec_id, of.default_sort_order_id);
        if base.map(defaults) != Some(defaults(table)) {
            if let Some(spec) = table.spec(table.default_spec_id) {
                spec.validate(table.current_schema())?;
            }
            if let Some(order) = table.sort_order(table.default_sort_order_id) {
                order.validate(table.current_schema())?;
            }
        }

        // Only a snapshot that arrives together with its child, or after it, can close a cycle.
        let has_child =
            |id: &i64| table.snapshots.iter().any(|snapshot| snapshot.parent_snapshot_id == Some(*id));
        if self.added_snapshots.iter().any(has_child) {
            table.check_no_cycle()?;
        }

        let schemas: HashSet<i32> = table.schemas.iter().map(|schema| schema.schema_id).collect();
        // Added snapshots stand last. The others can be affected only by the removal of a schema.
        let lost_a_schema =
            base.is_none_or(|base| base.schemas.iter().any(|old| !schemas.contains(&old.schema_id)));
        let affected = if lost_a_schema { table.snapshots.len() } else { self.added_snapshots.len() };
        for snapshot in table.snapshots.iter().rev().take(affected) {
            if let Some(id) = snapshot.schema_id.filter(|id| !schemas.contains(id)) {
                let inherited = !self.added_snapshots.contains(&snapshot.snapshot_id)
                    && base.is_some_and(|base| base.schema(id).is_none());
                ensure!(
                    inherited,
                    "Snapshot {} needs schema {id}, which the table would lack",
                    snapshot.snapshot_id
                );
            }
        }
        Ok(())
    }
}

fn resolve(what: &str, id: i32, last_added: Option<i32>) -> Result<i32, Refusal> {
    if id != LAST_ADDED {
        return Ok(id);
    }
    last_added
        .ok_or_else(|| Refusal::Invalid(format!("Cannot use the last added {what}: none has been added")))
}

fn successor(id: i32) -> Result<i32, Refusal> {
    id.checked_add(1).ok_or_else(|| Refusal::Invalid(format!("No id is left after {id}")))
}
