//! Matching the names in an input to those of a table.

use std::collections::{HashMap, HashSet};

use crate::limits::{MAX_COLUMNS, MAX_NAME_BYTES};
use crate::{Result, invalid, shown};

pub struct Names {
    names: Vec<String>,
    exact: HashMap<String, usize>,
    /// `None` where two names share the spelling.
    caseless: HashMap<String, Option<usize>>,
    loose: HashMap<String, Option<usize>>,
}

impl Names {
    pub fn new<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        let names: Vec<String> = names.map(str::to_owned).collect();
        let index = |spell: fn(&str) -> String| {
            let mut found: HashMap<String, Option<usize>> = HashMap::new();
            for (position, name) in names.iter().enumerate() {
                found.entry(spell(name)).and_modify(|shared| *shared = None).or_insert(Some(position));
            }
            found
        };
        let (caseless, loose) = (index(str::to_lowercase), index(loosely));
        let exact = names.iter().cloned().zip(0..).collect();
        Self { names, exact, caseless, loose }
    }

    pub fn all(&self) -> &[String] {
        &self.names
    }

    /// The exact name, or else the only one that differs in case, or else in spaces and underscores too.
    pub fn find(&self, name: &str) -> Option<usize> {
        if let Some(position) = self.exact.get(name) {
            return Some(*position);
        }
        *self.caseless.get(&name.to_lowercase()).or_else(|| self.loose.get(&loosely(name)))?
    }

    /// The known spelling, or else the name itself.
    pub fn spell<'a>(&'a self, name: &'a str) -> &'a str {
        self.find(name).map_or(name, |position| self.names[position].as_str())
    }

    /// Names for a file's columns that differ in more than case, since many engines ignore it.
    pub fn assign(&self, given: &[String]) -> Result<Vec<String>> {
        if given.len() > MAX_COLUMNS {
            return Err(too_many_columns());
        }
        given.iter().try_for_each(|name| check_length(name))?;
        let mut assigned: Vec<Option<String>> = vec![None; given.len()];
        let (mut claimed, mut taken) = (HashSet::new(), HashSet::new());
        for (name, slot) in given.iter().zip(&mut assigned) {
            if self.exact.contains_key(name) && claimed.insert(name) {
                taken.insert(name.to_lowercase());
                *slot = Some(name.clone());
            }
        }
        let mut claim = |name: &str| {
            [self.spell(name), name]
                .into_iter()
                .find(|name| taken.insert(name.to_lowercase()))
                .map(str::to_owned)
        };
        for (name, slot) in given.iter().zip(&mut assigned) {
            if slot.is_none() && !name.is_empty() {
                *slot = claim(name);
            }
        }
        let mut repeats: HashMap<String, usize> = HashMap::new();
        for (position, (name, slot)) in given.iter().zip(&mut assigned).enumerate() {
            let stem = if name.is_empty() { format!("column_{}", position + 1) } else { name.clone() };
            if slot.is_none() && name.is_empty() {
                *slot = claim(&stem);
            }
            while slot.is_none() {
                let count = repeats.entry(stem.to_lowercase()).or_insert(1);
                *count += 1;
                *slot = claim(&format!("{stem}_{count}"));
            }
        }
        Ok(assigned.into_iter().flatten().collect())
    }
}

/// Leading underscores stay, because `_id` and `id` are seldom the same thing.
fn loosely(name: &str) -> String {
    let name = name.trim();
    let (lead, rest) = name.split_at(name.len() - name.trim_start_matches('_').len());
    let letters = rest.chars().filter(|letter| !letter.is_whitespace() && !matches!(letter, '_' | '-'));
    lead.chars().chain(letters.flat_map(char::to_lowercase)).collect()
}

pub fn check_length(name: &str) -> Result<()> {
    if name.len() > MAX_NAME_BYTES {
        return Err(invalid!("the column name {} is longer than {MAX_NAME_BYTES} bytes", shown(name)));
    }
    Ok(())
}

pub fn too_many_columns() -> crate::RowError {
    invalid!("the input has more than {MAX_COLUMNS} columns")
}
