//! From a survey to the table's schema, and the way that each column is filled.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_array::{ArrayRef, new_null_array};
use arrow_schema::{DataType, Field as ArrowField, Schema as ArrowSchema};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use iceberg::spec::{PrimitiveType, Type};
use nunatak_files::rows::Layout;
use nunatak_table_metadata::Field;
use serde_json::Value as Json;

use crate::batches::{Batches, Need, Output, Plan, Source};
use crate::block::{Kind, Texts};
use crate::convert::{Style, convert};
use crate::draft::{Draft, primitive_of};
use crate::input::Format;
use crate::limits::{BATCH_BYTES, BATCH_ROWS};
use crate::names::{Names, check_length};
use crate::settings::Settings;
use crate::survey::Survey;
use crate::{Result, RowError, Rows, invalid};

/// `Atypical` if the survey saw only a sample, and that left a spelling in doubt.
pub fn rows(survey: Survey, mut draft: Draft, settings: &Settings) -> Result<Rows> {
    if !survey.has_records {
        return without_records(draft, settings);
    }
    let names = Names::new(survey.headings.iter().map(|heading| heading.name.as_str()));
    let marker = settings.marker.as_ref().and_then(|marker| names.find(&marker.column));
    let spelled = |name: &String, role: &str| match names.find(name) {
        Some(position) if Some(position) == marker => {
            Err(invalid!("the delete column {name} cannot be the {role}"))
        }
        Some(position) => Ok(names.all()[position].clone()),
        None => Err(invalid!("the input has no column {name}, which is the {role}")),
    };
    let key = settings.key.iter().map(|name| spelled(name, "key")).collect::<Result<Vec<_>>>()?;
    let cursor = settings.cursor.as_ref().map(|name| spelled(name, "cursor")).transpose()?;
    let is_essential = |name: &String| key.contains(name) || cursor.as_ref() == Some(name);

    let sources = sources(&survey)?;
    let stored: Vec<usize> = (0..sources.len()).filter(|position| Some(*position) != marker).collect();
    let has_columns = !draft.schema.fields.is_empty()
        || stored.iter().any(|position| sources[*position].reading.primitive.is_some());
    for position in &stored {
        let (heading, primitive) = (&survey.headings[*position], &sources[*position].reading.primitive);
        let is_wanted =
            is_essential(&heading.name) || !has_columns || (survey.has_rows && !heading.is_tentative);
        match primitive {
            Some(primitive) => draft.ensure(&heading.name, primitive)?,
            None if is_wanted && draft.field(&heading.name).is_none() => {
                draft.ensure(&heading.name, &PrimitiveType::String)?
            }
            None => {}
        }
    }
    if draft.schema.fields.is_empty() {
        return Err(invalid!("the records have no columns"));
    }
    check_roles(&draft, &key, cursor.as_ref())?;
    let given: HashMap<&str, usize> =
        stored.iter().map(|position| (sources[*position].name.as_str(), *position)).collect();
    let constants = add_constants(&mut draft, settings)?;
    if survey.has_rows {
        relax_absent(&mut draft, |name| given.contains_key(name) || constants.contains_key(name))?;
    }
    draft.finish(&key);

    let (schema, outputs) = outputs(&draft, &given, &constants, is_essential)?;
    let row_bytes: usize = schema.fields().iter().map(|field| null_bytes(field.data_type())).sum();
    let batch_rows = (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS);
    let plan =
        Plan { schema: Arc::new(schema), outputs, sources, unit: survey.records.format.unit(), batch_rows };
    let batches = Box::new(Batches::new(plan, survey));
    Ok(Rows { schema: Some(draft.schema), changes: draft.changes, key, cursor, batches })
}

fn without_records(mut draft: Draft, settings: &Settings) -> Result<Rows> {
    let (key, cursor) = (settings.key.clone(), settings.cursor.clone());
    if !draft.stated.is_empty() {
        if let Some(name) = key.iter().find(|name| draft.is_new && draft.field(name).is_none()) {
            return Err(invalid!("schema has no column {name}, which is the key"));
        }
        if let Some(name) =
            cursor.as_ref().filter(|name| settings.has_position && draft.field(name).is_none())
        {
            draft.ensure(name, &PrimitiveType::Long)?;
        }
        check_roles(&draft, &key, cursor.as_ref())?;
        draft.finish(&key);
    }
    let schema = (!draft.is_new || !draft.stated.is_empty()).then_some(draft.schema);
    Ok(Rows { schema, changes: draft.changes, key, cursor, batches: Box::new(std::iter::empty()) })
}

fn sources(survey: &Survey) -> Result<Vec<Source>> {
    let format = survey.records.format;
    let mut sources = Vec::with_capacity(survey.profiles.len());
    for (heading, profile) in survey.headings.iter().zip(&survey.profiles) {
        let name = heading.name.clone();
        let reading = profile.reading().map_err(|doubt| match survey.is_whole {
            true => invalid!("{} {}, column {name}: {}", format.unit(), doubt.place, doubt.question),
            false => RowError::Atypical,
        })?;
        let trusts_plain = format == Format::Csv && !profile.minds_plain_values(&reading);
        sources.push(Source { name, profile: profile.clone(), reading, trusts_plain });
    }
    Ok(sources)
}

