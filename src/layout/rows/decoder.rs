//! Reads payloads of every shape. Nothing in a payload is trusted.

use std::sync::Arc;

use super::{HAS_IDS, MAX_FRAME_BYTES, groups, large, parts, shape, unsafe_row};
use crate::codec::bytes::{OutBuf, Source, grown, grown_size, malformed, require};
use crate::codec::column::{ColumnDecoder, LANE_MEMORY};
use crate::codec::float_mode::in_default_mode;
use crate::codec::general::Method;
use crate::error::Result;
use crate::memory::Recycler;
use crate::model::packed::Packing;
use crate::model::{BatchBuf, Layout, Width};

/// What joining a group's columns needs.
#[derive(Default)]
pub(super) struct Joiner {
    pub decoder: ColumnDecoder,
    /// The bytes of the group's strings.
    pub arena: OutBuf,
    pub values: Vec<u64>,
    /// The bytes of keys and values that the frame may still hold.
    allowance: usize,
}

impl Joiner {
    /// Fails unless the frame may hold `bytes` more.
    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        require(bytes <= self.allowance, "its records are too long")?;
        self.allowance -= bytes;
        Ok(())
    }
}

/// Decodes payloads of any codec: each names its own.
pub(crate) struct PayloadDecoder {
    /// The most bytes that a large record may claim. A reader sets it to what it has reserved for the frame.
    pub record_limit: usize,
    layout: Layout,
    joiner: Joiner,
    rows: unsafe_row::RowJoiner,
    /// The body of a compressed payload.
    expanded: Vec<u8>,
    recycler: Option<Arc<Recycler>>,
}

/// The most memory in a decoder's `joiner` and `expanded`, which suit any layout.
const SCRATCH_MEMORY: usize =
    ColumnDecoder::MEMORY + ColumnDecoder::ARENA_MEMORY + LANE_MEMORY + grown_size(MAX_FRAME_BYTES);

impl Drop for PayloadDecoder {
    fn drop(&mut self) {
        self.end_segment();
        if let Some(recycler) = &self.recycler {
            let scratch = (std::mem::take(&mut self.joiner), std::mem::take(&mut self.expanded));
            recycler.keep_scratch(scratch, SCRATCH_MEMORY);
        }
    }
}

impl PayloadDecoder {
    pub fn new(layout: Layout) -> Self {
        let (joiner, rows, expanded) = Default::default();
        Self { record_limit: usize::MAX, layout, joiner, rows, expanded, recycler: None }
    }

    /// A decoder that takes its buffers from `recycler`, and leaves them there. For a short
    /// partition, fresh ones would take longer to fault in than to use.
    pub fn recycled(layout: Layout, recycler: &Arc<Recycler>) -> Self {
        let (joiner, expanded) = recycler.take_scratch().unwrap_or_default();
        let (rows, recycler) = (Default::default(), Some(Arc::clone(recycler)));
        Self { record_limit: usize::MAX, layout, joiner, rows, expanded, recycler }
    }

    /// The most memory that a decoder holds, whatever it is given.
    pub fn memory(layout: Layout) -> usize {
        let rows = match layout {
            Layout::Rows { fields } => unsafe_row::RowJoiner::memory(fields as usize),
            _ => 0,
        };
        rows + SCRATCH_MEMORY
    }

    /// Appends the payload's `count` records to `out`. After an error, `out` holds junk.
    pub fn decode(&mut self, payload: &[u8], count: usize, out: &mut BatchBuf) -> Result<()> {
        const ARROW: &str = "it has the Arrow layout";
        require(payload.first().is_none_or(|tag| tag & HAS_IDS == 0), ARROW)?;
        self.decode_or(payload, count, out, |_, _, _, _| Err(malformed(ARROW)))
    }

    /// As [`Self::decode`], but hands a payload of Arrow streams or entries to `columns`, with its
    /// shape, its body and a buffer for strings.
    pub fn decode_or(
        &mut self,
        payload: &[u8],
        count: usize,
        out: &mut BatchBuf,
        columns: impl FnOnce(u8, &mut Source, &mut ColumnDecoder, &mut OutBuf) -> Result<()>,
    ) -> Result<()> {
        in_default_mode(|| {
            require(count <= MAX_FRAME_BYTES, "it has too many records")?;
            let (shape, method, rest) = read_tag(payload)?;
            let mut source = body(method, rest, &mut self.joiner.decoder, &mut self.expanded)?;
            require(
                (count == 0) == (shape == shape::ENTRIES),
                "it has the wrong number of records",
            )?;
            match shape {
                shape::PACKED => unpack(self.layout, &mut source, count, out)?,
                shape::COLUMNS => {
                    self.joiner.allowance = MAX_FRAME_BYTES;
                    for count in groups(count) {
                        match self.layout {
                            Layout::Rows { fields } => {
                                let (joiner, rows) = (&mut self.joiner, &mut out.values);
                                self.rows.join(
                                    fields as usize,
                                    count,
                                    joiner,
                                    &mut source,
                                    rows,
                                )?;
                            }
                            _ => {
                                parts::join(count, &mut self.joiner, &mut source, &mut out.keys)?;
                                parts::join(count, &mut self.joiner, &mut source, &mut out.values)?;
                            }
                        }
                    }
                }
                shape::LARGE if count == 1 && method == Method::Stored => {
                    large::decode(
                        &mut source,
                        self.record_limit,
                        &mut self.joiner.decoder,
                        &mut self.joiner.arena,
                        out,
                    )?;
                }
                shape::STREAMS | shape::ENTRIES => {
                    let Joiner { decoder, arena, .. } = &mut self.joiner;
                    return columns(shape, &mut source, decoder, arena)
                        .and_then(|()| source.finish());
                }
                _ => return Err(malformed("unknown shape")),
            }
            out.count += count;
            source.finish()
        })
    }

    /// Forgets the state that the finished segment's frames shared.
    pub fn end_segment(&mut self) {
        self.joiner.decoder.end_segment();
    }
}

/// A payload's shape, its method, and what follows them.
#[inline]
pub(super) fn read_tag(payload: &[u8]) -> Result<(u8, Method, Source<'_>)> {
    let mut source = Source(payload);
    let tag = source.byte()?;
    Ok(((tag & !HAS_IDS) >> 4, Method::from_tag(tag & 15)?, source))
}

/// The body that follows a payload's tag. If it was compressed, it lies in `expanded`.
#[inline]
pub(super) fn body<'a>(
    method: Method,
    mut rest: Source<'a>,
    decoder: &mut ColumnDecoder,
    expanded: &'a mut Vec<u8>,
) -> Result<Source<'a>> {
    if method == Method::Stored {
        return Ok(rest);
    }
    let body = grown(expanded, rest.size(MAX_FRAME_BYTES)?);
    decoder.general.expand(method, rest.0, body)?;
    Ok(Source(body))
}

fn unpack(layout: Layout, source: &mut Source, count: usize, out: &mut BatchBuf) -> Result<()> {
    let packing = Packing::new(layout);
    for _ in 0..count {
        let (key, value) = packing.lengths(source.take(packing.header())?);
        if layout.key() != Width::Fixed(0) {
            out.keys.push(source.take(key)?)?;
        }
        out.values.push(source.take(value)?)?;
    }
    Ok(())
}
