//! Names of namespaces and tables.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::companion::SUFFIX;
use crate::{CatalogError, Result};

const MAX_NAME_BYTES: usize = 255;
const MAX_LEVELS: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableName {
    pub bucket: String,
    pub namespace: Vec<String>,
    pub name: String,
}

impl TableName {
    /// The name within its table bucket, as engines spell it.
    pub fn local(&self) -> String {
        format!("{}.{}", self.namespace.join("."), self.name)
    }

    pub fn validate(&self) -> Result<()> {
        if self.name.to_ascii_lowercase().ends_with(SUFFIX) {
            return Err(CatalogError::Invalid(format!(
                "names that end in {SUFFIX} are reserved for the companions of keyed tables"
            )));
        }
        validate_namespace(&self.namespace).and(validate_name(&self.name))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.bucket, self.local())
    }
}

fn validate_name(name: &str) -> Result<()> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control) {
        return Ok(());
    }
    Err(CatalogError::Invalid(format!("a name has 1 to {MAX_NAME_BYTES} bytes and no control characters")))
}

pub(crate) fn validate_namespace(levels: &[String]) -> Result<()> {
    if !(1..=MAX_LEVELS).contains(&levels.len()) {
        return Err(CatalogError::Invalid(format!("a namespace has 1 to {MAX_LEVELS} levels")));
    }
    levels.iter().try_for_each(|level| validate_name(level))
}
