//! Says which encodings payloads use, and how many of their bytes each column takes.

use std::collections::BTreeMap;

use super::decoder::{body, read_tag};
use super::unsafe_row::kind;
use super::{MAX_FRAME_BYTES, PayloadDecoder, groups, large, parts, shape, stream_tag};
use crate::codec::bytes::{OutBuf, Source, grown, malformed};
use crate::codec::column::{ColumnDecoder, MAX_ITEMS, encoding_name};
use crate::error::Result;
use crate::model::{BatchBuf, Layout, Width};

/// The most fields that are tried when the layout must be guessed.
const MOST_GUESSED_FIELDS: u32 = 4096;

/// What one column takes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnReport {
    /// Its place among the fields, or else what it is.
    pub name: String,
    /// The bytes in each encoding, most first. Under `columnar-zstd`, they are counted before zstd.
    pub encodings: Vec<(&'static str, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Field(usize),
    Named(&'static str),
}

#[derive(Default)]
pub(crate) struct Survey {
    layout: Option<Layout>,
    guessed: bool,
    expanded: Vec<u8>,
    columns: Columns,
}

#[derive(Default)]
struct Columns {
    decoder: ColumnDecoder,
    arena: OutBuf,
    values: Vec<u64>,
    sizes: BTreeMap<Part, BTreeMap<&'static str, u64>>,
}

impl Survey {
    /// Arrow payloads describe themselves and rows are recognized, but bytes need their `layout`.
    pub fn new(layout: Option<Layout>) -> Self {
        Self { layout, ..Self::default() }
    }

    pub fn add(&mut self, payload: &[u8], count: usize, decoded_len: usize) -> Result<()> {
        let (columns, (shape, method, mut source)) = (&mut self.columns, read_tag(payload)?);
        if shape == shape::COLUMNS
            && self.layout.is_none()
            && !std::mem::replace(&mut self.guessed, true)
        {
            self.layout = guess_rows(payload, count, decoded_len);
        }
        let whole = match (shape, self.layout) {
            (shape::PACKED, _) => Some(["stored", "non-zero", "lz4", "zstd"][method as usize]),
            (shape::LARGE, _) => {
                // Later frames may use its symbol table.
                let any = Layout::Bytes { key: Width::Variable, value: Width::Variable };
                large::decode(
                    &mut source,
                    decoded_len,
                    &mut columns.decoder,
                    &mut columns.arena,
                    &mut BatchBuf::new(any),
                )?;
                Some("large")
            }
            (shape::ENTRIES, _) => {
                columns.note(Part::Named("shared values"), "entries", payload.len());
                return Ok(());
            }
            (shape::COLUMNS, None) => Some("columns of unknown widths"),
            _ => None,
        };
        if let Some(encoding) = whole {
            columns.note(Part::Named("whole records"), encoding, payload.len());
            return Ok(());
        }
        let mut source = body(method, source, &mut columns.decoder, &mut self.expanded)?;
        match (shape, self.layout) {
            (shape::STREAMS, _) => columns.streams(&mut source, count)?,
            (shape::COLUMNS, Some(Layout::Rows { fields })) => {
                groups(count)
                    .try_for_each(|count| columns.rows(&mut source, count, fields as usize))?;
            }
            (shape::COLUMNS, Some(layout)) => {
                groups(count).try_for_each(|count| columns.bytes(&mut source, count, layout))?;
            }
            _ => return Err(malformed("unknown shape")),
        }
        source.finish()
    }

    pub fn end_segment(&mut self) {
        self.columns.decoder.end_segment();
    }

    pub fn report(self) -> Vec<ColumnReport> {
        let report = |(part, sizes): (Part, BTreeMap<_, _>)| {
            let mut encodings: Vec<_> = sizes.into_iter().collect();
            encodings.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
            let name = match part {
                Part::Field(field) => format!("field {field}"),
                Part::Named(name) => name.to_owned(),
            };
            ColumnReport { name, encodings }
        };
        self.columns.sizes.into_iter().map(report).collect()
    }
}

/// The rows layout in which a payload decodes to exactly its stated size, if there is one.
fn guess_rows(payload: &[u8], count: usize, decoded_len: usize) -> Option<Layout> {
    (1..=MOST_GUESSED_FIELDS).map(|fields| Layout::Rows { fields }).find(|&layout| {
        let mut rows = BatchBuf::new(layout);
        PayloadDecoder::new(layout).decode(payload, count, &mut rows).is_ok()
            && rows.bytes() + 4 * count == decoded_len
    })
}

impl Columns {
    fn note(&mut self, part: Part, encoding: &'static str, bytes: usize) {
        *self.sizes.entry(part).or_default().entry(encoding).or_default() += bytes as u64;
    }

    /// Passes over a lane, or a column of strings.
    fn skip(&mut self, source: &mut Source, part: Part, count: usize, strings: bool) -> Result<()> {
        let (before, values) = (source.0, grown(&mut self.values, count));
        if strings {
            self.arena.truncate(0);
            self.decoder.strings(source, values, &mut self.arena)?;
        } else {
            self.decoder.lane(source, values)?;
        }
        self.note(part, encoding_name(before[0], strings), before.len() - source.0.len());
        Ok(())
    }

    fn bytes(&mut self, source: &mut Source, count: usize, layout: Layout) -> Result<()> {
        for (name, width) in [("keys", layout.key()), ("values", layout.value())] {
            let lanes = parts::lane_bytes(width).map(|bytes| bytes.div_ceil(8));
            (0..lanes.unwrap_or(1))
                .try_for_each(|_| self.skip(source, Part::Named(name), count, lanes.is_none()))?;
        }
        Ok(())
    }

    fn rows(&mut self, source: &mut Source, count: usize, fields: usize) -> Result<()> {
        let (mut without_lanes, mut next) = (Vec::new(), 0);
        loop {
            match source.byte()? {
                kind::END => break,
                kind::WHOLE => return self.skip(source, Part::Named("whole records"), count, true),
                kind::REST => {
                    break self.skip(source, Part::Named("rest of the tails"), count, true)?;
                }
                kind => {
                    let field = next + source.size(fields)?;
                    self.skip(source, Part::Field(field), count, true)?;
                    without_lanes.extend((kind == kind::VALUES).then_some(field));
                    next = field + 1;
                }
            }
        }
        let nulls = std::iter::repeat_n(Part::Named("null bits"), fields.div_ceil(64));
        let slots = (0..fields).filter(|field| without_lanes.binary_search(field).is_err());
        nulls
            .chain(slots.map(Part::Field))
            .try_for_each(|part| self.skip(source, part, count, false))
    }

    fn streams(&mut self, source: &mut Source, rows: usize) -> Result<()> {
        let mut columns = 0usize;
        while let Ok(tag) = source.byte() {
            columns += usize::from(tag & stream_tag::NEXT_COLUMN != 0);
            let part = match tag & stream_tag::NULLS {
                0 => Part::Field(columns.saturating_sub(1)),
                _ => Part::Named("null bits"),
            };
            let items = match tag {
                stream_tag::NEXT_COLUMN => 0,
                _ if tag & stream_tag::NESTED != 0 => source.size(MAX_FRAME_BYTES)?,
                _ => rows,
            };
            for start in (0..items).step_by(MAX_ITEMS) {
                self.skip(source, part, MAX_ITEMS.min(items - start), tag & stream_tag::TEXT != 0)?;
            }
        }
        Ok(())
    }
}
