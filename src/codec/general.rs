//! General compressors, for bytes with no known structure.

use zstd::zstd_safe::{self, CCtx, DCtx};

use super::bytes::{OutBuf, Source, malformed, require};
use crate::error::{Error, ErrorKind, Result};

/// The most bytes that are compressed in one piece.
pub(crate) const MAX_BLOCK_BYTES: usize = 128 << 10;

/// A way to store a run of bytes. The numbers are part of the format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Method {
    #[default]
    Stored = 0,
    /// Zero suppression. It needs no set-up, so it suits a few rows.
    NonZero = 1,
    Lz4 = 2,
    Zstd = 3,
}

impl Method {
    pub fn from_tag(tag: u8) -> Result<Self> {
        let methods = [Self::Stored, Self::NonZero, Self::Lz4, Self::Zstd];
        methods.get(usize::from(tag)).copied().ok_or_else(|| malformed("unknown compressor"))
    }
}

/// Compresses runs of at most [`MAX_BLOCK_BYTES`].
#[derive(Default)]
pub(crate) struct Compressor {
    zstd: Option<CCtx<'static>>,
    zstd_level: i32,
}

impl Compressor {
    /// The most room in the output that one call asks for.
    pub const ROOM: usize = MAX_BLOCK_BYTES + MAX_BLOCK_BYTES / 8 + 256;
    /// The table that a call to LZ4 allocates.
    pub const LZ4_MEMORY: usize = 16 << 10;

    pub fn new(zstd_level: i32) -> Self {
        Self { zstd: None, zstd_level }
    }

    /// The most memory that compressing with zstd holds.
    pub fn zstd_memory(level: i32) -> usize {
        match level {
            ..0 | 1 | 2 => 768 << 10,
            0 | 3..=12 => 2 << 20,
            13.. => 4 << 20,
        }
    }

    /// Appends `input` as `method` stores it, and says whether that is shorter.
    /// If it is not, appends nothing.
    pub fn shrink(&mut self, method: Method, input: &[u8], out: &mut OutBuf) -> Result<bool> {
        let size = match method {
            Method::Stored => input.len(),
            Method::NonZero => super::nonzero::suppress_zeros(input, out),
            Method::Lz4 => {
                let room = out.room(lz4_flex::block::get_maximum_output_size(input.len()));
                lz4_flex::block::compress_into(input, room).expect("room for the worst case")
            }
            Method::Zstd => {
                let context = match &mut self.zstd {
                    Some(context) => context,
                    unset => unset.insert(CCtx::try_create().ok_or_else(no_memory)?),
                };
                // With room for the worst case, only an allocation can fail.
                let room = out.room(zstd_safe::compress_bound(input.len()));
                context.compress(room, input, self.zstd_level).map_err(|_| no_memory())?
            }
        };
        let shorter = size < input.len();
        out.advance(if shorter { size } else { 0 });
        Ok(shorter)
    }

    /// Appends a block: `input` with its method and stored length, for a reader who knows its length.
    pub fn block(&mut self, method: Method, input: &[u8], out: &mut OutBuf) -> Result<()> {
        let start = out.len();
        out.byte(method as u8);
        let gap = out.gap(input.len());
        if self.shrink(method, input, out)? && out.len() - start <= input.len() {
            out.patch(gap.clone(), out.len() - gap.end);
        } else {
            out.truncate(start);
            out.byte(Method::Stored as u8);
            out.put(input);
        }
        Ok(())
    }
}

fn no_memory() -> Error {
    Error::new(ErrorKind::OutOfMemory, "cannot allocate zstd's working memory")
}

/// Undoes [`Compressor`].
#[derive(Default)]
pub(crate) struct Decompressor {
    zstd: Option<DCtx<'static>>,
}

impl Decompressor {
    /// The most memory that it holds.
    pub const MEMORY: usize = 192 << 10;

    /// Fills `out`, which must be exactly what `input` expands to.
    pub fn expand(&mut self, method: Method, input: &[u8], out: &mut [u8]) -> Result<()> {
        let size = match method {
            Method::Stored => {
                require(input.len() == out.len(), "stored bytes have the wrong length")?;
                out.copy_from_slice(input);
                out.len()
            }
            Method::NonZero => return super::nonzero::restore_zeros(input, out),
            Method::Lz4 => lz4_flex::block::decompress_into(input, out)
                .map_err(|cause| malformed(format_args!("LZ4: {cause}")))?,
            Method::Zstd => {
                let context = match &mut self.zstd {
                    Some(context) => context,
                    unset => unset.insert(DCtx::try_create().ok_or_else(no_memory)?),
                };
                context.decompress(out, input).map_err(|code| {
                    malformed(format_args!("zstd: {}", zstd_safe::get_error_name(code)))
                })?
            }
        };
        require(size == out.len(), "compressed bytes have the wrong length")
    }

    /// Fills `out` from a block.
    pub fn block(&mut self, source: &mut Source, out: &mut [u8]) -> Result<()> {
        let method = Method::from_tag(source.byte()?)?;
        let size = if method == Method::Stored { out.len() } else { source.below(out.len())? };
        self.expand(method, source.take(size)?, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zstd_stays_within_its_stated_memory() {
        let input: Vec<u8> = (0..MAX_BLOCK_BYTES).map(|at| (at * at / 977) as u8).collect();
        for level in -7..=22 {
            let (mut compressor, mut out) = (Compressor::new(level), OutBuf::default());
            for size in [4 << 10, 16 << 10, MAX_BLOCK_BYTES] {
                out.truncate(0);
                compressor.block(Method::Zstd, &input[..size], &mut out).unwrap();
                let held = compressor.zstd.as_ref().unwrap().sizeof();
                assert!(held <= Compressor::zstd_memory(level), "level {level} holds {held}");
            }
            let (mut decompressor, mut back) = (Decompressor::default(), vec![0; input.len()]);
            decompressor.block(&mut Source(out.bytes()), &mut back).unwrap();
            assert!(back == input);
            assert!(decompressor.zstd.unwrap().sizeof() <= Decompressor::MEMORY);
        }
    }
}
