//! What a module says of itself.

use std::fmt;

use arrow_schema::DataType;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{PluginError, Result, excerpt, limits, values};

const ABI: u64 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    Boolean,
    Int,
    Long,
    Double,
    String,
    Binary,
    /// Days since 1970.
    Date,
    /// Microseconds since 1970.
    Timestamp,
}

impl ValueType {
    pub fn arrow(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long | Self::Timestamp => DataType::Int64,
            Self::Double => DataType::Float64,
            Self::String => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date32,
        }
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Double => "double",
            Self::String => "string",
            Self::Binary => "binary",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ValueType,
}

/// An example that the module must get right.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Vector {
    pub arguments: Vec<Value>,
    pub result: Value,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Declaration {
    pub abi: u64,
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub parameters: Vec<Parameter>,
    pub result: ValueType,
    pub vectors: Vec<Vector>,
}

/// For plugins and parameters. A name is too short to be taken for a hash.
pub fn check_name(name: &str) -> Result<()> {
    let is_valid = name.len() <= limits::NAME_BYTES
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    if is_valid {
        return Ok(());
    }
    Err(PluginError::Invalid(format!(
        "the name '{}' must be up to {} lower-case letters, digits and underscores, and start with a letter",
        excerpt(name),
        limits::NAME_BYTES
    )))
}

impl Declaration {
    pub(crate) fn parse(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            abi: u64,
        }
        let invalid = |cause: String| PluginError::Invalid(format!("the module's declaration {cause}"));
        let malformed =
            |error: serde_json::Error| invalid(format!("is malformed: {}", excerpt(&error.to_string())));
        // Another version may have other fields, so the version is read first.
        let Versioned { abi } = serde_json::from_slice(json).map_err(malformed)?;
        if abi != ABI {
            return Err(invalid(format!(
                "is for version {abi} of the ABI, and this server has version {ABI}"
            )));
        }
        let declaration: Self = serde_json::from_slice(json).map_err(malformed)?;
        check_name(&declaration.name)?;
        if declaration.description.len() > limits::DESCRIPTION_BYTES {
            return Err(invalid(format!("has a description of over {} bytes", limits::DESCRIPTION_BYTES)));
        }
        if !(1..=limits::PARAMETERS).contains(&declaration.parameters.len()) {
            return Err(invalid(format!("must have from 1 to {} parameters", limits::PARAMETERS)));
        }
        for parameter in &declaration.parameters {
            check_name(&parameter.name)?;
        }
        if !(1..=limits::VECTORS).contains(&declaration.vectors.len()) {
            return Err(invalid(format!("must have from 1 to {} test vectors", limits::VECTORS)));
        }
        if declaration.vectors.iter().any(|vector| vector.arguments.len() != declaration.parameters.len()) {
            return Err(invalid("has a test vector with the wrong number of arguments".into()));
        }
        Ok(declaration)
    }

    /// Whether `value` has the type of the parameter at `position`, which counts from zero. Null is refused,
    /// since it would make every result null.
    pub fn check_constant(&self, position: usize, value: &Value) -> Result<()> {
        let Some(parameter) = self.parameters.get(position) else {
            return Err(self.wrong_count(position + 1));
        };
        if value.is_null() {
            return Err(self.bad_argument(parameter, "cannot be the constant null"));
        }
        values::constant(parameter.kind, value)
            .map(drop)
            .map_err(|cause| self.bad_argument(parameter, &cause))
    }

    pub(crate) fn wrong_count(&self, count: usize) -> PluginError {
        PluginError::Invalid(format!("the plugin is {self}, and cannot take {count} arguments"))
    }

    pub(crate) fn bad_argument(&self, parameter: &Parameter, cause: &str) -> PluginError {
        PluginError::Invalid(format!("the argument {} of {} {cause}", parameter.name, self.name))
    }
}

/// The signature, as in `geohash(lat double, lon double, precision int) -> string`.
impl fmt::Display for Declaration {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters: Vec<_> =
            self.parameters.iter().map(|Parameter { name, kind }| format!("{name} {kind}")).collect();
        write!(formatter, "{}({}) -> {}", self.name, parameters.join(", "), self.result)
    }
}
