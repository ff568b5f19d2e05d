//! What a committed map tells the driver.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::handle::ShuffleKey;
use super::wire::Message;
use crate::error::Result;

/// The size that each byte stands for: 0, and then steps of at most 10% up to about 1 TB.
static SIZES: LazyLock<[u64; 256]> = LazyLock::new(|| {
    let mut sizes = [0; 256];
    for code in 1..256 {
        sizes[code] = (sizes[code - 1] + sizes[code - 1] / 10).max(sizes[code - 1] + 8);
    }
    sizes
});

/// A block's size in one byte, rounded up. Only an empty block is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BlockSize(u8);

impl BlockSize {
    /// Stands for its own size, and any larger.
    pub const MAX: Self = Self(u8::MAX);

    pub fn new(bytes: u64) -> Self {
        Self(if bytes == 0 { 0 } else { SIZES[..255].partition_point(|size| *size < bytes) as u8 })
    }

    pub fn bytes(self) -> u64 {
        SIZES[usize::from(self.0)]
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// Where one map attempt's output is, and roughly how large each partition of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MapStatus {
    pub(crate) shuffle: ShuffleKey,
    pub(crate) map_index: u32,
    pub(crate) map_id: u64,
    pub(crate) location: String,
    pub(crate) bytes: u64,
    /// Depends on which records each partition holds, and not on their order.
    pub(crate) digest: u64,
    pub(crate) sizes: Vec<BlockSize>,
}

impl Message for MapStatus {
    const TAG: u8 = b'S';
    const NAME: &'static str = "map status";
}

impl MapStatus {
    /// The map's place in its stage.
    pub fn map_index(&self) -> u32 {
        self.map_index
    }

    /// The attempt's id.
    pub fn map_id(&self) -> u64 {
        self.map_id
    }

    /// The directory or URL that holds the output.
    pub fn location(&self) -> &str {
        &self.location
    }

    /// The exact size of the data file.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The status as bytes, for the driver.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.encode()
    }

    /// Reads what [`Self::to_bytes`] gave.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for any other bytes, and
    /// [`Unsupported`](crate::ErrorKind::Unsupported) for those of a newer cutdeck.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::decode(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_round_up_by_at_most_a_tenth() {
        assert!(BlockSize::new(0).is_empty());
        for bytes in (0..40).flat_map(|shift| [1u64 << shift, (1 << shift) + 1, 3 << shift >> 1]) {
            let rounded = BlockSize::new(bytes).bytes();
            assert!(
                (bytes..=bytes + (bytes / 10).max(8)).contains(&rounded),
                "{bytes} became {rounded}"
            );
        }
        assert!(!BlockSize::new(u64::MAX).is_empty());
    }
}
