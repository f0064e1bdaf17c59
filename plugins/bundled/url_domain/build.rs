//! Turns the Public Suffix List into a sorted table, so that an instance has nothing to parse.
//!
//! The `psl` crate has the list as code, with functions far too large to compile within the server's limits.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn to_ascii(name: &str) -> String {
    let encode = |label: &str| {
        if label.is_ascii() {
            label.to_owned()
        } else {
            format!("xn--{}", punycode::encode(label).expect("a label of the list is short"))
        }
    };
    name.split('.').map(encode).collect::<Vec<_>>().join(".")
}

fn main() {
    let mut names = BTreeMap::<String, Vec<&str>>::new();
    for line in include_str!("public_suffix_list.dat").lines() {
        let Some(rule) = line.split_whitespace().next().filter(|rule| !rule.starts_with("//")) else {
            continue;
        };
        let (name, flag) = match (rule.strip_prefix('!'), rule.strip_prefix("*.")) {
            (Some(name), _) => (name, "EXCEPTION"),
            (_, Some(name)) => (name, "WILDCARD"),
            _ => (rule, "SUFFIX"),
        };
        for name in [name.to_owned(), to_ascii(name)] {
            // Every parent is in the table, so that a search can stop at the first name that is not.
            for (dot, _) in name.match_indices('.') {
                names.entry(name[dot + 1..].to_owned()).or_default();
            }
            let flags = names.entry(name).or_default();
            if !flags.contains(&flag) {
                flags.push(flag);
            }
        }
    }
    let mut table = String::from("&[\n");
    for (name, flags) in names {
        let flags = if flags.is_empty() { "0".into() } else { flags.join(" | ") };
        writeln!(table, "({name:?}, {flags}),").expect("a string has room");
    }
    let folder = env::var_os("OUT_DIR").expect("cargo names the folder");
    fs::write(Path::new(&folder).join("rules.rs"), table + "]").expect("the folder is writable");
}