fn check_roles(draft: &Draft, key: &[String], cursor: Option<&String>) -> Result<()> {
    if let Some((_, name)) = key.iter().enumerate().find(|(position, name)| key[..*position].contains(name)) {
        return Err(invalid!("the key names column {name} twice"));
    }
    let mut fields = key.iter().chain(cursor).filter_map(|name| draft.field(name));
    match fields.find(|field| primitive_of(&field.field_type).is_none()) {
        Some(field) => {
            Err(invalid!("column {} is {}, so it cannot be a key or a cursor", field.name, field.field_type))
        }
        None => Ok(()),
    }
}

fn write_default(field: &Field) -> Option<&Json> {
    field.extra.get("write-default").filter(|value| !value.is_null())
}

/// By the names that the table has for their columns.
type Constants = HashMap<String, Option<String>>;

fn add_constants(draft: &mut Draft, settings: &Settings) -> Result<Constants> {
    let mut constants = Constants::new();
    for (name, value) in &settings.constants {
        let name =
            Names::new(draft.schema.fields.iter().map(|field| field.name.as_str())).spell(name).to_owned();
        if draft.field(&name).is_none() {
            check_length(&name)?;
            draft.ensure(&name, &PrimitiveType::String)?;
        }
        constants.insert(name, value.clone());
    }
    Ok(constants)
}

/// Makes optional the required columns that nothing fills.
fn relax_absent(draft: &mut Draft, is_filled: impl Fn(&str) -> bool) -> Result<()> {
    let mut absent = Vec::new();
    for (position, field) in draft.schema.fields.iter().enumerate() {
        if is_filled(&field.name) || write_default(field).is_some() {
            continue;
        }
        if draft.not_null.contains(&field.name) {
            return Err(invalid!("the input has no column {}, which schema calls not null", field.name));
        }
        if field.required {
            absent.push(position);
        }
    }
    absent.into_iter().for_each(|position| draft.make_optional(position));
    Ok(())
}

fn outputs(
    draft: &Draft,
    given: &HashMap<&str, usize>,
    constants: &Constants,
    is_essential: impl Fn(&String) -> bool,
) -> Result<(ArrowSchema, Vec<Output>)> {
    let schema = draft.schema.to_iceberg().map_err(|refusal| invalid!("{refusal}"))?;
    let columns = schema.as_struct().fields().to_vec();
    let memory = Layout::new(schema, &BTreeMap::new(), false).map_err(|error| invalid!("{error}"))?.fields();
    let mut outputs = Vec::with_capacity(columns.len());
    for (column, field) in columns.iter().zip(memory.iter()) {
        let (name, target) = (&column.name, (*column.field_type).clone());
        let source = given.get(name.as_str()).copied();
        let default = match (constants.get(name), draft.field(name).and_then(write_default)) {
            (Some(value), _) => Some(constant_array(name, value.as_deref(), &target, field.data_type())),
            (None, Some(value)) => Some(default_array(value, &target, field.data_type()).ok_or_else(|| {
                invalid!("the input has no column {name}, and its default cannot be written")
            })),
            (None, None) => None,
        };
        let default = if source.is_none() { default.transpose()? } else { default.and_then(Result::ok) };
        let need = match column.required || draft.not_null.contains(name) {
            _ if is_essential(name) => Need::Always,
            true => Need::InRows,
            false => Need::Never,
        };
        outputs.push(Output { target, source, default, need });
    }
    let fields: Vec<ArrowField> =
        memory.iter().map(|field| ArrowField::clone(field).with_nullable(true)).collect();
    Ok((ArrowSchema::new(fields), outputs))
}

fn constant_array(name: &str, value: Option<&str>, target: &Type, memory: &DataType) -> Result<ArrayRef> {
    let Some(text) = value else { return Ok(new_null_array(memory, 1)) };
    let mut texts = Texts::default();
    texts.push(text, Kind::String);
    convert(texts.view(), target, memory, Style::default())
        .map_err(|fault| invalid!("column {name}, from the path: {}", fault.reason))
}

/// An array of that one value. Of nested defaults, only an empty list is understood.
fn default_array(value: &Json, target: &Type, memory: &DataType) -> Option<ArrayRef> {
    let mut texts = Texts::default();
    match (value, target) {
        (Json::String(hex), Type::Primitive(PrimitiveType::Binary | PrimitiveType::Fixed(_))) => {
            let byte_at = |at: usize| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
            let bytes = (0..hex.len()).step_by(2).map(byte_at).collect::<Option<Vec<u8>>>()?;
            texts.push(&STANDARD.encode(bytes), Kind::Bytes);
        }
        (Json::String(text), Type::Primitive(_)) => texts.push(text, Kind::String),
        (_, Type::Primitive(_)) => texts.push(&value.to_string(), Kind::Literal),
        (Json::Array(elements), Type::List(_)) if elements.is_empty() => texts.push("[]", Kind::Nested),
        _ => return None,
    }
    convert(texts.view(), target, memory, Style::default()).ok()
}

/// The memory that even a null takes.
fn null_bytes(data_type: &DataType) -> usize {
    match data_type {
        DataType::FixedSizeBinary(length) => *length as usize,
        DataType::Struct(members) => members.iter().map(|member| null_bytes(member.data_type())).sum(),
        other => other.primitive_width().unwrap_or(4),
    }
}
