//! Hive-style paths, whose folders are named `column=value`.

use nunatak_catalog::{CatalogError, Result};
use percent_encoding::percent_decode_str;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const MAX_PATH_COLUMNS: usize = 64;

#[derive(Clone)]
pub struct PathValue {
    pub column: String,
    pub value: Option<String>,
    /// False above the data set, as for `env` in `env=test/orders/`.
    pub is_inside: bool,
}

fn split(folder: &str) -> Option<(&str, &str)> {
    folder.split_once('=').filter(|(column, _)| !column.is_empty())
}

/// An escape that does not make UTF-8 was never one.
pub fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), |text| text.into_owned())
}

/// The values in `key`, which an import of `folder` found. The data set begins above any partitions that the
/// folder ends in, so that importing one partition gives the same columns as importing all.
pub fn path_values(folder: &str, key: &str) -> Vec<PathValue> {
    let above = folder.split_terminator('/').rev().skip_while(|name| split(name).is_some()).count();
    let folders = key.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
    let value = |(depth, name): (usize, &str)| {
        let (column, value) = split(name)?;
        let value = (value != NULL).then(|| unescape(value));
        Some(PathValue { column: unescape(column), value, is_inside: depth >= above })
    };
    folders.enumerate().filter_map(value).collect()
}

/// A number counts only in its one plain spelling, so that `007` keeps its zeros.
fn type_of(value: &str) -> &'static str {
    let is_date_shaped = value.len() == 10
        && value
            .bytes()
            .enumerate()
            .all(|(at, byte)| if matches!(at, 4 | 7) { byte == b'-' } else { byte.is_ascii_digit() });
    match value {
        "true" | "false" => "boolean",
        _ if value.parse::<i64>().is_ok_and(|number| number.to_string() == value) => "long",
        _ if is_date_shaped && iceberg::spec::Datum::date_from_str(value).is_ok() => "date",
        _ => "string",
    }
}

/// The columns of a data set's paths, each with the type that all its values so far have.
#[derive(Default)]
pub struct PathColumns(Vec<(String, Option<&'static str>)>);

impl PathColumns {
    pub fn observe(&mut self, values: Vec<PathValue>) -> Result<()> {
        for PathValue { column, value, .. } in values.into_iter().filter(|value| value.is_inside) {
            let found = value.as_deref().map(type_of);
            match self.0.iter().position(|(name, _)| name.eq_ignore_ascii_case(&column)) {
                Some(at) => {
                    let kind = &mut self.0[at].1;
                    *kind = match (*kind, found) {
                        (Some(known), Some(found)) if known != found => Some("string"),
                        (known, found) => known.or(found),
                    };
                }
                None => self.0.push((column, found)),
            }
        }
        if self.0.len() > MAX_PATH_COLUMNS {
            return Err(CatalogError::Invalid(format!(
                "the paths name more than {MAX_PATH_COLUMNS} columns; `--infer metrics` ignores them"
            )));
        }
        Ok(())
    }

    /// Names and types.
    pub fn finish(self) -> Vec<(String, String)> {
        self.0.into_iter().map(|(name, kind)| (name, kind.unwrap_or("string").into())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_data_set_begins_above_the_partitions_that_the_folder_ends_in() {
        let values =
            path_values("env=a/t/y=1/", "env=a/t/y=1/k%3D=a%2Fb+100%/n=__HIVE_DEFAULT_PARTITION__/f=1.orc");
        let seen: Vec<_> =
            values.iter().map(|v| (v.column.as_str(), v.value.as_deref(), v.is_inside)).collect();
        assert_eq!(
            seen,
            [
                ("env", Some("a"), false),
                ("y", Some("1"), true),
                ("k=", Some("a/b+100%"), true),
                ("n", None, true)
            ]
        );
    }

    #[test]
    fn only_a_value_that_survives_its_type_gets_one() {
        let values = ["-7", "007", "+7", "1.50", "2024-02-29", "2023-02-29", "true", ""];
        let kinds = ["long", "string", "string", "string", "date", "string", "boolean", "string"];
        assert_eq!(values.map(type_of), kinds);
    }
}
