use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int8Array, Int64Array, RecordBatch, StringArray};
use arrow_schema::TimeUnit;
use bytes::Bytes;
use orc_rust::ArrowWriterBuilder;
use orc_rust::proto::{CompressionKind, PostScript};

use super::super::avro::tests::source;
use super::OrcFile;
use super::column::rescale;
use super::compression::{Compression, Stream};
use super::runs::{Integers, Sign, Version};
use super::time::Clock;
use crate::{FileError, Result};

fn sample(rows: i64) -> (RecordBatch, Vec<u8>) {
    let numbers = || (0..rows).map(|row| (row % 7 != 0).then_some(row));
    let columns: [(&str, ArrayRef); 5] = [
        ("long", Arc::new(Int64Array::from_iter(numbers().map(|n| n.map(|n| n * n % 1001 - 500))))),
        ("text", Arc::new(StringArray::from_iter(numbers().map(|n| n.map(|n| n.to_string()))))),
        ("flag", Arc::new(BooleanArray::from_iter(numbers().map(|n| n.map(|n| n % 3 == 0))))),
        ("real", Arc::new(Float64Array::from_iter(numbers().map(|n| n.map(|n| n as f64 / 3.0))))),
        ("byte", Arc::new(Int8Array::from_iter(numbers().map(|n| n.map(|n| (n / 5) as i8))))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut file = Vec::new();
    let builder = ArrowWriterBuilder::new(&mut file, batch.schema()).with_stripe_byte_size(32 << 10);
    let mut writer = builder.try_build().unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    (batch, file)
}

fn read(file: &[u8], kept: &[usize]) -> Result<Vec<RecordBatch>> {
    OrcFile::open(source(file))?.batches(kept)?.collect()
}

#[test]
fn stripes_are_read_in_order_with_any_choice_of_columns() {
    let (written, file) = sample(10_000);
    for kept in [vec![0, 1, 2, 3, 4], vec![1, 3], vec![]] {
        let batches = read(&file, &kept).unwrap();
        assert_eq!(batches.iter().map(RecordBatch::num_rows).collect::<Vec<_>>(), [8192, 1808]);
        let expected = written.project(&kept).unwrap();
        assert_eq!(batches[0].columns(), expected.slice(0, 8192).columns());
        assert_eq!(batches[1].columns(), expected.slice(8192, 1808).columns());
    }
}

#[test]
fn damage_never_panics() {
    let (_, file) = sample(20);
    for position in 0..file.len() {
        assert!(read(&file[..position], &[0]).is_err(), "{position}");
        let mut damaged = file.clone();
        damaged[position] ^= 0xff;
        assert!(!matches!(read(&damaged, &[0, 1, 2, 3, 4]), Err(FileError::Io(_))));
    }
}

#[test]
fn every_kind_of_integer_run_is_decoded() {
    let check = |version: Version, stored: &[u8], expected: &[i64]| {
        let stream = Stream::new(Bytes::copy_from_slice(stored), Compression::default());
        let mut integers = Integers::new(stream, version, Sign::Unsigned);
        assert_eq!(std::iter::from_fn(|| integers.read().ok()).collect::<Vec<_>>(), expected);
    };
    check(Version::One, &[0x01, 0xff, 0x64, 0xfe, 0x02, 0x80, 0x01], &[100, 99, 98, 97, 2, 128]);
    check(Version::Two, &[0x0a, 0x27, 0x10], &[10_000; 5]);
    check(Version::Two, &[0x42, 0x02, 0b0110_1100], &[1, 2, 3]);
    check(Version::Two, &[0xc6, 0x04, 0x14, 0x01, 0x23, 0x40], &[20, 19, 17, 14, 10]);
    check(Version::Two, &[0x86, 0x02, 0x03, 0x21, 0x85, 0x12, 0x30, 0b1000_1100], &[-4, -3, 46]);
}

#[test]
fn every_codec_decompresses_a_chunk() {
    let plain: &[u8] = b"hello";
    for (kind, body) in [
        (CompressionKind::Zlib, [&[1u8, 5, 0, 0xfa, 0xff][..], plain].concat()),
        (CompressionKind::Snappy, snap::raw::Encoder::new().compress_vec(plain).unwrap()),
        (CompressionKind::Zstd, zstd::bulk::compress(plain, 1).unwrap()),
        (CompressionKind::Lz4, [&[0x50u8][..], plain].concat()),
        (CompressionKind::Lzo, [&[22u8][..], plain, &[0x11, 0, 0][..]].concat()),
    ] {
        let postscript = PostScript { compression: Some(kind as i32), ..PostScript::default() };
        let stored = [vec![(body.len() as u8) << 1, 0, 0], body, vec![3, 0, 0, b'!']].concat();
        let mut stream = Stream::new(stored.into(), Compression::of(&postscript).unwrap());
        assert_eq!(&stream.array::<6>().unwrap(), b"hello!", "{kind:?}");
    }
}

#[test]
fn timestamps_are_exact_or_refused() {
    let (epoch, half_second) = (1_420_070_400i64, (5i64 << 3) | 7);
    let clock = |zone: &str, proleptic: bool| Clock::new(zone, TimeUnit::Microsecond, proleptic).unwrap();
    let utc = clock("UTC", false);
    assert_eq!(utc.ticks(-1 - epoch, half_second).unwrap(), -1_500_000);
    assert_eq!(utc.ticks(-1 - epoch, (1 << 3) | 2).unwrap(), -999_999);
    assert!(utc.ticks(0, 1 << 3).is_err());
    assert!(utc.ticks(-epoch, (-5 << 3) | 7).is_err());
    let year_one = -62_135_596_800;
    assert_eq!(utc.ticks(year_one - epoch, 0).unwrap(), year_one * 1_000_000);
    assert!(clock("UTC", true).ticks(year_one - epoch, 0).is_err());
    let july = 181 * 86_400;
    assert_eq!(clock("America/New_York", false).ticks(july, 0).unwrap(), (epoch + july + 3600) * 1_000_000);
    assert_eq!(clock("GMT+08:00", false).ticks(0, 0).unwrap(), epoch * 1_000_000);
}

#[test]
fn decimals_are_rescaled_only_without_loss() {
    assert_eq!([rescale(15, 1, 3), rescale(1500, 3, 1)], [Some(1500), Some(15)]);
    assert_eq!([rescale(1501, 3, 1), rescale(i128::MAX, 0, 1)], [None, None]);
}
