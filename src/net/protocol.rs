//! What block servers and their clients say to each other. `docs/http-api.md` gives the bytes.

use std::ops::Range;
use std::time::Duration;

use hyper::Method;

use crate::codec::frame::checksum;
use crate::error::{Error, ErrorKind, Result};
use crate::options::MAX_LEASE;
use crate::tracker::ShuffleKey;

/// The most bytes in a request's body, and in the pieces that one request asks for.
pub(crate) const MAX_BODY: usize = 4 << 20;
/// The most pieces in one request.
pub(crate) const MAX_PIECES: usize = 4096;
/// The most bytes in an error's text.
pub(super) const MAX_MESSAGE: usize = 8192;

/// The header that holds a shuffle's token.
pub(super) const TOKEN_HEADER: &str = "cutdeck-token";

/// What a request asks of a shuffle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    FetchBlocks,
    FetchMerged,
    /// These three also renew the lease, so that whatever they leave on a server expires.
    Renew(Duration),
    Push(Duration),
    Finalize(Duration),
    Drop,
}

impl Action {
    pub(super) fn method(self) -> Method {
        if self == Self::Drop { Method::DELETE } else { Method::POST }
    }

    /// The path with its query.
    pub(super) fn target(self, key: ShuffleKey) -> String {
        let leased = |name, lease: Duration| format!("/{name}?lease={}", lease.as_millis());
        let rest = match self {
            Self::FetchBlocks => "/blocks".to_owned(),
            Self::FetchMerged => "/merged".to_owned(),
            Self::Renew(lease) => leased("renew", lease),
            Self::Push(lease) => leased("push", lease),
            Self::Finalize(lease) => leased("finalize", lease),
            Self::Drop => String::new(),
        };
        format!("/v1/shuffles/{key}{rest}")
    }

    /// Only numbers come out of a target, so no request can spell a path.
    pub(super) fn parse(target: &str) -> Option<(ShuffleKey, Self)> {
        let target = target.strip_prefix("/v1/shuffles/")?;
        let Some((key, rest)) = target.split_once('/') else {
            return Some((ShuffleKey::parse(target)?, Self::Drop));
        };
        let lease = |millis: &str| {
            let millis = millis.parse().ok().filter(|millis| (1..=MAX_LEASE).contains(millis))?;
            Some(Duration::from_millis(millis as u64))
        };
        let action = match rest.split_once("?lease=") {
            None if rest == "blocks" => Self::FetchBlocks,
            None if rest == "merged" => Self::FetchMerged,
            Some(("renew", millis)) => Self::Renew(lease(millis)?),
            Some(("push", millis)) => Self::Push(lease(millis)?),
            Some(("finalize", millis)) => Self::Finalize(lease(millis)?),
            _ => return None,
        };
        Some((ShuffleKey::parse(key)?, action))
    }
}

/// Takes a big-endian number of `N` bytes off the front of `bytes`.
pub(super) fn take<const N: usize>(bytes: &mut &[u8]) -> Option<u64> {
    let (number, rest) = bytes.split_first_chunk::<N>()?;
    *bytes = rest;
    Some(number.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
}

/// Up to `limit` bytes of a block, from `offset` on. For a merged block, only the first partition counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Piece {
    pub map_id: u64,
    pub partitions: Range<u32>,
    pub offset: u64,
    pub limit: u64,
}

/// What precedes a piece's bytes in a reply: the size of the whole block.
pub(crate) const PIECE_HEADER: usize = 8;
/// In place of that size: the block cannot be read, and the rest of the reply says why.
const UNREADABLE: u64 = u64::MAX;

impl Piece {
    pub(super) fn encode(pieces: &[Self]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(size_of_val(pieces));
        for Self { map_id, partitions, offset, limit } in pieces {
            bytes.extend(map_id.to_be_bytes());
            bytes.extend([partitions.start, partitions.end].map(u32::to_be_bytes).as_flattened());
            bytes.extend([*offset, *limit].map(u64::to_be_bytes).as_flattened());
        }
        bytes
    }

