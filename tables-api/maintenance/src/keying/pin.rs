//! From a user's text to a pin, and from a pin to the layout of keyed files.

use std::collections::BTreeMap;

use arrow_array::ArrayRef;
use nunatak_catalog::metadata::{KEY_FIELD_IDS, TableMetadata};
use nunatak_catalog::{KeyArgument, KeyPin, Loaded, Result, invalid, key_sources};
use nunatak_files::rows::{Key, Layout};
use nunatak_plugins::{Argument, Expression, Operand};

use super::refusal;
use crate::{Maintenance, count};

const MAX_REQUEST_BYTES: usize = 1024;
/// A table's first key takes one of so many ids, so that it differs from that of a table which it was copied from.
const FIRST_IDS: u64 = 1 << 26;

fn parse(request: &str) -> Result<(&str, Expression)> {
    if request.len() > MAX_REQUEST_BYTES {
        return Err(invalid(format!("a key is described in at most {MAX_REQUEST_BYTES} bytes")));
    }
    let is_name = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|each| each.is_ascii_alphanumeric() || each == '_')
    };
    match request.split_once('=') {
        Some((name, call)) if is_name(name.trim()) => {
            Ok((name.trim(), call.trim().parse::<Expression>().map_err(refusal)?))
        }
        _ => Err(invalid(
            "a key is written NAME = FUNCTION(ARGUMENTS), and its name is a letter, then letters, digits and underscores",
        )),
    }
}

/// By its exact name, or else by the only one that differs in case alone.
fn column_id(sources: &BTreeMap<i32, String>, wanted: &str) -> Result<i32> {
    let named = |is_same: fn(&str, &str) -> bool| {
        let mut found = sources.iter().filter(|(_, name)| is_same(name, wanted));
        found.next().filter(|_| found.next().is_none()).map(|(id, _)| *id)
    };
    named(|name, wanted| name == wanted)
        .or_else(|| named(str::eq_ignore_ascii_case))
        .ok_or_else(|| invalid(format!("the table has no primitive column {wanted} outside lists and maps")))
}

impl Maintenance {
    /// The pin that `request` means now. If it computes what the table's pin does, the keyed files stay so.
    pub(super) async fn resolve(&self, table: &Loaded, request: &str) -> Result<KeyPin> {
        let (name, Expression { function, operands }) = parse(request)?;
        let plugin = self.plugins.find(&function).await.map_err(refusal)?;
        let (declaration, schema) = (&plugin.declaration, table.metadata.current_schema());
        if operands.len() != declaration.parameters.len() {
            let wanted = count(declaration.parameters.len(), "argument");
            return Err(invalid(format!("{} takes {wanted}, not {}", declaration.name, operands.len())));
        }
        let (sources, mut arguments) = (key_sources(schema), Vec::new());
        for (position, operand) in operands.into_iter().enumerate() {
            arguments.push(match operand {
                Operand::Column(column) => KeyArgument::SourceId(column_id(&sources, &column)?),
                Operand::Constant(value) => {
                    declaration.check_constant(position, &value).map_err(refusal)?;
                    KeyArgument::Constant(value)
                }
            });
        }
        if !arguments.iter().any(|argument| matches!(argument, KeyArgument::SourceId(_))) {
            return Err(invalid("a key needs at least one column among its arguments"));
        }

        let constants = arguments.iter().map(|argument| match argument {
            KeyArgument::SourceId(_) => None,
            KeyArgument::Constant(value) => Some(value.clone()),
        });
        let constants: Vec<_> = constants.collect();
        self.plugins.try_constants(&plugin, constants).await.map_err(refusal)?;

        let (keying, env) = (&table.table.keying, self.catalog.env());
        let (field_id, mark) = match &keying.pin {
            Some(held) if held.sha256 == plugin.sha256 && held.arguments == arguments => {
                (held.field_id, held.mark.clone())
            }
            _ => {
                let first = || KEY_FIELD_IDS.start() + (env.random_u64() % FIRST_IDS) as i32;
                (
                    keying.last_field_id.map_or_else(first, |last| last + 1),
                    format!("{:016x}", env.random_u64()),
                )
            }
        };
        let pin = KeyPin {
            request: request.into(),
            name: name.into(),
            kind: declaration.result.to_string(),
            field_id,
            mark,
            function: declaration.name.clone(),
            sha256: plugin.sha256.clone(),
            arguments,
        };
        if !KEY_FIELD_IDS.contains(&field_id) {
            return Err(invalid("the table has used every field id that a key can have"));
        }
        if pin.is_name_taken(&table.metadata) {
            return Err(invalid(format!("the table already has a column or a partition field {name}")));
        }
        self.keyed_layout(&pin, &table.metadata, false).await.map(|_| pin)
    }

    /// How files are written so that they hold the key of `pin`.
    pub async fn keyed_layout(
        &self,
        pin: &KeyPin,
        table: &TableMetadata,
        has_lineage: bool,
    ) -> Result<Layout> {
        if pin.has_lost_a_source(table.current_schema()) {
            return Err(invalid(format!("a column that {} is computed from has been dropped", pin.name)));
        }
        let plugin = self.plugins.find(&pin.sha256).await.map_err(refusal)?;
        let parameters = pin.arguments.iter().zip(&plugin.declaration.parameters);
        let sources = parameters.filter_map(|(argument, parameter)| match argument {
            KeyArgument::SourceId(id) => Some((*id, parameter.kind.to_string())),
            KeyArgument::Constant(_) => None,
        });
        let (sources, pinned): (Vec<_>, _) = (sources.collect(), pin.arguments.clone());
        let function = move |columns: &[ArrayRef], rows: usize| {
            let mut columns = columns.iter().cloned();
            let arguments = pinned.iter().filter_map(|argument| match argument {
                KeyArgument::SourceId(_) => columns.next().map(Argument::Column),
                KeyArgument::Constant(value) => Some(Argument::Constant(value.clone())),
            });
            let keys = plugin.call(&arguments.collect::<Vec<_>>(), rows);
            keys.map_err(|error| format!("{}: {error}", plugin.declaration.name))
        };
        let key = Key {
            field_id: pin.field_id,
            kind: pin.kind.clone(),
            sources,
            mark: pin.mark.clone(),
            function: Box::new(function),
        };
        Ok(Layout::keyed(table.current_schema().to_iceberg()?, &table.properties, has_lineage, key)?)
    }
}
