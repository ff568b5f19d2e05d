//! Spark's checksum of each stored segment.

use crc_fast::{CrcAlgorithm, Digest};
use simd_adler32::Adler32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChecksumAlgorithm {
    Adler32,
    Crc32,
    Crc32c,
}

impl ChecksumAlgorithm {
    /// In the order of the option's choices.
    pub const ALL: [Self; 3] = [Self::Adler32, Self::Crc32, Self::Crc32c];

    /// Spark's name, which ends the checksum file's.
    pub fn name(self) -> &'static str {
        match self {
            Self::Adler32 => "ADLER32",
            Self::Crc32 => "CRC32",
            Self::Crc32c => "CRC32C",
        }
    }
}

/// A running checksum.
pub(crate) enum SegmentChecksum {
    Adler(Adler32),
    Crc(Box<Digest>),
}

impl SegmentChecksum {
    pub fn new(algorithm: ChecksumAlgorithm) -> Self {
        let crc = |algorithm| Self::Crc(Box::new(Digest::new(algorithm)));
        match algorithm {
            ChecksumAlgorithm::Adler32 => Self::Adler(Adler32::new()),
            ChecksumAlgorithm::Crc32 => crc(CrcAlgorithm::Crc32IsoHdlc),
            ChecksumAlgorithm::Crc32c => crc(CrcAlgorithm::Crc32Iscsi),
        }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Adler(adler) => adler.write(bytes),
            Self::Crc(crc) => crc.update(bytes),
        }
    }

    /// The checksum so far. The next byte starts a new one.
    pub fn take(&mut self) -> u32 {
        match self {
            Self::Adler(adler) => {
                let value = adler.finish();
                adler.reset();
                value
            }
            Self::Crc(crc) => crc.finalize_reset() as u32,
        }
    }
}
