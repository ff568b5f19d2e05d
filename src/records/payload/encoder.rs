//! Picks each frame's shape and compressor.

use super::parts::PartSplitter;
use super::rows::RowSplitter;
use super::{MAX_FRAME_BYTES, SegmentState, large, shape, tag};
use crate::codec::Codec;
use crate::codec::bytes::{Sink, grown_size};
use crate::codec::column::ColumnEncoder;
use crate::codec::general::{Compressor, Method};
use crate::codec::review::Review;
use crate::error::Result;
use crate::records::Layout;

/// The fewest short records that repay a header for every column.
const MIN_COLUMN_RECORDS: usize = 12;

/// What the columnar codecs may do with a frame.
#[derive(Clone, Copy, Default, PartialEq)]
enum Way {
    /// Columns, or for a few short records, just dropping their zeros.
    #[default]
    Structured,
    /// The general compressor, which also sees repeats that cross columns.
    General,
    Stored,
}

#[derive(Clone, Copy, Default)]
struct Choice {
    way: Way,
    review: Review,
}

enum Splitter {
    Rows(Box<RowSplitter>),
    Parts(Box<PartSplitter>),
}

/// Encodes the frames of one task.
pub(crate) struct PayloadEncoder {
    layout: Layout,
    codec: Codec,
    general: Compressor,
    /// Made for the first frame that is split.
    columns: Option<Box<(Splitter, ColumnEncoder)>>,
    /// For frames too small to split, and for the others.
    choices: [Choice; 2],
    payload: Sink,
    /// Columns on their way to zstd.
    uncompressed: Sink,
}

impl PayloadEncoder {
    pub fn new(layout: Layout, codec: Codec, zstd_level: i32) -> Self {
        Self {
            layout,
            codec,
            general: Compressor::new(zstd_level),
            columns: None,
            choices: Default::default(),
            payload: Sink::default(),
            uncompressed: Sink::default(),
        }
    }

    /// The most memory that an encoder holds, whatever it is given.
    pub fn memory(layout: Layout, codec: Codec, zstd_level: i32) -> usize {
        let whole = grown_size(Compressor::ROOM) + Compressor::LZ4_MEMORY;
        let splitter = match layout {
            Layout::Rows { fields } => RowSplitter::memory(fields as usize),
            Layout::Bytes { .. } => PartSplitter::MEMORY,
        };
        let columns = size_of::<(Splitter, ColumnEncoder)>()
            + splitter
            + ColumnEncoder::MEMORY
            + grown_size(MAX_FRAME_BYTES + ColumnEncoder::ROOM);
        let zstd = Compressor::zstd_memory(zstd_level);
        match codec {
            Codec::Columnar => columns + Compressor::LZ4_MEMORY,
            Codec::ColumnarZstd => columns + whole + zstd,
            Codec::Lz4 => whole,
            Codec::Zstd => whole + zstd,
            Codec::None => 0,
        }
    }

    /// The most bytes that `encode` appends for `packed_bytes` of input.
    pub fn max_payload(packed_bytes: usize) -> usize {
        packed_bytes
            + 1
            + if packed_bytes > MAX_FRAME_BYTES { large::overhead(packed_bytes) } else { 0 }
    }

    /// Appends the payload for `count` packed records (at least one) to `out`.
    pub fn encode(
        &mut self,
        packed: &[u8],
        count: usize,
        segment: &mut SegmentState,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if packed.len() > MAX_FRAME_BYTES {
            assert_eq!(count, 1, "only a single record may exceed the frame size");
            let method = self.method();
            return large::encode(
                self.layout,
                packed,
                method,
                &mut self.general,
                &mut self.payload,
                out,
            );
        }
        let shrank = match self.codec {
            Codec::Columnar | Codec::ColumnarZstd => self.by_choice(packed, count, segment)?,
            _ => self.whole(self.method(), packed)?,
        };
        if shrank {
            out.extend_from_slice(self.payload.bytes());
        } else {
            out.push(tag(shape::PACKED, Method::Stored));
            out.extend_from_slice(packed);
        }
        Ok(())
    }

    /// The codec's general compressor.
    fn method(&self) -> Method {
        match self.codec {
            Codec::Columnar | Codec::Lz4 => Method::Lz4,
            Codec::ColumnarZstd | Codec::Zstd => Method::Zstd,
            Codec::None => Method::Stored,
        }
    }

