use bytes::Bytes;

use super::{Container, Encoder};
use crate::error::Result;

fn file(schema: &str, codec: &str, block: &[u8]) -> Bytes {
    let mut file = Encoder::default();
    file.raw(b"Obj\x01");
    file.array(&[("avro.schema", schema), ("avro.codec", codec)], |out, (key, value)| {
        out.string(key);
        out.string(value);
    });
    file.raw(&[7; 16]);
    file.long(1);
    file.bytes(block);
    file.raw(&[7; 16]);
    Bytes::from(file.out)
}

fn skip_all(file: Bytes) -> Result<Vec<()>> {
    Container::open(file, &[])?.records(|decoder, ty| decoder.skip(ty))
}

#[test]
fn every_codec_reads_an_array_with_a_negative_count() {
    let plain: &[u8] = &[3, 4, 2, 1, 0];
    let mut snappy = snap::raw::Encoder::new().compress_vec(plain).unwrap();
    snappy.extend((crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32IsoHdlc, plain) as u32).to_be_bytes());
    let zstandard = zstd::stream::encode_all(plain, 1).unwrap();
    for (codec, block) in [("null", plain.to_vec()), ("snappy", snappy), ("zstandard", zstandard)] {
        let container = Container::open(file(r#"{"type":"array","items":"long"}"#, codec, &block), &[]);
        let read = container.unwrap().records(|decoder, ty| decoder.array(ty, |d, item| d.long(item)));
        assert_eq!(read.unwrap(), vec![Some(vec![Some(1), Some(-1)])], "{codec}");
    }
}

#[test]
fn a_named_type_can_be_reused_but_not_inside_itself() {
    let reused = r#"{"type":"record","name":"n.r","fields":[
        {"name":"a","type":{"type":"fixed","name":"f","size":2}},
        {"name":"b","type":"f"}, {"name":"c","type":"n.f"}]}"#;
    assert_eq!(skip_all(file(reused, "null", &[0; 6])).unwrap().len(), 1);
    let recursive = r#"{"type":"record","name":"r","fields":[{"name":"a","type":"r"}]}"#;
    assert!(skip_all(file(recursive, "null", &[])).unwrap_err().to_string().contains("recursive"));
}

#[test]
fn endless_nulls_are_refused() {
    let mut block = Encoder::default();
    block.long(i64::MAX);
    let error = skip_all(file(r#"{"type":"array","items":"null"}"#, "null", &block.out)).unwrap_err();
    assert!(error.to_string().contains("take no bytes"));
}
