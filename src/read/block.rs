//! Turns a block's bytes, in pieces of any size, into records, and checks that the block is whole.

use std::ops::Range;

use crate::codec::frame::{Content, Envelope, LARGE_BODY, MAX_OVERHEAD};
use crate::error::{Error, Result};
use crate::layout::Output;
use crate::layout::rows::{MAX_FRAME_BYTES, PayloadDecoder};
use crate::memory::{LargeRecords, try_reserve};
use crate::metrics::task::Figure;
use crate::model::packed::Packing;
use crate::model::{Layout, MAX_RECORD_BYTES};
use crate::task::Task;

/// The input buffer holds any frame but a large record's.
const INPUT_BYTES: usize = LARGE_BODY + MAX_OVERHEAD;
/// A batch is handed out at this size, while it is still in cache. Small frames are joined up to it.
const BATCH_BYTES: usize = 24 << 10;
const BATCH_RECORDS: usize = 4096;

pub(super) fn is_full(batch: &(impl Output + ?Sized)) -> bool {
    batch.bytes() >= BATCH_BYTES || batch.count() >= BATCH_RECORDS
}

/// What a block is known to hold.
#[derive(Clone, Debug)]
pub(crate) struct Expected {
    /// Every segment belongs to one of these.
    pub partitions: Range<u32>,
    /// The number of segments, if the tracker gave it. They then come from one map, in rising order of
    /// partition.
    pub segments: Option<u32>,
    pub len: Option<u64>,
}

impl Expected {
    /// What a host says of a block that it fetches, in a shuffle of `all` partitions.
    pub fn of_host(partitions: Range<u32>, all: u32, len: Option<u64>) -> Result<Self> {
        if partitions.is_empty() || partitions.end > all {
            let Range { start, end } = partitions;
            return Err(Error::argument(format_args!(
                "partition range [{start}, {end}) is empty, or not within the shuffle's {all}"
            )));
        }
        Ok(Self { partitions, segments: None, len })
    }
}

pub(super) struct BlockDecoder {
    /// Its part of the task's floor, besides that for large records.
    memory: usize,
    packing: Packing,
    payload: PayloadDecoder,
    input: Vec<u8>,
    unread: Range<usize>,
    /// The size of the frame at the start of `unread`, if it is incomplete.
    awaited: usize,
    large: LargeRecords,
    /// The bytes decoded since the last large record.
    since_large: usize,
    expected: Expected,
    received: u64,
    segments: u32,
    /// The records since the last segment's end.
    open_records: u64,
    /// The last frame held only shared values, such as dictionary entries, so a frame of records must follow.
    awaits_records: bool,
    last_partition: Option<u32>,
}

impl BlockDecoder {
    pub fn new(task: &mut Task, layout: Layout, expected: Expected) -> Result<Self> {
        let batch = 2 * (MAX_FRAME_BYTES + BATCH_BYTES);
        let memory = INPUT_BYTES + batch + PayloadDecoder::memory(layout);
        task.memory.require(memory, 0, "decoding")?;
        Ok(Self {
            memory,
            packing: Packing::new(layout),
            payload: PayloadDecoder::recycled(layout, &task.context.budget.recycler),
            input: Vec::new(),
            unread: 0..0,
            awaited: 0,
            large: LargeRecords::new(LARGE_BODY, 2),
            since_large: 0,
            expected,
            received: 0,
            segments: 0,
            open_records: 0,
            awaits_records: false,
            last_partition: None,
        })
    }

    /// Gives its memory back, for a task that goes on.
    pub fn close(mut self, task: &mut Task) {
        self.large.forget_earlier(&mut task.memory);
        task.memory.lower_floor(self.memory);
    }

    /// The first partition that has not been read whole.
    pub fn partition(&self) -> u32 {
        self.expected.partitions.start.min(self.expected.partitions.end.saturating_sub(1))
    }

    pub fn last_partition(&self) -> Option<u32> {
        self.last_partition
    }

    pub fn expect(&mut self, expected: Expected) {
        self.expected = expected;
    }

    pub fn has_started(&self) -> bool {
        self.received > 0
    }

    /// Has `read` put up to `available` more bytes of the block into the slice that it is given, and
    /// return how many. That slice is empty only while whole frames wait to be decoded.
    pub fn receive(
        &mut self,
        available: u64,
        read: impl FnOnce(&mut [u8]) -> Result<usize>,
    ) -> Result<usize> {
        let held = self.unread.len();
        let room = self.awaited.max(INPUT_BYTES).saturating_sub(held).min(available as usize);
        if self.unread.end + room > self.input.len() {
            self.input.copy_within(self.unread.clone(), 0);
            self.unread = 0..held;
            if held + room > self.input.len() {
                try_reserve(&mut self.input, (held + room).max(self.awaited))?;
                self.input.resize(held + room, 0);
            }
        }
        let count = read(&mut self.input[self.unread.end..][..room])?;
        self.unread.end += count;
        self.received += count as u64;
        Ok(count)
    }