    pub(super) fn decode(mut bytes: &[u8]) -> Result<Vec<Self>> {
        let next = |bytes: &mut &[u8]| {
            let map_id = take::<8>(bytes)?;
            let partitions = take::<4>(bytes)? as u32..take::<4>(bytes)? as u32;
            Some(Self { map_id, partitions, offset: take::<8>(bytes)?, limit: take::<8>(bytes)? })
        };
        let mut pieces = Vec::new();
        while !bytes.is_empty() {
            let piece = next(&mut bytes).filter(|piece| !piece.partitions.is_empty());
            pieces
                .push(piece.ok_or_else(|| Error::argument("a piece is cut or has no partition"))?);
            Error::check_limit("pieces in one request", pieces.len(), MAX_PIECES)?;
        }
        let asked = pieces.iter().fold(0u64, |sum, piece| sum.saturating_add(piece.limit));
        Error::check_limit("bytes in one reply", asked as usize, MAX_BODY)?;
        Ok(pieces)
    }

    /// The most bytes in the reply to `pieces`, unless it ends in an error.
    pub(super) fn reply_len(pieces: &[Self]) -> usize {
        pieces.iter().map(|piece| PIECE_HEADER + piece.limit as usize).sum()
    }

    /// This piece's part of a block that lies at `block` in its file.
    pub(super) fn within(&self, block: &Range<u64>) -> Range<u64> {
        let start = block.start.saturating_add(self.offset).min(block.end);
        start..(start + self.limit).min(block.end)
    }

    /// What ends a reply at a piece that cannot be read.
    pub(super) fn unreadable(cause: &Error) -> Vec<u8> {
        let text = cause.to_string();
        [&UNREADABLE.to_be_bytes(), &text.as_bytes()[..text.len().min(MAX_MESSAGE)]].concat()
    }

    /// Reads this piece's answer at `at` in `reply`: the block's size, and where the bytes are.
    pub fn answer(&self, reply: &[u8], at: usize) -> Result<(u64, Range<usize>)> {
        let cut = || Error::corrupt("the server's reply is cut short");
        let mut rest = &reply[at..];
        match take::<8>(&mut rest).ok_or_else(cut)? {
            UNREADABLE => Err(Error::new(ErrorKind::Io, String::from_utf8_lossy(rest))),
            size => {
                let len = size.saturating_sub(self.offset).min(self.limit) as usize;
                let start = at + PIECE_HEADER;
                (len <= rest.len()).then_some((size, start..start + len)).ok_or_else(cut)
            }
        }
    }
}

/// Names a pushed segment: the attempt that wrote it, and its partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SegmentId {
    pub map_id: u64,
    /// A checksum of the attempt's location, since two machines can each commit one map id.
    pub origin: u32,
    pub partition: u32,
}

/// What precedes a pushed segment, on the wire and in a merged block: a checksum, its id and its size.
pub(crate) const ENTRY_HEADER: usize = 24;

impl SegmentId {
    pub fn origin(location: &str) -> u32 {
        u32::from_le_bytes(checksum(location.as_bytes()))
    }

    /// Fills in the header of `entry`, the rest of which is the segment.
    pub(super) fn seal(self, entry: &mut [u8]) {
        let len = (entry.len() - ENTRY_HEADER) as u32;
        entry[4..12].copy_from_slice(&self.map_id.to_be_bytes());
        entry[12..ENTRY_HEADER].copy_from_slice(
            [self.origin, self.partition, len].map(u32::to_be_bytes).as_flattened(),
        );
        let sum = checksum(&entry[4..]);
        entry[..4].copy_from_slice(&sum);
    }

    /// The id and whole size of the entry that `bytes` starts with, if its header is all there.
    pub fn peek(bytes: &[u8]) -> Option<(Self, usize)> {
        let bytes = &mut bytes.get(4..)?;
        let map_id = take::<8>(bytes)?;
        let (origin, partition) = (take::<4>(bytes)? as u32, take::<4>(bytes)? as u32);
        Some((Self { map_id, origin, partition }, ENTRY_HEADER + take::<4>(bytes)? as usize))
    }

    /// Whether a whole entry matches its checksum.
    pub fn is_intact(entry: &[u8]) -> bool {
        entry.split_first_chunk().is_some_and(|(sum, rest)| *sum == checksum(rest))
    }
}
