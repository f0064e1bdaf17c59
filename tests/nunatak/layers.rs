//! Dependencies point one way, and wire types stop in the front ends.

use std::process::Command;

use serde_json::Value;

/// Each crate of the workspace, with the others that it may use.
const LAYERS: [(&str, &str); 19] = [
    ("meta", ""),
    ("cluster", "meta"),
    ("load", "auth"),
    ("replication", "meta store auth catalog pull"),
    ("safekeeping", "meta store tiers files catalog"),
    ("store", "meta"),
    ("tiers", "meta store"),
    ("auth", "meta"),
    ("s3", "meta store auth"),
    ("files", ""),
    ("table-metadata", ""),
    ("catalog", "meta store files table-metadata"),
    ("plugins", "meta transform"),
    ("maintenance", "meta store files catalog scan plugins"),
    ("formats", "files table-metadata"),
    ("ingest", "meta store files catalog scan formats maintenance"),
    ("pull", "meta store auth files catalog"),
    ("scan", "files catalog"),
    ("tables-http", "meta store auth catalog maintenance scan ingest plugins"),
];

/// Wire libraries, with the crates that may use them.
const WIRE: [(&str, &str); 7] = [
    ("s3s", "s3"),
    ("quick-xml", "s3"),
    ("reqwest", "s3 tiers pull replication"),
    ("hyper", ""),
    ("http", "s3 auth tables-http pull replication load"),
    ("tokio-postgres", "cluster"),
    ("wasmtime", "plugins"),
];

#[test]
fn every_dependency_is_on_an_allowed_edge() {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let (lists, mut crates) = (|names: &str, name: &str| names.split(' ').any(|listed| listed == name), 0);
    for package in metadata["packages"].as_array().unwrap() {
        let Some(name) = package["name"].as_str().unwrap().strip_prefix("nunatak-") else { continue };
        let (_, below) =
            LAYERS.iter().find(|(layer, _)| *layer == name).unwrap_or_else(|| panic!("{name} has no layer"));
        for dependency in package["dependencies"].as_array().unwrap() {
            let used = dependency["name"].as_str().unwrap();
            let is_allowed = match used.strip_prefix("nunatak-") {
                Some(layer) => lists(below, layer),
                None => WIRE.iter().all(|(library, users)| *library != used || lists(users, name)),
            };
            assert!(is_allowed, "{name} must not depend on {used}");
        }
        crates += 1;
    }
    assert_eq!(crates, LAYERS.len());
}