    /// Copies in as much of `bytes` as it has room for, and returns how much.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<usize> {
        self.receive(bytes.len() as u64, |room| {
            room.copy_from_slice(&bytes[..room.len()]);
            Ok(room.len())
        })
    }

    /// Decodes whole frames into `out`, until it is full or none is left.
    pub fn decode(&mut self, task: &mut Task, out: &mut dyn Output) -> Result<()> {
        self.decode_making_room(task, out, &mut |_| {})
    }

    /// As [`Self::decode`]. It calls `make_room` before it refuses a large record.
    pub fn decode_making_room(
        &mut self,
        task: &mut Task,
        out: &mut dyn Output,
        make_room: &mut dyn FnMut(&mut Task),
    ) -> Result<()> {
        let mut reserve = |large: &mut LargeRecords, task: &mut Task, size| {
            large.reserve(&mut task.memory, size).or_else(|_| {
                make_room(task);
                large.reserve(&mut task.memory, size)
            })
        };
        self.shrink_after_large_records(task, out);
        while !is_full(out) {
            let Some(envelope) = Envelope::parse(&self.input[self.unread.clone()])? else { break };
            if envelope.len > self.unread.len() {
                reserve(&mut self.large, task, envelope.len.saturating_sub(MAX_OVERHEAD))?;
                self.awaited = envelope.len;
                break;
            }
            let frame = &mut self.input[self.unread.start..][..envelope.len];
            (self.unread.start, self.awaited) = (self.unread.start + envelope.len, 0);
            let payload = envelope.open(frame, task.context.cipher.as_deref())?;
            match envelope.content {
                Content::SegmentEnd { partition, records } => {
                    self.end_segment(partition, records)?;
                    out.end_segment();
                }
                Content::Records { count, decoded_len } => {
                    let most = if count == 1 {
                        MAX_RECORD_BYTES + self.packing.header()
                    } else {
                        MAX_FRAME_BYTES
                    };
                    if decoded_len > most {
                        return Err(Error::corrupt(format_args!(
                            "a frame claims {count} records in {decoded_len} bytes"
                        )));
                    }
                    reserve(&mut self.large, task, decoded_len)?;
                    self.payload.record_limit = decoded_len;
                    let before = out.bytes();
                    out.decode(&mut self.payload, payload, count)?;
                    let bytes = out.bytes() - before;
                    if bytes + count * self.packing.header() != decoded_len {
                        return Err(Error::corrupt(
                            "a frame decodes to the wrong size: it may have another layout",
                        ));
                    }
                    out.end_frame(task, count)?;
                    self.open_records += count as u64;
                    self.awaits_records = count == 0;
                    self.since_large =
                        if decoded_len > LARGE_BODY { 0 } else { self.since_large + decoded_len };
                    task.figures[Figure::RecordsRead] += count as u64;
                    task.figures[Figure::BytesDecoded] += bytes as u64;
                }
            }
        }
        Ok(())
    }

    /// Gives back the memory of large records, once they seem to be over.
    fn shrink_after_large_records(&mut self, task: &mut Task, out: &mut dyn Output) {
        let over = (1..self.since_large).contains(&self.large.largest());
        if over && out.count() == 0 && self.awaited.max(self.unread.len()) <= INPUT_BYTES {
            self.input = self.input[self.unread.clone()].to_vec();
            self.unread = 0..self.input.len();
            let records = out.records();
            (records.keys.data, records.values.data) = Default::default();
            self.large.forget_earlier(&mut task.memory);
        }
    }

    fn end_segment(&mut self, partition: u64, records: u64) -> Result<()> {
        let Expected { partitions, segments, .. } = &mut self.expected;
        let Some(partition) = u32::try_from(partition).ok().filter(|id| partitions.contains(id))
        else {
            let Range { start, end } = partitions;
            return Err(Error::corrupt(format_args!(
                "found a segment of partition {partition} where [{start}, {end}) was due"
            )));
        };
        let found = std::mem::take(&mut self.open_records);
        if found != records || self.awaits_records {
            return Err(Error::corrupt(format_args!(
                "partition {partition} has {found} of its {records} records"
            )));
        }
        if segments.is_some() {
            partitions.start = partition + 1;
        }
        self.segments = self.segments.saturating_add(1);
        self.last_partition = Some(partition);
        self.payload.end_segment();
        Ok(())
    }

    /// Checks that the block is whole, once [`Self::decode`] has nothing left. Returns its size.
    pub fn end_block(&mut self) -> Result<u64> {
        let (received, segments) =
            (std::mem::take(&mut self.received), std::mem::take(&mut self.segments));
        let (last, due) =
            (self.last_partition.unwrap_or(0), self.expected.partitions.end.saturating_sub(1));
        let problem = match self.expected {
            Expected { len: Some(0), .. } if received == 0 => return Ok(0),
            _ if received == 0 => "the block is empty".to_owned(),
            _ if !self.unread.is_empty() => format!(
                "the block ends inside a frame, after {received} bytes: it is cut or damaged"
            ),
            _ if self.open_records > 0 || self.awaits_records => {
                format!("the block is cut short: it ends inside a segment, after {received} bytes")
            }
            Expected { len: Some(len), .. } if len != received => {
                format!("the block has {received} of its {len} bytes")
            }
            Expected { segments: Some(due), .. } if due != segments => {
                format!("the block has {segments} of its {due} segments")
            }
            Expected { segments: None, len: None, .. } if last != due => format!(
                "the block is cut short: it ends with partition {last}, not {due}, and its length was not given"
            ),
            _ => return Ok(received),
        };
        Err(Error::corrupt(problem))
    }
}
