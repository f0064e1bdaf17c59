//! The checksums that clients send and ask for.

use crc_fast::CrcAlgorithm;
use minicbor::{Decode, Encode};
use sha2::Digest;
use xxhash_rust::xxh3::Xxh3;
use xxhash_rust::xxh64::Xxh64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Algorithm {
    #[n(0)]
    Crc32,
    #[n(1)]
    Crc32c,
    #[n(2)]
    Crc64Nvme,
    #[n(3)]
    Sha1,
    #[n(4)]
    Sha256,
    #[n(5)]
    Sha512,
    #[n(6)]
    Md5,
    #[n(7)]
    XxHash64,
    #[n(8)]
    XxHash3,
    #[n(9)]
    XxHash128,
}

impl Algorithm {
    /// What an object gets when its writer names no algorithm.
    pub const DEFAULT: Self = Self::Crc64Nvme;

    pub const ALL: [Self; 10] = [
        Self::Crc32,
        Self::Crc32c,
        Self::Crc64Nvme,
        Self::Sha1,
        Self::Sha256,
        Self::Sha512,
        Self::Md5,
        Self::XxHash64,
        Self::XxHash3,
        Self::XxHash128,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Crc32 => "CRC32",
            Self::Crc32c => "CRC32C",
            Self::Crc64Nvme => "CRC64NVME",
            Self::Sha1 => "SHA1",
            Self::Sha256 => "SHA256",
            Self::Sha512 => "SHA512",
            Self::Md5 => "MD5",
            Self::XxHash64 => "XXHASH64",
            Self::XxHash3 => "XXHASH3",
            Self::XxHash128 => "XXHASH128",
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|algorithm| algorithm.name().eq_ignore_ascii_case(name))
    }

    /// Whether the parts' checksums give the checksum of the whole.
    pub fn combines(self) -> bool {
        self.crc().is_some()
    }

    fn crc(self) -> Option<(CrcAlgorithm, usize)> {
        match self {
            Self::Crc32 => Some((CrcAlgorithm::Crc32IsoHdlc, 4)),
            Self::Crc32c => Some((CrcAlgorithm::Crc32Iscsi, 4)),
            Self::Crc64Nvme => Some((CrcAlgorithm::Crc64Nvme, 8)),
            _ => None,
        }
    }

    pub fn digest(self, bytes: &[u8]) -> Checksum {
        let mut hasher = Hasher::new(self);
        hasher.update(bytes);
        hasher.finish()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Checksum {
    #[n(0)]
    pub algorithm: Algorithm,
    #[cbor(n(1), with = "minicbor::bytes")]
    pub digest: Vec<u8>,
    /// Set when this is a checksum of that many parts' checksums, and not of the content.
    #[n(2)]
    pub composite_of: Option<u32>,
}

impl Checksum {
    pub(crate) fn composite(algorithm: Algorithm, parts: &[(&Checksum, u64)]) -> Self {
        let mut hasher = Hasher::new(algorithm);
        parts.iter().for_each(|(part, _)| hasher.update(&part.digest));
        Self { composite_of: Some(parts.len() as u32), ..hasher.finish() }
    }

    /// The checksum of the whole from the parts' checksums and sizes, where the algorithm allows.
    pub(crate) fn combined(algorithm: Algorithm, parts: &[(&Checksum, u64)]) -> Option<Self> {
        let (crc, width) = algorithm.crc()?;
        let number = |part: &Checksum| part.digest.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
        let whole = parts
            .iter()
            .filter(|(_, size)| *size > 0)
            .fold(0, |whole, (part, size)| crc_fast::checksum_combine(crc, whole, number(part), *size));
        Some(Self { algorithm, digest: whole.to_be_bytes()[8 - width..].to_vec(), composite_of: None })
    }
}

pub struct Hasher {
    algorithm: Algorithm,
    state: State,
}

enum State {
    Crc(Box<crc_fast::Digest>, usize),
    Sha1(sha1::Sha1),
    Sha256(sha2::Sha256),
    Sha512(Box<sha2::Sha512>),
    Md5(md5::Md5),
    Xxh64(Xxh64),
    Xxh3(Box<Xxh3>),
}

impl Hasher {
    pub fn new(algorithm: Algorithm) -> Self {
        let state = match (algorithm.crc(), algorithm) {
            (Some((crc, width)), _) => State::Crc(Box::new(crc_fast::Digest::new(crc)), width),
            (_, Algorithm::Sha1) => State::Sha1(Digest::new()),
            (_, Algorithm::Sha256) => State::Sha256(Digest::new()),
            (_, Algorithm::Sha512) => State::Sha512(Box::new(Digest::new())),
            (_, Algorithm::Md5) => State::Md5(Digest::new()),
            (_, Algorithm::XxHash64) => State::Xxh64(Xxh64::new(0)),
            _ => State::Xxh3(Box::default()),
        };
        Self { algorithm, state }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match &mut self.state {
            State::Crc(state, _) => state.update(bytes),
            State::Sha1(state) => state.update(bytes),
            State::Sha256(state) => state.update(bytes),
            State::Sha512(state) => Digest::update(&mut **state, bytes),
            State::Md5(state) => state.update(bytes),
            State::Xxh64(state) => state.update(bytes),
            State::Xxh3(state) => state.update(bytes),
        }
    }

    pub fn finish(self) -> Checksum {
        let digest = match self.state {
            State::Crc(state, width) => {
                crc_fast::Digest::finalize(&state).to_be_bytes()[8 - width..].to_vec()
            }
            State::Sha1(state) => state.finalize().to_vec(),
            State::Sha256(state) => state.finalize().to_vec(),
            State::Sha512(state) => state.finalize().to_vec(),
            State::Md5(state) => state.finalize().to_vec(),
            State::Xxh64(state) => state.digest().to_be_bytes().to_vec(),
            State::Xxh3(state) if self.algorithm == Algorithm::XxHash3 => {
                state.digest().to_be_bytes().to_vec()
            }
            State::Xxh3(state) => state.digest128().to_be_bytes().to_vec(),
        };
        Checksum { algorithm: self.algorithm, digest, composite_of: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn crcs_match_their_published_check_values() {
        let check = |algorithm: Algorithm| hex::encode(algorithm.digest(b"123456789").digest);
        assert_eq!(check(Algorithm::Crc32), "cbf43926");
        assert_eq!(check(Algorithm::Crc32c), "e3069283");
        assert_eq!(check(Algorithm::Crc64Nvme), "ae8b14860a799888");
    }

    #[test]
    fn parts_combine_to_the_checksum_of_the_whole() {
        for algorithm in Algorithm::ALL.into_iter().filter(|algorithm| algorithm.combines()) {
            let [a, b, c] = ["1234", "56789", ""].map(|part| algorithm.digest(part.as_bytes()));
            let combined = Checksum::combined(algorithm, &[(&a, 4), (&b, 5), (&c, 0)]);
            assert_eq!(combined, Some(algorithm.digest(b"123456789")));
        }
    }
}
