//! Frames, column encodings and general compressors. Nothing here knows of files or layouts.

mod avx2;
pub(crate) mod backoff;
pub(crate) mod bytes;
pub(crate) mod cipher;
pub(crate) mod column;
pub(crate) mod float_mode;
pub(crate) mod frame;
pub(crate) mod general;
mod nonzero;
pub(crate) mod simd;

/// How the records of a frame are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Codec {
    /// Each column by what it holds.
    #[default]
    Columnar,
    /// Columns, then zstd: fewer bytes for slow disks and networks.
    ColumnarZstd,
    /// LZ4 over whole frames.
    Lz4,
    /// zstd over whole frames.
    Zstd,
    /// No compression.
    None,
}

impl Codec {
    pub fn is_columnar(self) -> bool {
        matches!(self, Self::Columnar | Self::ColumnarZstd)
    }
}
