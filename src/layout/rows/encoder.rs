//! Picks each frame's shape and compressor.

use super::parts::PartSplitter;
use super::unsafe_row::RowSplitter;
use super::{MAX_FRAME_BYTES, SegmentState, large, shape, tag};
use crate::codec::Codec;
use crate::codec::backoff::Backoff;
use crate::codec::bytes::{OutBuf, grown_size};
use crate::codec::column::{ColumnEncoder, LongTextHistory, StringsHistory};
use crate::codec::float_mode::in_default_mode;
use crate::codec::general::{Compressor, Method};
use crate::error::Result;
use crate::model::Layout;
use crate::model::packed::Packing;

/// Fewer short records than this are not split, since each column has a header.
const MIN_COLUMN_RECORDS: usize = 12;

/// What the columnar codecs may do with a frame.
#[derive(Clone, Copy, Default, PartialEq)]
enum Strategy {
    #[default]
    Stored,
    /// The general compressor, which also sees repeats that cross columns.
    General,
    NonZero,
    Columns,
}

#[derive(Clone, Copy, Default)]
struct Choice {
    way: Strategy,
    backoff: Backoff,
}

enum Splitter {
    Rows(Box<RowSplitter>),
    Parts(Box<PartSplitter>),
}

/// Encodes the frames of one task.
pub(crate) struct PayloadEncoder {
    pub(super) layout: Layout,
    codec: Codec,
    general: Compressor,
    /// These three are made for the first frame that needs them.
    splitter: Option<Splitter>,
    columns: Option<Box<ColumnEncoder>>,
    large: Option<Box<LongTextHistory>>,
    /// For frames too small to split, and for the others.
    choices: [Choice; 2],
    payload: OutBuf,
    /// Columns on their way to zstd.
    uncompressed: OutBuf,
}

impl PayloadEncoder {
    pub fn new(layout: Layout, codec: Codec, zstd_level: i32) -> Self {
        Self {
            layout,
            codec,
            general: Compressor::new(zstd_level),
            splitter: None,
            columns: None,
            large: None,
            choices: Default::default(),
            payload: OutBuf::default(),
            uncompressed: OutBuf::default(),
        }
    }

