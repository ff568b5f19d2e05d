//! The blocks that one reducer must read.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::handle::{Handle, ShuffleKey};
use super::wire::Message;
use super::{Access, Token};
use crate::error::{Error, ErrorKind, FailedBlock, Result};

/// As the end of a map range: every map from the start on.
pub const ALL_MAPS: u32 = i32::MAX as u32;

/// Neighbouring partitions of one map output. The first and last hold records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Block {
    /// An index into the list's locations.
    pub location: u32,
    pub map_index: u32,
    pub map_id: u64,
    pub partitions: Range<u32>,
    /// How many of the partitions hold records.
    pub segments: u32,
    /// The stored size, rounded up.
    pub bytes: u64,
}

/// What a merger made of the segments that maps pushed for one partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MergedBlock {
    /// An index into the list's locations.
    pub location: u32,
    pub partition: u32,
    pub bytes: u64,
}

/// One attempt of each map that has records in a range, in map order. It travels to a reducer as bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockList {
    pub(crate) shuffle: ShuffleKey,
    pub(crate) locations: Vec<String>,
    pub(crate) blocks: Vec<Block>,
    /// Merged blocks, which may hold any of `blocks`. If there are some, each of `blocks` is a single segment.
    pub(crate) merged: Vec<MergedBlock>,
    /// From the handle, once a reader has the list.
    #[serde(skip)]
    pub(crate) token: Option<Token>,
}

impl Message for BlockList {
    const TAG: u8 = b'B';
    const NAME: &'static str = "block list";
}

impl BlockList {
    /// The list as bytes, for a reducer.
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

    pub(crate) fn check(&self, handle: &Handle) -> Result<()> {
        if self.shuffle != handle.key {
            return Err(Error::argument(
                "the block list and the handle are from different shuffles",
            ));
        }
        let valid = |block: &Block| {
            (block.location as usize) < self.locations.len()
                && !block.partitions.is_empty()
                && block.partitions.end <= handle.dependency.partitions
        };
        let valid_merged = |block: &MergedBlock| {
            (block.location as usize) < self.locations.len()
                && block.partition < handle.dependency.partitions
        };
        if !self.blocks.iter().all(valid) || !self.merged.iter().all(valid_merged) {
            return Err(Error::argument(
                "the block list names a location or partition that does not exist",
            ));
        }
        // Readers add up sizes unchecked.
        if self.blocks.iter().map(|block| u128::from(block.bytes)).sum::<u128>() > i64::MAX as u128
        {
            return Err(Error::argument("the block list's sizes are impossible"));
        }
        Ok(())
    }

    pub(crate) fn access(&self) -> Access {
        Access { key: self.shuffle, token: self.token }
    }

    pub(crate) fn location(&self, block: &Block) -> &str {
        &self.locations[block.location as usize]
    }

    /// Makes `error` a fetch failure, if it says that `block` is missing or damaged.
    #[cold]
    pub(crate) fn to_fetch_failure(&self, block: &Block, partition: u32, error: Error) -> Error {
        if error.is_shortage() || !matches!(error.kind(), ErrorKind::Io | ErrorKind::Corrupt) {
            return error;
        }
        let (location, &Block { map_index, map_id, .. }) = (self.location(block).to_owned(), block);
        let shuffle_id = self.shuffle.id;
        Error::fetch_failed(
            FailedBlock { location, shuffle_id, map_index, map_id, partition },
            error,
        )
    }
}