    /// Encodes the way that last won, or compares them all. This and the methods that it calls
    /// say whether they left a payload that is no longer than the stored one.
    fn by_choice(
        &mut self,
        packed: &[u8],
        count: usize,
        segment: &mut SegmentState,
    ) -> Result<bool> {
        let fields = if let Layout::Rows { fields } = self.layout { fields as usize } else { 0 };
        let split = count >= MIN_COLUMN_RECORDS || packed.len() >= 2048 + 128 * fields;
        let Choice { mut way, mut review } = self.choices[usize::from(split)];
        let before = *segment;
        let mut attempt = |way| {
            *segment = before;
            let tables = self.table_bytes();
            let shrank = match way {
                Way::Structured if split => self.split(packed, count, segment)?,
                Way::Structured => self.whole(Method::NonZero, packed)?,
                Way::General => self.whole(self.method(), packed)?,
                Way::Stored => false,
            };
            if !shrank {
                *segment = before;
                return Ok((false, packed.len()));
            }
            Result::Ok((true, self.payload.len().saturating_sub(self.table_bytes() - tables)))
        };
        let mut outcome = (!review.due()).then(|| attempt(way)).transpose()?;
        if let Some((_, size)) = outcome.filter(|(_, size)| !review.exceeded(*size, packed.len())) {
            review.observe(size, packed.len());
        } else {
            let (kept, (_, general)) = (way, attempt(Way::General)?);
            let (mut shrank, mut size) = attempt(Way::Structured)?;
            way = if shrank || split { Way::Structured } else { Way::Stored };
            if general + general / 32 + 16 < size {
                way = Way::General;
                (shrank, size) = attempt(way)?;
            }
            review.settle(way != kept, size, packed.len());
            if general > size + size / 2 {
                review.extend();
            }
            outcome = Some((shrank, size));
        }
        self.choices[usize::from(split)] = Choice { way, review };
        Ok(outcome.is_some_and(|(shrank, _)| shrank))
    }

    fn table_bytes(&self) -> usize {
        self.columns.as_ref().map_or(0, |columns| columns.1.table_bytes())
    }

    fn whole(&mut self, method: Method, packed: &[u8]) -> Result<bool> {
        Ok(method != Method::Stored
            && compress(&mut self.general, shape::PACKED, method, packed, &mut self.payload)?)
    }

    fn split(&mut self, packed: &[u8], count: usize, segment: &mut SegmentState) -> Result<bool> {
        let then_zstd = self.codec == Codec::ColumnarZstd;
        let (splitter, encoder) = &mut **self.columns.get_or_insert_with(|| {
            let splitter = match self.layout {
                Layout::Rows { fields } => Splitter::Rows(RowSplitter::new(fields as usize).into()),
                Layout::Bytes { .. } => Splitter::Parts(PartSplitter::new(self.layout).into()),
            };
            let encoder =
                if then_zstd { ColumnEncoder::with_plain_text() } else { ColumnEncoder::default() };
            Box::new((splitter, encoder))
        });

        let out = if then_zstd { &mut self.uncompressed } else { &mut self.payload };
        out.truncate(0);
        out.byte(tag(shape::COLUMNS, Method::Stored));
        let (mut rest, limit) = (packed, packed.len());
        for count in super::groups(count) {
            let mut group = Group { packed: rest, count, limit, encoder, segment, out };
            let used = match splitter {
                Splitter::Rows(rows) => rows.split(&mut group)?,
                Splitter::Parts(parts) => parts.split(&mut group)?,
            };
            if group.too_long() {
                return Ok(false);
            }
            rest = &rest[used..];
        }
        if then_zstd {
            let (columns, payload) = (self.uncompressed.bytes(), &mut self.payload);
            if !compress(&mut self.general, shape::COLUMNS, Method::Zstd, &columns[1..], payload)? {
                payload.truncate(0);
                payload.put(columns);
            }
        }
        Ok(true)
    }
}

/// Makes `payload` from `body`, and says whether it is no longer than a stored one.
fn compress(
    general: &mut Compressor,
    shape: u8,
    method: Method,
    body: &[u8],
    payload: &mut Sink,
) -> Result<bool> {
    payload.truncate(0);
    payload.byte(tag(shape, method));
    payload.varint(body.len() as u64);
    Ok(general.shrink(method, body, payload)? && payload.len() <= body.len())
}

/// Pulls a frame into the cache in one sweep. Finding its records would miss line by line.
pub(super) fn warm(packed: &[u8]) {
    let lines = packed.as_chunks::<64>().0;
    std::hint::black_box(lines.iter().fold(0, |bits, line| bits | line[0]));
}

/// Records that are split together, and where their columns go.
pub(super) struct Group<'a> {
    /// Starts with the group's first record.
    pub packed: &'a [u8],
    pub count: usize,
    limit: usize,
    pub encoder: &'a mut ColumnEncoder,
    pub segment: &'a mut SegmentState,
    pub out: &'a mut Sink,
}

impl Group<'_> {
    /// Whether the frame is better stored. Splitters stop then, which bounds their output.
    pub fn too_long(&self) -> bool {
        self.out.len() > self.limit
    }
}
