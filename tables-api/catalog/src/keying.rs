//! A table's pin: the plugin and the arguments from which each row's key is computed.
//!
//! The pin that counts is in the table's pointer, where no client can write. The property is a copy, for readers.

use std::collections::BTreeMap;
use std::sync::Arc;

use nunatak_meta::{MetaError, Txn};
use nunatak_table_metadata::{Field, Nested, Schema, TableMetadata, Type, Update};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::commit::MAX_ATTEMPTS;
use crate::{Catalog, CatalogError, Change, Companion, FileRights, Loaded, Result};

/// The property in which a user asks for a key, as in `cell = geohash(lat, lon, 4)`.
pub const KEY_REQUEST: &str = "nunatak.partition-by";
const KEY_PIN: &str = "nunatak.partition-pin";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Keying {
    pub pin: Option<KeyPin>,
    /// It outlasts its pin, so that the next takes another.
    pub last_field_id: Option<i32>,
    pub companion: Option<Companion>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct KeyPin {
    /// The text that it was made from.
    pub request: String,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub field_id: i32,
    /// Random. The files that hold this key have it in their names.
    pub mark: String,
    pub function: String,
    pub sha256: String,
    pub arguments: Vec<KeyArgument>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KeyArgument {
    SourceId(i32),
    Constant(Value),
}

/// The columns that a key can be computed from, by field id, with their dotted names.
pub fn key_sources(schema: &Schema) -> BTreeMap<i32, String> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![(String::new(), &schema.fields)]);
    while let Some((prefix, fields)) = pending.pop() {
        for Field { id, name, field_type, .. } in fields {
            match field_type {
                Type::Primitive(_) => _ = found.insert(*id, format!("{prefix}{name}")),
                Type::Nested(nested) => {
                    if let Nested::Struct { fields, .. } = &**nested {
                        pending.push((format!("{prefix}{name}."), fields));
                    }
                }
            }
        }
    }
    found
}

impl KeyPin {
    pub fn has_lost_a_source(&self, schema: &Schema) -> bool {
        let sources = key_sources(schema);
        let is_lost = |argument: &KeyArgument| matches!(argument, KeyArgument::SourceId(id) if !sources.contains_key(id));
        self.arguments.iter().any(is_lost)
    }

    /// Engines match names without regard to case, and refuse a column that has the name of a partition field.
    pub fn is_name_taken(&self, metadata: &TableMetadata) -> bool {
        let columns = metadata.current_schema().fields.iter().map(|field| &field.name);
        let partitions =
            metadata.partition_specs.iter().flat_map(|spec| &spec.fields).map(|field| &field.name);
        columns.chain(partitions).any(|name| name.eq_ignore_ascii_case(&self.name))
    }

    /// Whether the table, as `metadata` has it, can have a companion with this key.
    pub fn suits(&self, metadata: &TableMetadata) -> bool {
        metadata.properties.contains_key(KEY_REQUEST)
            && !self.has_lost_a_source(metadata.current_schema())
            && !self.is_name_taken(metadata)
    }
}

fn properties_for(pin: Option<&KeyPin>) -> [(&'static str, Option<String>); 2] {
    [(KEY_REQUEST, pin.map(|pin| pin.request.clone())), (KEY_PIN, pin.map(|pin| json!(pin).to_string()))]
}

impl Loaded {
    /// Whether the pointer and the properties all say so.
    pub fn is_pinned_to(&self, pin: Option<&KeyPin>) -> bool {
        self.table.keying.pin.as_ref() == pin
            && properties_for(pin)
                .iter()
                .all(|(name, value)| self.metadata.properties.get(*name) == value.as_ref())
    }

    /// What the choice of a pin rests on.
    fn grounds(&self) -> (Option<&KeyPin>, Option<i32>, Option<&String>, i32) {
        let Keying { pin, last_field_id, .. } = &self.table.keying;
        (
            pin.as_ref(),
            *last_field_id,
            self.metadata.properties.get(KEY_REQUEST),
            self.metadata.current_schema_id,
        )
    }
}

impl Catalog {
    /// Sets or removes the pin that was chosen on `seen`, in one commit with `riders`.
    pub async fn set_pin(
        &self,
        seen: &Loaded,
        pin: Option<&KeyPin>,
        rights: Arc<dyn FileRights>,
        riders: Txn,
    ) -> Result<()> {
        let update = |(name, value): (&str, Option<String>)| match value {
            Some(value) => Update::SetProperties { updates: [(name.to_owned(), value)].into() },
            None => Update::RemoveProperties { removals: vec![name.to_owned()] },
        };
        let change = Change::new(Vec::new(), properties_for(pin).map(update).into(), rights);
        let _turn = self.turn(&seen.table).await;
        for _ in 0..MAX_ATTEMPTS {
            let mut draft = self.draft(&seen.table).await?;
            if draft.base.as_ref().map(Loaded::grounds) != Some(seen.grounds()) {
                return Err(CatalogError::Conflict("the table's schema or key has changed meanwhile".into()));
            }
            self.apply(&mut draft, &change).await?;
            let keying = &mut draft.table.record.keying;
            let [old, new] =
                [keying.pin.as_ref(), pin].map(|pin| pin.map(|pin| (pin.field_id, pin.name.clone())));
            keying.companion.take_if(|_| old != new);
            keying.last_field_id = keying.last_field_id.max(pin.map(|pin| pin.field_id));
            keying.pin = pin.cloned();
            if self.land(vec![draft], riders.clone()).await?.is_some() {
                return Ok(());
            }
        }
        Err(MetaError::Conflict.into())
    }
}
