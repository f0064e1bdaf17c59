//! What only a caller inside the server can reach: sliced Arrow arrays, and pins.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int32Array, StringArray};
use nunatak_meta::engine::MemoryEngine;
use nunatak_meta::{Embedded, Env, Meta, MetaError, Txn};
use nunatak_plugins::{Argument, Plugin, PluginError, Plugins};

const IP_PREFIX: &[u8] = include_bytes!("../../bundled/modules/ip_prefix.wasm");
const TABLE: [u8; 16] = [7; 16];

fn registry() -> (Arc<dyn Meta>, Plugins) {
    let meta: Arc<dyn Meta> = Arc::new(Embedded::start(MemoryEngine::default()).unwrap());
    (meta.clone(), Plugins::new(meta, Env::simulated(1).0))
}

/// The same module with an empty custom section, and so another hash.
fn variant() -> Vec<u8> {
    [IP_PREFIX, &[0, 1, 0][..]].concat()
}

#[test]
fn sliced_columns_keep_their_rows_and_nulls_across_batches() {
    let address = |row: usize| format!("10.{}.{}.1", row / 256 % 256, row % 256);
    let addresses: StringArray = (0..70_000_usize).map(|row| (row % 7 < 6).then(|| address(row))).collect();
    let bits: Int32Array = (0..70_000_usize).map(|row| (row % 11 < 10).then_some(32)).collect();
    let (skipped, rows) = (3, 69_990);
    let column = |array: ArrayRef| Argument::Column(array.slice(skipped, rows));
    let arguments = [column(Arc::new(addresses)), column(Arc::new(bits)), Argument::Constant(48.into())];

    let plugin = Plugin::compile(IP_PREFIX).unwrap();
    let expected: StringArray = (skipped..skipped + rows)
        .map(|row| (row % 7 < 6 && row % 11 < 10).then(|| address(row) + "/32"))
        .collect();
    assert_eq!(plugin.call(&arguments, rows).unwrap().as_string::<i32>(), &expected);
    assert!(matches!(plugin.call(&arguments, rows + 1), Err(PluginError::Invalid(_))));
}

#[tokio::test]
async fn of_a_pin_and_a_removal_one_wins() {
    let (meta, plugins) = registry();
    let hash = plugins.add(variant()).await.unwrap().sha256.clone();
    let (mut pin, mut late_pin, mut release) = (Txn::new(), Txn::new(), Txn::new());
    plugins.hold(&mut pin, &hash, TABLE).await.unwrap();
    plugins.hold(&mut late_pin, &hash, [8; 16]).await.unwrap();
    plugins.release(&mut release, &hash, TABLE);

    meta.commit(pin).await.unwrap();
    assert_eq!(plugins.holders(&hash).await.unwrap(), [TABLE]);
    assert!(matches!(plugins.remove(&hash).await, Err(PluginError::Exists(_))));
    meta.commit(release).await.unwrap();
    plugins.remove(&hash).await.unwrap();
    assert!(matches!(meta.commit(late_pin).await, Err(MetaError::Conflict)));
    assert!(matches!(plugins.find(&hash).await, Err(PluginError::NotFound(_))));
}

#[tokio::test]
async fn a_pin_stores_a_bundled_module() {
    let (meta, plugins) = registry();
    let hash = plugins.find("ip_prefix").await.unwrap().sha256.clone();
    let mut pin = Txn::new();
    plugins.hold(&mut pin, &hash, TABLE).await.unwrap();
    meta.commit(pin).await.unwrap();
    let stored = meta.get(format!("Ub{hash}").as_bytes()).await.unwrap().unwrap();
    assert_eq!(&stored.value[1..], IP_PREFIX);
}