    /// The most memory that an encoder holds, whatever it is given.
    pub fn memory(layout: Layout, codec: Codec, zstd_level: i32) -> usize {
        let whole = grown_size(Compressor::ROOM) + Compressor::LZ4_MEMORY;
        let splitter = match layout {
            Layout::Rows { fields } => RowSplitter::memory(fields as usize),
            _ => PartSplitter::MEMORY,
        };
        let columns = size_of::<(ColumnEncoder, LongTextHistory)>()
            + StringsHistory::MEMORY
            + splitter
            + ColumnEncoder::MEMORY
            + grown_size(MAX_FRAME_BYTES + ColumnEncoder::ROOM);
        let zstd = Compressor::zstd_memory(zstd_level);
        match codec {
            Codec::Columnar => columns + Compressor::LZ4_MEMORY,
            Codec::ColumnarZstd => columns + whole + zstd + Compressor::zstd_memory(1),
            Codec::Lz4 | Codec::None => whole,
            Codec::Zstd => whole + zstd,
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
        in_default_mode(|| self.encode_records(packed, count, segment, out))
    }

    fn encode_records(
        &mut self,
        packed: &[u8],
        count: usize,
        segment: &mut SegmentState,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if packed.len() > MAX_FRAME_BYTES {
            assert_eq!(count, 1, "only a single record may exceed the frame size");
            let (method, scratch) = (self.method(), &mut self.payload);
            return large::encode(self.layout, packed, scratch, out, |piece, sink| {
                if self.codec.is_columnar() {
                    let then_zstd = self.codec == Codec::ColumnarZstd;
                    let columns =
                        self.columns.get_or_insert_with(|| ColumnEncoder::new(then_zstd).into());
                    if columns.long_text(
                        piece,
                        self.large.get_or_insert_default(),
                        segment,
                        sink,
                    )? {
                        return Ok(());
                    }
                }
                self.general.block(method, piece, sink)
            });
        }
        let shrank = match self.codec.is_columnar() {
            true => self.by_choice(packed, count, segment)?,
            false => self.whole(self.method(), packed)?,
        };
        if shrank {
            out.extend_from_slice(self.payload.bytes());
        } else {
            out.push(tag(shape::PACKED, Method::Stored));
            out.extend_from_slice(packed);
        }
        Ok(())
    }

    /// Whether the codec encodes columns.
    pub fn is_columnar(&self) -> bool {
        self.codec.is_columnar()
    }

    /// Appends a payload of the Arrow streams that `write` encodes.
    pub fn encode_streams(
        &mut self,
        out: &mut Vec<u8>,
        write: impl FnOnce(&mut ColumnEncoder, &mut OutBuf) -> Result<()>,
    ) -> Result<()> {
        let then_zstd = self.codec == Codec::ColumnarZstd;
        let encoder = self.columns.get_or_insert_with(|| ColumnEncoder::new(then_zstd).into());
        let (general, streams, payload) =
            (&mut self.general, &mut self.uncompressed, &mut self.payload);
        streams.truncate(0);
        streams.byte(tag(shape::STREAMS, Method::Stored));
        in_default_mode(|| write(encoder, streams))?;
        let body = &streams.bytes()[1..];
        let shrank = then_zstd
            && body.len() <= MAX_FRAME_BYTES
            && compress(general, shape::STREAMS, Method::Zstd, body, payload)?;
        out.extend_from_slice(if shrank { payload.bytes() } else { streams.bytes() });
        Ok(())
    }

    /// Appends the payload for up to [`MAX_FRAME_BYTES`] bytes of the entries that Arrow rows name.
    pub fn encode_entries(&mut self, piece: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let (method, payload) = (self.method(), &mut self.payload);
        if method != Method::Stored
            && compress(&mut self.general, shape::ENTRIES, method, piece, payload)?
        {
            out.extend_from_slice(payload.bytes());
        } else {
            out.push(tag(shape::ENTRIES, Method::Stored));
            out.extend_from_slice(piece);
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

    /// Encodes by the strategy that last won, or compares them all. Like [`Self::whole`] and
    /// [`Self::split`], it says whether `self.payload` is ready. If not, the frame is better stored.
    fn by_choice(
        &mut self,
        packed: &[u8],
        count: usize,
        segment: &mut SegmentState,
    ) -> Result<bool> {
        let fields = if let Layout::Rows { fields } = self.layout { fields as usize } else { 0 };
        let split = count >= MIN_COLUMN_RECORDS || packed.len() >= 2048 + 128 * fields;
        let Choice { way: kept, mut backoff } = self.choices[usize::from(split)];
        let (before, has_lengths) = (*segment, Packing::new(self.layout).header() > 0);
        // Gives the payload's size, less any symbol table or template, since those serve later frames too.
        let mut attempt = |way| -> Result<Option<usize>> {
            *segment = before;
            let tables = self.table_bytes();
            let shrank = match way {
                Strategy::Stored => false,
                Strategy::General => self.whole(self.method(), packed)?,
                Strategy::NonZero => self.whole(Method::NonZero, packed)?,
                Strategy::Columns => self.split(packed, count, segment)?,
            };
            if !shrank {
                *segment = before;
            } else if way == Strategy::General && self.codec == Codec::Columnar && has_lengths {
                // Not with fixed widths: a long frame of tiny records could hold too many.
                segment.note_lz4(packed.len(), self.payload.len());
            }
            Ok(shrank.then(|| self.payload.len().saturating_sub(self.table_bytes() - tables)))
        };
        if !backoff.due() {
            let blind = kept == Strategy::Stored && packed.len() >= Backoff::LEAST_RETRIED_BYTES;
            let size = attempt(if blind { Strategy::General } else { kept })?;
            if !backoff.exceeded(size.unwrap_or(packed.len()), packed.len()) {
                self.choices[usize::from(split)]
                    .backoff
                    .observe(size.unwrap_or(packed.len()), packed.len());
                return Ok(size.is_some());
            }
        }
        // The likeliest winner goes last, so that its payload is still at hand.
        let ways =
            &[Strategy::General, Strategy::NonZero, Strategy::Columns][..2 + usize::from(split)];
        let (mut way, mut size, mut cost, mut runner_up) =
            (Strategy::Stored, packed.len(), packed.len(), 0);
        for &other in ways {
            let Some(found) = attempt(other)? else { continue };
            // Its extra time, as the bytes that it must save to be worth it.
            let effort = match other {
                Strategy::General => found / 32 + 16,
                Strategy::Columns => (4 * fields).min(found / 32),
                _ => 0,
            };
            if found + effort < cost {
                runner_up = size;
                (way, size, cost) = (other, found, found + effort);
            }
        }
        let shrank = Some(&way) == ways.last() || attempt(way)?.is_some();
        if kept == Strategy::Columns && way != kept {
            // Columns may win again once they have adapted to the new data, so try them soon.
            backoff = Backoff::default();
        }
        backoff.settle(way != kept, size, packed.len());
        if way == Strategy::Columns && runner_up > size + size / 2 {
            backoff.extend();
        }
        self.choices[usize::from(split)] = Choice { way, backoff };
        Ok(shrank)
    }

    fn table_bytes(&self) -> usize {
        self.columns.as_ref().map_or(0, |columns| columns.table_bytes())
    }

    fn whole(&mut self, method: Method, packed: &[u8]) -> Result<bool> {
        Ok(method != Method::Stored
            && compress(&mut self.general, shape::PACKED, method, packed, &mut self.payload)?)
    }

    fn split(&mut self, packed: &[u8], count: usize, segment: &mut SegmentState) -> Result<bool> {
        let then_zstd = self.codec == Codec::ColumnarZstd;
        let splitter = self.splitter.get_or_insert_with(|| match self.layout {
            Layout::Rows { fields } => Splitter::Rows(RowSplitter::new(fields as usize).into()),
            _ => Splitter::Parts(PartSplitter::new(self.layout).into()),
        });
        let encoder = self.columns.get_or_insert_with(|| ColumnEncoder::new(then_zstd).into());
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
    payload: &mut OutBuf,
) -> Result<bool> {
    payload.truncate(0);
    payload.byte(tag(shape, method));
    payload.varint(body.len() as u64);
    Ok(general.shrink(method, body, payload)? && payload.len() <= body.len())
}

/// Pulls a frame into the cache in one sweep. Otherwise the walk from each record's length to the next
/// would wait for one cache miss after another.
pub(super) fn prefetch_all(packed: &[u8]) {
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
    pub out: &'a mut OutBuf,
}

impl Group<'_> {
    /// Whether the frame is better stored. Splitters stop then, which bounds their output.
    pub fn too_long(&self) -> bool {
        self.out.len() > self.limit
    }
}
